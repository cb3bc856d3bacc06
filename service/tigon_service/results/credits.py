"""Which list an event is credited to, and as what."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import experiment_ids
from tigon_service.events.event import Event
from tigon_service.events.stores.tallies import Credits, Tallies
from tigon_service.results.ids import Origin, parse_id
from tigon_service.results.tables import day_table, increments, today, versions_table
from tigon_service.settings import Settings

_MEASURES = {"click": "clicks", "purchase": "purchases", "return": "other_events"}


class Credit(NamedTuple):
    origin: Origin
    kind: str  # click, purchase, return or other
    value: float  # negative for a return


class Attribution(NamedTuple):
    credits: dict[int, Credit]  # by the event's place in its call
    refused: dict[str, list[int]]  # places, by what is wrong with their IDs

    def for_store(self) -> Credits:
        found = {}
        for place, (origin, kind, value) in self.credits.items():
            found[place] = list(increments(origin, _MEASURES.get(kind, "other_events"), 1))
            if value:
                found[place] += increments(origin, "value", value)
        return found

    def warnings(self) -> list[str]:
        return [
            f"events[{first}].recommendation_id: {cause}; the event is kept, but credited to no "
            f"list{f' (and {len(rest)} more like it)' if rest else ''}"
            for cause, (first, *rest) in self.refused.items()
        ]


def attribute(events: Sequence[Event], tallies: Tallies, settings: Settings) -> Attribution:
    """Reads the store only for a version or an experiment that the model directory lacks."""
    quoted = {event.recommendation_id for event in events} - {None, ""}
    origins = {text: parse_id(text) for text in quoted if text}
    faults = _faults({origin for origin in origins.values() if origin}, tallies, settings)
    clicks, purchases = _names(settings.click_types), _names(settings.purchase_types)
    found = Attribution({}, defaultdict(list))
    for place, event in enumerate(events if quoted else ()):
        if not event.recommendation_id:
            continue
        if (origin := origins[event.recommendation_id]) is None:
            found.refused["not an ID that Tigon made, or not all of it"].append(place)
        elif origin in faults:
            found.refused[faults[origin]].append(place)
        else:
            found.credits[place] = _credit(event, origin, clicks, purchases)
    return found


def _credit(event: Event, origin: Origin, clicks: set[str], purchases: set[str]) -> Credit:
    name, value = event.folded_type, event.value or 0.0
    if event.is_return:  # logs give a return's value either sign
        return Credit(origin, "return", -abs(value))
    if name in purchases or (not name and (event.order_id is not None or event.value is not None)):
        return Credit(origin, "purchase", value)
    return Credit(origin, "click" if not name or name in clicks else "other", 0.0)


def _faults(origins: set[Origin], tallies: Tallies, settings: Settings) -> dict[Origin, str]:
    if not origins:
        return {}
    directory, now = ModelDirectory(settings.model_dir), today()
    versions, experiments = set(directory.versions()), experiment_ids(directory.path)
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


def _names(listed: str) -> set[str]:
    return {name.strip().casefold() for name in listed.split(",")} - {""}
