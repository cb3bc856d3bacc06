"""Decides which events count, so that the counts are of people and not of clicks."""

from libc.stdint cimport INT64_MAX, int8_t, int64_t, uint8_t
from libc.stdlib cimport llabs

import numpy as np

from tigon_models.catalogue.growing import GrowingArray
from tigon_models.counts.events import ANONYMOUS, COUNTED_TYPES
from tigon_models.kinds import Kind
from tigon_models.timestamps import DAY

BUSY_PEOPLE = 20  # a shop is busy if so many were active within RECENTLY
cdef int64_t RECENTLY = DAY, NOBODY = ANONYMOUS, TYPES = COUNTED_TYPES
cdef int PURCHASE = Kind.PURCHASE, REMOVAL = Kind.REMOVAL
cdef int IMPRESSION = Kind.IMPRESSION, UNKNOWN = Kind.UNKNOWN


# An item's last person and time, the time of the person before, a bit for each type that has
# counted since, and the last person to whom it was shown.
cdef enum:
    PERSON, TIME, OTHER_TIME, COUNTED, SHOWN_TO, COLUMNS


cdef class People:
    """A person counts once for each type of event on an item, until someone else comes to it.

    In a shop that isn't busy, one person would be most of every trend. There an event counts only
    if someone else has recently come to the same item.
    """

    cdef object _items
    cdef dict _active  # the BUSY_PEOPLE newest people's last times

    def __init__(self):
        self._items, self._active = GrowingArray(np.zeros((0, COLUMNS), dtype=np.int64)), {}

    def grow_to(self, item_count):
        self._items.grow_to(item_count)

    def take(self, items):
        active = np.array(list(self._active.items()), dtype=np.int64).reshape(-1, 2)
        return {"items": self._items.values[items], "active": active}

    def put(self, items, taken):
        self._items.values[items] = taken["items"]
        self._active = dict(taken["active"].tolist())

    def admit(self, events, *, bint always_busy=False):
        cdef const int64_t[:] items = events.items, times = events.timestamps
        cdef const int64_t[:] people = events.people, types = events.types
        cdef const int8_t[:] kinds = events.kinds
        cdef int64_t[:, ::1] state = self._items.values
        admitted = np.zeros(items.shape[0], dtype=np.bool_)
        cdef uint8_t[::1] counts = admitted
        cdef int64_t event, item, time, person, kind, bit
        for event in range(items.shape[0]):
            item, time, person, kind = items[event], times[event], people[event], kinds[event]
            if kind == IMPRESSION:  # it vouches for no other event
                counts[event] = person != state[item, SHOWN_TO] or person == NOBODY
                state[item, SHOWN_TO] = person
            elif kind != REMOVAL and kind != UNKNOWN:
                if person != state[item, PERSON] or person == NOBODY:
                    state[item, OTHER_TIME], state[item, COUNTED] = state[item, TIME], 0
                state[item, PERSON], state[item, TIME] = person, time
                if (
                    always_busy
                    or self._is_busy(person, time)
                    or llabs(time - state[item, OTHER_TIME]) <= RECENTLY
                ):
                    bit = 1 << (min(types[event], TYPES) if kind <= PURCHASE else kind + TYPES)
                    counts[event] = not state[item, COUNTED] & bit
                    state[item, COUNTED] |= bit
        return admitted

    cdef bint _is_busy(self, person, int64_t time) except -1:
        """An event that comes late, as in an import, is judged by the newest people too."""
        cdef dict active = self._active
        cdef int64_t last, oldest = INT64_MAX, next_oldest = INT64_MAX
        active[person] = max(time, <int64_t>active.get(person, time))
        leaver = None
        for other, last in active.items():
            if last < oldest:
                leaver, oldest, next_oldest = other, last, oldest
            elif last < next_oldest:
                next_oldest = last
        if len(active) > BUSY_PEOPLE:
            del active[leaver]
            oldest = next_oldest
        return len(active) == BUSY_PEOPLE and time - oldest <= RECENTLY
