"""Finds the purchases that returns take back. A shop's refunds seldom say which list led to one."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tigon_models.kinds import EventKinds, Kind
from tigon_service.events.event import Event
from tigon_service.events.stores.base import EventStore

_STORED = -1  # in place of a position in the call


@dataclass
class _Purchase:
    event: Event
    kept: float = 1.0  # the share that hasn't been returned


def kind_of(event: Event, kinds: EventKinds) -> Kind:
    return kinds.of(
        event.event_type, is_order=event.is_order, quantity=event.quantity, rating=event.rating
    )


def order_of(line: Event) -> tuple[str | None, str | int]:
    """Without an `order_id`, what a user bought in one second is an order."""
    return line.user_id, line.order_id or line.timestamp


def with_purchases(events: Sequence[Event], store: EventStore, kinds: EventKinds) -> list[Event]:
    """Give each return its purchase's list and value, where it has none of its own."""
    returned: dict[str, set[str]] = defaultdict(set)
    for event in events:
        if event.user_id is not None and kind_of(event, kinds) is Kind.RETURN:
            returned[event.user_id].add(event.item_id)
    completed = list(events)
    if not returned:
        return completed
    sent = defaultdict(list)
    for position, event in enumerate(events):
        sent[event.user_id, event.item_id].append((position, event))
    for user_id, item_ids in returned.items():
        stored: dict[str, list[Event]] = {item_id: [] for item_id in item_ids}
        for event in store.events_of(user_id):
            stored.get(event.item_id, []).append(event)
        for item_id in item_ids:
            history = _joined(stored[item_id], sent[user_id, item_id])
            for position, purchase, share in taken_back(history, kinds):
                own = events[position]
                completed[position] = own._replace(
                    recommendation_id=own.recommendation_id or purchase.recommendation_id,
                    joined_id=purchase.joined_id,
                    value=own.value or share * (purchase.value or 0),
                )
    return completed


def _joined(stored: list[Event], sent: list[tuple[int, Event]]) -> list[tuple[int, Event]]:
    """Return both, without the sent events that the store has already."""

    def identity(event: Event) -> object:
        return event.event_id or (
            event.timestamp,
            event.folded_type,
            event.quantity,
            event.order_id,
        )

    held = Counter(map(identity, stored))
    joined = [(_STORED, event) for event in stored]
    for position, event in sent:
        held[identity(event)] -= 1
        if held[identity(event)] < 0:
            joined.append((position, event))
    return joined


def taken_back(
    history: list[tuple[int, Event]], kinds: EventKinds
) -> Iterator[tuple[int, Event, float]]:
    """Yield each new return of one user and item, its purchase, and the share that it takes.

    The purchase is that of its order, or else the newest that is still kept.
    """
    by_order: dict[str | None, list[_Purchase]] = defaultdict(list)  # None has them all
    # A purchase sorts before a return of the same second.
    steps = [(event.timestamp, kind_of(event, kinds), at, event) for at, event in history]
    for _, kind, position, event in sorted(steps, key=lambda step: step[:2]):
        if kind is Kind.PURCHASE:
            purchase = _Purchase(event)
            for order_id in {None, event.order_id}:
                by_order[order_id].append(purchase)
        elif kind is Kind.RETURN:
            purchases = by_order.get(event.order_id, by_order[None])
            while purchases and purchases[-1].kept < 1e-9:
                purchases.pop()
            if purchases:
                share = min(_share(event, purchases[-1].event), purchases[-1].kept)
                purchases[-1].kept -= share
                if position != _STORED:
                    yield position, purchases[-1].event, share


def _share(returned: Event, purchase: Event) -> float:
    if returned.quantity:
        return abs(returned.quantity) / (purchase.quantity or 1)
    return abs(returned.value / purchase.value) if returned.value and purchase.value else 1.0
