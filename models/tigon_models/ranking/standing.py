"""Where a user stands with each item, once later events have undone earlier ones."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tigon_models.arrays import NO_INTS, Floats, Ints, Mask
from tigon_models.kinds import Kind, Kinds

_UNDOING = Kind.RETURN, Kind.DISLIKE, Kind.REMOVAL


@dataclass(frozen=True, slots=True)
class Standing:
    """Distinct rows of the catalogue, in rising order."""

    seen: Ints = field(default_factory=lambda: NO_INTS)  # of any interest that still stands
    bought: Ints = field(default_factory=lambda: NO_INTS)  # and kept, at least in part
    bought_at: Ints = field(default_factory=lambda: NO_INTS)  # each one's last kept purchase
    ruled_out: Ints = field(default_factory=lambda: NO_INTS)  # until the next interest


class Outcomes(NamedTuple):
    """What became of each event."""

    cancelled: Mask  # an intent that was removed, or a purchase that was returned in full
    ruled_out: Mask  # its item ends up disliked, or with nothing of it kept after a return


def settle(items: Ints, timestamps: Ints, kinds: Kinds, quantities: Floats | None) -> Outcomes:
    """Follow each item's events in time order. At one moment, interest comes first.

    A return takes back the newest purchases, and one without a quantity takes the newest whole.
    """
    cancelled = np.zeros(len(items), dtype=np.bool_)
    if not (undoing := (kinds >= min(_UNDOING)) & (kinds <= max(_UNDOING))).any():
        return Outcomes(cancelled, cancelled.copy())
    events = np.flatnonzero(np.isin(items, items[undoing]))
    events = events[np.lexsort((undoing[events], timestamps[events]))]
    amounts = np.full(len(events), np.nan) if quantities is None else np.abs(quantities[events])
    intents: dict[int, list[int]] = defaultdict(list)
    purchases: dict[int, list[tuple[int, float]]] = defaultdict(list)  # with what is kept of each
    ruled_out: set[int] = set()
    columns = events, items[events], kinds[events], amounts
    for event, item, kind, amount in zip(*(each.tolist() for each in columns), strict=True):
        if kind <= Kind.PURCHASE:
            ruled_out.discard(item)
        if kind == Kind.INTENT:
            intents[item].append(event)
        elif kind == Kind.PURCHASE:
            purchases[item].append((event, amount if amount > 0 else 1.0))
        elif kind == Kind.REMOVAL:
            cancelled[intents.pop(item, [])] = True
        elif kind == Kind.DISLIKE:
            ruled_out.add(item)
        elif kind == Kind.RETURN:
            cancelled[_take_back(purchases[item], amount)] = True
            if not purchases[item]:
                ruled_out.add(item)
    return Outcomes(cancelled, np.isin(items, list(ruled_out)))


def _take_back(purchases: list[tuple[int, float]], amount: float) -> list[int]:
    """Take an amount from the newest purchases, and return those of which nothing is left."""
    if purchases and not amount > 0:
        amount = purchases[-1][1]
    returned = []
    while purchases and amount > 0:
        event, kept = purchases.pop()
        if kept > amount * (1 + 1e-4):  # weights don't add up exactly
            purchases.append((event, kept - amount))
        else:
            returned.append(event)
        amount -= kept
    return returned
