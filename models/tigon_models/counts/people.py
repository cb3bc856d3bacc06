"""Decides which events count, so that the counts are of people and not of clicks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints, Mask
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.counts.events import ANONYMOUS, COUNTED_TYPES, CountedEvents
from tigon_models.kinds import Kind, is_interest
from tigon_models.timestamps import DAY

BUSY_PEOPLE = 20  # a shop is busy if so many were active within RECENTLY
RECENTLY = DAY
PERSON, TIME, OTHER_TIME, COUNTED, SHOWN_TO = range(5)


class People:
    """A person counts once for each type of event on an item, until someone else comes to it.

    In a shop that isn't busy, one person would be most of every trend. There an event counts only
    if someone else has recently come to the same item.
    """

    def __init__(self) -> None:
        # Each item's last person and time, the time of the person before, a bit for each type
        # that has counted since, and the last person to whom it was shown.
        self._items = GrowingArray(np.zeros((0, 5), dtype=np.int64))
        self._active: dict[int, int] = {}  # the BUSY_PEOPLE newest people's last times

    def grow_to(self, item_count: int) -> None:
        self._items.grow_to(item_count)

    def take(self, items: Ints) -> dict[str, NDArray[Any]]:
        active = np.array(list(self._active.items()), dtype=np.int64).reshape(-1, 2)
        return {"items": self._items.values[items], "active": active}

    def put(self, items: Ints, taken: Mapping[str, NDArray[Any]]) -> None:
        self._items.values[items] = taken["items"]
        self._active = dict(taken["active"].tolist())

    def admit(self, events: CountedEvents, *, always_busy: bool = False) -> Mask:
        """Return which events count. They come in the order in which they arrived."""
        kinds = events.kinds.astype(np.int64)
        interest = is_interest(events.kinds)
        bits = 1 << np.where(
            interest, np.minimum(events.types, COUNTED_TYPES), kinds + COUNTED_TYPES
        )
        state, counts = self._items.values.data, []
        columns = events.items, events.timestamps, events.people, kinds, bits
        for item, time, person, kind, bit in zip(*(each.tolist() for each in columns), strict=True):
            if kind in (Kind.REMOVAL, Kind.UNKNOWN):
                counts.append(False)
            elif kind == Kind.IMPRESSION:  # it vouches for no other event
                counts.append(person != state[item, SHOWN_TO] or person == ANONYMOUS)
                state[item, SHOWN_TO] = person
            else:
                if person != state[item, PERSON] or person == ANONYMOUS:
                    state[item, OTHER_TIME], state[item, COUNTED] = state[item, TIME], 0
                state[item, PERSON], state[item, TIME] = person, time
                has_company = always_busy or self._is_busy(person, time)
                has_company = has_company or abs(time - state[item, OTHER_TIME]) <= RECENTLY
                counts.append(has_company and not state[item, COUNTED] & bit)
                state[item, COUNTED] |= bit * has_company
        return np.array(counts, dtype=np.bool_)

    def _is_busy(self, person: int, time: int) -> bool:
        """An event that comes late, as in an import, is judged by the newest people too."""
        active = self._active
        active[person] = max(time, active.get(person, time))
        if len(active) > BUSY_PEOPLE:
            del active[min(active, key=active.__getitem__)]
        return len(active) == BUSY_PEOPLE and time - min(active.values()) <= RECENTLY
