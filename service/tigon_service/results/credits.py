"""Which list an event is credited to, and as what."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tigon_models.bundle.experiment import experiment_ids
from tigon_models.kinds import EventKinds, Kind
from tigon_service.connections.model_directory import last_seen
from tigon_service.events.event import Event, kinds_of
from tigon_service.events.recorder import Recorder
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.tallies import Credits, Tallies
from tigon_service.results.ids import Origin, parse_id
from tigon_service.results.joining import lists_of
from tigon_service.results.returns import kind_of, order_of, with_purchases
from tigon_service.results.tables import (
    OWN_PLACEMENTS,
    REPORTED,
    day_table,
    increments,
    today,
    versions_table,
)
from tigon_service.settings import Settings

_MEASURES = {
    "click": ["clicks"],
    "purchase": ["purchases"],
    "cart": ["carts", "other_events"],
    "return": ["returns", "other_events"],
    "other": ["other_events"],
}


class Credit(NamedTuple):
    origin: Origin
    kind: str  # click, cart, purchase, return or other
    value: float  # negative for a return
    opens_order: bool = False  # as the first of its order's lines that is credited to a list


class Attribution(NamedTuple):
    events: list[Event]  # as they are to be stored
    credits: dict[int, Credit]  # by the event's position in its call
    refused: dict[str, list[int]]  # positions, by what is wrong with their IDs

    def for_store(self) -> Credits:
        found = {}
        for position, (origin, kind, value, opens_order) in self.credits.items():
            measures = _MEASURES[kind] + ["orders"] * opens_order
            found[position] = [it for name in measures for it in increments(origin, name, 1)]
            if value:
                found[position] += increments(origin, "value", value)
        return found

    def warnings(self) -> list[str]:
        return [
            f"events[{first}].recommendation_id: {cause}; the event is kept, but credited to no "
            f"list{f' (and {len(rest)} more like it)' if rest else ''}"
            for cause, (first, *rest) in self.refused.items()
        ]


def attribute(
    events: Sequence[Event],
    store: EventStore,
    recorder: Recorder,
    settings: Settings,
    kinds: EventKinds,
) -> Attribution:
    """Credit each event to the list that it quotes, or else to the one that showed its item."""
    joined, found = list(events), Attribution(list(events), {}, defaultdict(list))
    event_kinds = kinds_of(events, kinds)
    for position, list_id in lists_of(events, event_kinds, recorder).items():
        joined[position] = events[position]._replace(joined_id=list_id)
        if event_kinds[position] == Kind.PURCHASE:  # a return will need it
            found.events[position] = joined[position]
    completed = with_purchases(joined, store, kinds) if Kind.RETURN in event_kinds else joined
    origins = {text: parse_id(text) for text in {event.list_id for event in completed} if text}
    if not origins:
        return found
    parsed = {each for each in origins.values() if each and each.placement not in OWN_PLACEMENTS}
    doubted = {each for each in parsed if each.version != REPORTED}
    faults = _faults(doubted, store.tallies, settings)
    for position, event in enumerate(completed):
        if not event.list_id:
            continue
        if (origin := origins[event.list_id]) is None or origin in faults:
            if events[position].recommendation_id:  # not for one taken from its purchase
                cause = faults[origin] if origin else "not an ID that Tigon made, or not all of it"
                found.refused[cause].append(position)
        elif origin in parsed and (credit := _credit(event, origin, kinds)):
            found.credits[position] = credit
    _open_orders(found.credits, events, store, kinds)
    return found


def _open_orders(
    credits: dict[int, Credit], events: Sequence[Event], store: EventStore, kinds: EventKinds
) -> None:
    """Count each order once, though its lines may come in several calls."""
    lines = {at: events[at] for at, credit in credits.items() if credit.kind == "purchase"}
    buyers = sorted({line.user_id for line in lines.values() if line.user_id is not None})
    counted = {
        order_of(event)
        for event in (store.events_under(buyers) if buyers else ())
        if (origin := parse_id(event.list_id or ""))
        and origin.placement not in OWN_PLACEMENTS
        and kind_of(event, kinds) is Kind.PURCHASE
    }
    for position, line in lines.items():
        if order_of(line) not in counted:
            counted.add(order_of(line))
            credits[position] = credits[position]._replace(opens_order=True)


def _credit(event: Event, origin: Origin, kinds: EventKinds) -> Credit | None:
    match kind_of(event, kinds):
        case Kind.RETURN:  # logs give a return's value either sign
            return Credit(origin, "return", -abs(event.value or 0.0))
        case Kind.PURCHASE:
            return Credit(origin, "purchase", event.value or 0.0)
        case Kind.VIEW:
            return Credit(origin, "click", 0.0)
        case Kind.INTENT:
            return Credit(origin, "cart", 0.0)
        case Kind.IMPRESSION:  # the list itself, which was counted when it was served
            return None
        case _:
            return Credit(origin, "other", 0.0)


def _faults(origins: set[Origin], tallies: Tallies, settings: Settings) -> dict[Origin, str]:
    if not origins:
        return {}
    directory, now = last_seen(settings), today()
    versions, experiments = set(directory.versions()), experiment_ids(directory)
    recent = {each for each in origins if -1 <= now - each.day <= settings.event_retention_days + 1}
    # A pruned version, or one that only another server has, is known by the lists that it served.
    tables = {
        each: versions_table(each.experiment) if each.experiment else day_table(each.day)
        for each in recent
        if each.version not in versions or (each.experiment and each.experiment not in experiments)
    }
    names = list(set(tables.values()))
    served = {
        name: {field.partition("\t")[0] for field in table}
        for name, table in zip(names, tallies.read(names) if names else (), strict=True)
    }
    return dict.fromkeys(origins - recent, "its list's date is outside the retention") | {
        origin: "its list was not served from this model directory or store"
        for origin, name in tables.items()
        if origin.version not in served[name]
    }
