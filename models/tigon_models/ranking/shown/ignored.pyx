"""What one user was shown and passed over (impression discounting: Lee et al., KDD 2014)."""

from libc.math cimport exp2f, log1pf, sqrtf
from libc.stdint cimport int64_t

from operator import itemgetter

import numpy as np

from tigon_models.shown import RELOAD_WINDOW
from tigon_models.timestamps import DAY

MOST_LOOKS = 4  # so that an item can come back within a few half-lives

cdef float HALF_LIFE = 7 * DAY, most_looks = MOST_LOOKS
cdef int64_t RELOAD = RELOAD_WINDOW
cdef object timestamp_of = itemgetter(0)


cdef class Ignored:
    cdef dict _slots  # by item ID
    cdef float[:, ::1] _sums  # looks, showings
    cdef int64_t[::1] _starts  # of each item's newest showing
    cdef int64_t _now
    cdef readonly int idle_lists

    def __init__(self, shown_lists, dict last_events, int64_t now):
        cdef Py_ssize_t size = 0, slot, position
        cdef int64_t time, idle_from = max(last_events.values(), default=-1)
        cdef float kept
        for shown in shown_lists:
            size += len(shown[1])
        self._slots, self._now = {}, now
        self._sums, self._starts = np.zeros((size, 2), np.float32), np.zeros(size, np.int64)
        for time, item_ids, position in sorted(shown_lists, key=timestamp_of):
            if time > now:
                break
            # A showing weighs nothing while it may still be reloaded.
            kept = exp2f((time - now) / HALF_LIFE) if now - time > RELOAD else 0
            if kept and time > idle_from:
                self.idle_lists, idle_from = self.idle_lists + 1, time + RELOAD
            for item_id in item_ids:
                position += 1
                if (acted := last_events.get(item_id)) is not None and acted >= time:
                    continue
                slot = self._slots.setdefault(item_id, len(self._slots))
                if not self._sums[slot, 1] or time - self._starts[slot] > RELOAD:
                    self._starts[slot] = time
                    self._sums[slot, 0] += kept / sqrtf(position)
                    self._sums[slot, 1] += 1

    def discounts(self, const int64_t[:] rows not None, list item_ids):
        discounts = np.zeros(rows.shape[0], dtype=np.float32)
        cdef float[::1] out = discounts
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            if (slot := self._slots.get(item_ids[rows[i]])) is not None:
                out[i] = min(self._sums[<Py_ssize_t>slot, 0], most_looks)
        return discounts

    def read(self, list item_ids):
        values = np.zeros((3, len(item_ids)), dtype=np.float32)
        cdef float[:, ::1] out = values
        cdef Py_ssize_t i, slot
        for i in range(len(item_ids)):
            if (slot := self._slots.get(item_ids[i], -1)) >= 0:
                out[0, i], out[1, i] = log1pf(self._sums[slot, 0]), self._sums[slot, 1]
                out[2, i] = self._now - self._starts[slot]
        return values
