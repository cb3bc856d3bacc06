"""Each item's events, counted with several half-lives."""

from libc.math cimport exp2f, log2
from libc.string cimport memset

from tigon_models.kernels.containers cimport Arena, OrderedSet, add

from collections import namedtuple

import numpy as np

from tigon_models.catalogue.growing import GrowingArray
from tigon_models.timestamps import DAY, HOUR, MINUTE

HALF_LIVES = {
    "4m": 4 * MINUTE,
    "15m": 15 * MINUTE,
    "3h": 3 * HOUR,
    "1d": DAY,
    "7d": 7 * DAY,
    "45d": 45 * DAY,
    "all": np.inf,
}
RATES = np.array([1 / seconds for seconds in HALF_LIVES.values()], dtype=np.float32)
LEADERS = 256  # kept in order for each half-life
TIME_BITS = 34  # a timeline's key is a slot, then a timestamp

cdef float[SPANS] rates = RATES.tolist()
cdef int time_bits = TIME_BITS
cdef float MOST_HALVINGS = 100  # smaller numbers than that are slow to work with
cdef float FADED = exp2f(-MOST_HALVINGS)

Trend = namedtuple("Trend", ["counts", "totals", "ages"])


cdef inline float decay(int span, int64_t seconds) noexcept nogil:
    cdef float halvings = rates[span] * seconds
    return 1 if halvings == 0 else FADED if halvings > MOST_HALVINGS else exp2f(-halvings)


cdef class TrendReader:
    """Slot 0 counts all items together, and slot n + 1 is item n."""

    cdef int64_t read_one(self, int64_t item, int64_t moment, float* out) except? -1 nogil:
        """Put out a count for each half-life, and return the seconds since the last event."""
        with gil:
            raise NotImplementedError

    def read(self, const int64_t[:] items not None, moment=None):
        counts = np.empty((items.shape[0] + 1, SPANS), dtype=np.float32)
        ages = np.empty(items.shape[0], dtype=np.int64)
        cdef float[:, ::1] out = counts
        cdef int64_t[::1] waits = ages
        cdef int64_t at = self.latest if moment is None else moment
        cdef Py_ssize_t i
        self.read_one(ALL_ITEMS, at, &out[0, 0])
        for i in range(items.shape[0]):
            waits[i] = self.read_one(items[i], at, &out[i + 1, 0])
        return Trend(counts[1:].T, counts[:1].T, ages)


