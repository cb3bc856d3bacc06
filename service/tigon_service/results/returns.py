"""Finds the purchase that a return takes back."""

from collections.abc import Sequence

from tigon_models.kinds import EventKinds, Kind
from tigon_service.events.event import Event


def kind_of(event: Event, kinds: EventKinds) -> Kind:
    is_order = event.order_id is not None or event.value is not None
    return kinds.of(event.event_type, is_order=is_order, quantity=event.quantity)


def with_purchase(
    returned: Event, stored: Sequence[Event], sent: Sequence[Event], kinds: EventKinds
) -> Event:
    """Fill in a return's list and value from its purchase, where it gives none of its own.

    `stored` and `sent` are its user's events: those of the store, and those of its own call.
    """
    known = [each._replace(received_at=None) for each in stored if each.item_id == returned.item_id]
    known += [each for each in sent if each.item_id == returned.item_id and each not in known]
    units: list[tuple[Event, float]] = []  # each purchase, and how much of it is kept
    # A purchase comes before a return of the same second.
    for event in sorted(known, key=lambda each: (each.timestamp, kind_of(each, kinds))):
        if (kind := kind_of(event, kinds)) is Kind.PURCHASE:
            units.append((event, event.quantity or 1))
        elif kind is Kind.RETURN and (taken := _take_back(event, units)) and event == returned:
            purchase, share = taken
            return returned._replace(
                recommendation_id=returned.recommendation_id or purchase.recommendation_id,
                value=returned.value or share * (purchase.value or 0),
            )
    return returned


def _take_back(returned: Event, units: list[tuple[Event, float]]) -> tuple[Event, float] | None:
    """Return its order's purchase, or else the newest that is kept, and the share that it takes."""
    positions = range(len(units))
    of_order = [n for n in positions if units[n][0].order_id == (returned.order_id or "")]
    if not (kept := [n for n in of_order or positions if units[n][1] > 0]):
        return None
    purchase, left = units[kept[-1]]
    bought = purchase.quantity or 1
    taken = abs(returned.quantity or left)
    if not returned.quantity and returned.value and purchase.value:  # a refund in part
        taken = bought * abs(returned.value / purchase.value)
    taken = min(taken, left)
    units[kept[-1]] = purchase, left - taken
    return purchase, taken / bought
