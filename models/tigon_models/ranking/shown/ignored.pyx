"""What one user was shown and passed over (impression discounting: Lee et al., KDD 2014)."""

from libc.math cimport exp2f, log1pf, sqrtf
from libc.stdint cimport int64_t
from libc.string cimport memset

from tigon_models.kernels.containers cimport (
    Arena, OrderedSet, add, float_array, position_of, reserve,
)

from operator import itemgetter

import numpy as np

from tigon_models.shown import RELOAD_WINDOW
from tigon_models.timestamps import DAY

MOST_LOOKS = 4  # so that an item can come back within a few half-lives

cdef float HALF_LIFE = 7 * DAY, most_looks = MOST_LOOKS
cdef int64_t RELOAD = RELOAD_WINDOW
cdef object timestamp_of = itemgetter(0)


cdef struct Showings:  # of one item
    float looks, count
    int64_t start  # of the newest


cdef class Ignored:
    cdef Arena _arena
    cdef OrderedSet _items  # the 64-bit hashes of their IDs, which are far quicker than a dict
    cdef Showings* _showings
    cdef int64_t _now
    cdef readonly int idle_lists

    def __init__(self, shown_lists, dict last_events, int64_t now):
        cdef Py_ssize_t size = 0, slot, position
        cdef int64_t time, last_event = max(last_events.values(), default=-1)
        cdef int64_t idle_from = last_event
        cdef float kept
        cdef Showings* showings
        for shown in shown_lists:
            size += len(shown[1])
        self._arena, self._items, self._now = Arena(), OrderedSet(NULL, 0, 0, NULL), now
        reserve(&self._items, self._arena, size)
        self._showings = <Showings*>self._arena.take(size, sizeof(Showings))
        memset(self._showings, 0, size * sizeof(Showings))
        for time, item_ids, position in sorted(shown_lists, key=timestamp_of):
            if time > now:
                break
            # A showing weighs nothing while it may still be reloaded.
            kept = exp2f((time - now) / HALF_LIFE) if now - time > RELOAD else 0
            if kept and time > idle_from:
                self.idle_lists, idle_from = self.idle_lists + 1, time + RELOAD
            for item_id in item_ids:
                position += 1
                if time <= last_event:
                    if (acted := last_events.get(item_id)) is not None and acted >= time:
                        continue
                slot = add(&self._items, self._arena, hash(item_id))
                if slot >= size:
                    raise IndexError("a shown list has more items than its length")
                showings = self._showings + slot
                if not showings.count or time - showings.start > RELOAD:
                    showings.start = time
                    showings.looks += kept / sqrtf(position)
                    showings.count += 1

    def discounts(self, const int64_t[:] rows not None, list item_ids):
        cdef Py_ssize_t i, slot, count = rows.shape[0]
        cdef int64_t* hashes = self._arena.ints(count)
        cdef float* out = self._arena.floats(count)
        for i in range(count):  # in a loop of its own, the reads of cold memory overlap
            hashes[i] = hash(item_ids[rows[i]])
        for i in range(count):
            slot = position_of(&self._items, hashes[i])
            out[i] = min(self._showings[slot].looks, most_looks) if slot >= 0 else 0
        return float_array(out, count)

    def read(self, list item_ids):
        values = np.zeros((3, len(item_ids)), dtype=np.float32)
        cdef float[:, ::1] out = values
        cdef Py_ssize_t i, slot
        for i in range(len(item_ids)):
            if (slot := position_of(&self._items, hash(item_ids[i]))) >= 0:
                out[0, i] = log1pf(self._showings[slot].looks)
                out[1, i] = self._showings[slot].count
                out[2, i] = self._now - self._showings[slot].start
        return values