cdef class Trends(TrendReader):
    """The live counts. Each slot is as of its last event, and can't be read as of before it."""

    def __init__(self, arrays, *, keeps_leaders=True):
        self._counts = GrowingArray(arrays["counts"])  # [slots, half-lives]
        self._times = GrowingArray(arrays["times"])
        self.leading = np.zeros((SPANS, LEADERS * keeps_leaders), dtype=np.int64)
        self._leading_levels = np.zeros((SPANS, LEADERS * keeps_leaders))
        self.grow_to(0)
        for item in np.flatnonzero(arrays["counts"][1:, ALL_TIME]):
            self._promote(item)

    @staticmethod
    def empty():
        return {"counts": np.zeros((1, SPANS), np.float32), "times": np.zeros(1, np.int64)}

    def arrays(self):
        return {"counts": self._counts.values, "times": self._times.values}

    def take(self, items):
        slots = np.append(0, items + 1)
        return {name: values[slots] for name, values in self.arrays().items()}

    def put(self, items, taken):
        for name, values in self.arrays().items():
            values[np.append(0, items + 1)] = taken[name]
        for item in items[self.has_events(items)]:
            self._promote(item)

    @property
    def latest(self):
        return self.times[0]

    def grow_to(self, item_count):
        self._counts.grow_to(item_count + 1)
        self._times.grow_to(item_count + 1)
        self.counts, self.times = self._counts.values, self._times.values

    def has_events(self, items):
        return self._times.values.take(items + 1) > 0

    def leaders(self):
        return np.asarray(self.leading)[:, : self.leader_count]

    def log_counts(self, const int64_t[:] items not None, int span):
        cdef float[::1] out = np.empty(items.shape[0], dtype=np.float32)
        cdef Py_ssize_t i
        for i in range(items.shape[0]):
            out[i] = self._level(items[i], span) - self.times[0] * <double>rates[span]
        return np.asarray(out)

    cdef int64_t read_one(self, int64_t item, int64_t moment, float* out) except? -1 nogil:
        cdef int64_t age = moment - self.times[item + 1]
        cdef int span
        for span in range(SPANS):
            out[span] = self.counts[item + 1, span] * decay(span, age)
        return age

    def update(self, const int64_t[:] items not None, const int64_t[:] timestamps not None):
        """They are summed apart first, since one by one a large count would lose them."""
        cdef Arena arena = Arena()
        cdef OrderedSet slots = OrderedSet(NULL, 0, 0, NULL)
        cdef Py_ssize_t count = items.shape[0], event, at, span
        cdef int64_t slot
        cdef int64_t* latest = arena.ints(count + 1)
        for event in range(count):
            for slot in (0, items[event] + 1):
                at = slots.size
                if add(&slots, arena, slot) == at:
                    latest[at] = self.times[slot]
                at = add(&slots, arena, slot)
                latest[at] = max(latest[at], timestamps[event])
        cdef double* sums = <double*>arena.take(slots.size * SPANS, sizeof(double))
        memset(sums, 0, slots.size * SPANS * sizeof(double))
        for event in range(count):
            for at in (0, add(&slots, arena, items[event] + 1)):
                for span in range(SPANS):
                    sums[at * SPANS + span] += decay(span, latest[at] - timestamps[event])
        for at in range(slots.size):
            slot = slots.keys[at]
            for span in range(SPANS):
                self.counts[slot, span] = sums[at * SPANS + span] + (
                    self.counts[slot, span] * decay(span, latest[at] - self.times[slot])
                )
            self.times[slot] = latest[at]
            if slot:
                self._promote(slot - 1)

    cdef double _level(self, int64_t item, int span) except? -1:
        """The logarithm of what a count would have been in 1970, which time doesn't change."""
        cdef double count = max(self.counts[item + 1, span], 1e-30)
        return log2(count) + self.times[item + 1] * <double>rates[span]

    cdef int _promote(self, int64_t item) except -1:
        """All counts fade alike, so only an item with a new event can overtake another."""
        cdef Py_ssize_t held = self.leader_count, room = self.leading.shape[1], at
        cdef double level, above
        cdef const int64_t* leading
        cdef int span
        for span in range(SPANS if room else 0):
            level, at = self._level(item, span), 0
            if held == room and level < self._leading_levels[span, held - 1] - 1e-3:
                continue
            leading = &self.leading[span, 0]
            while at < held and leading[at] != item:
                at += 1
            self.leader_count = max(self.leader_count, min(at + 1, room))
            while at:
                above = self._leading_levels[span, at - 1]
                if above > level or (above == level and self.leading[span, at - 1] < item):
                    break
                if at < room:
                    self.leading[span, at] = self.leading[span, at - 1]
                    self._leading_levels[span, at] = above
                at -= 1
            if at < room:
                self.leading[span, at], self._leading_levels[span, at] = item, level
        return 0


cdef class Timeline(TrendReader):
    """The training log's counts just after each of its events, behind one entry of zeros."""

    def __init__(self, arrays):
        self._keys, self._counts = arrays["keys"], arrays["counts"]

    @staticmethod
    def empty():
        return {"keys": np.array([-1]), "counts": np.zeros((1, SPANS), np.float32)}

    cdef int64_t read_one(self, int64_t item, int64_t moment, float* out) except? -1 nogil:
        cdef int64_t start = (item + 1) << time_bits, age = moment
        cdef Py_ssize_t entry = 0, size = self._keys.shape[0], half
        cdef int span
        while size > 1:
            half = size // 2
            entry += half * (self._keys[entry + half] <= start + moment)
            size -= half
        if self._keys[entry] >> time_bits == item + 1:
            age = start + moment - self._keys[entry]
        else:
            entry = 0
        for span in range(SPANS):
            out[span] = self._counts[entry, span] * decay(span, age)
        return age
