"""How often each item was shown, and how often it was then clicked."""

from libc.math cimport exp2f, logf, powf
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport llabs

import numpy as np

from tigon_models.catalogue.growing import GrowingArray
from tigon_models.counts.events import ANONYMOUS
from tigon_models.shown import CLICK_WINDOW, RELOAD_WINDOW
from tigon_models.timestamps import DAY, HOUR, MINUTE

HALF_LIVES = {"15m": 15 * MINUTE, "1h": HOUR, "6h": 6 * HOUR, "2d": 2 * DAY, "14d": 14 * DAY}
POSITION_BIAS = 0.5  # until lists are fitted on: position p gets p ** -this of the first's looks
CLICK = -1  # in place of a position


cdef enum:
    SPANS = 5
    LONGEST = SPANS - 1
    PAIR_BITS = 19

cdef enum:  # a show counts as the chance of a look, and as its share of the looks at its list
    LOOKS, SHARES, CLICKS, MEASURES

cdef enum:  # of an item
    TIME, PERSON, CHANGED, STATES

cdef enum:  # of a person and an item
    KEY, SHOWN_AT, AWAITS_CLICK, CLICKED_AT, FIELDS

cdef float[SPANS] RATES = [1 / seconds for seconds in HALF_LIVES.values()]
cdef int64_t RELOAD = RELOAD_WINDOW, WINDOW = CLICK_WINDOW, NOBODY = ANONYMOUS
cdef float PRIOR_CLICKS = 3
cdef float FEWEST_LOOKS = 3  # fewer say nothing, so one or two people move no one else's list
# An item without events is taken for so many times as good as its text says, until it has been
# shown for about one click, at this rate or more.
cdef float OPTIMISM = 3, LEAST_RATE = 0.05
cdef float ENOUGH_LOOKS = 200  # in the whole shop, to trust that a poor item will be found out


cdef inline float decay(int span, int64_t seconds) noexcept nogil:
    return exp2f(-min(RATES[span] * seconds, 60))


cdef class Shows:
    """Slot 0 counts all items together, and slot n + 1 is item n.

    A hash table of the newest pairs of person and item joins clicks to shows, whichever arrives
    first. A person counts once for an item until it is shown to someone else.
    """

    cdef readonly float position_bias
    cdef readonly int64_t log_end
    cdef object _counts, _states
    cdef float[:, :, ::1] counts
    cdef int64_t[:, ::1] states, pairs

    def __init__(self, arrays):
        self.position_bias = arrays["position_bias"]
        self._counts, self._states = GrowingArray(arrays["counts"]), GrowingArray(arrays["states"])
        self._states.values[:, CHANGED] = 0
        self._grow_to(0)
        self.log_end = self.latest
        self.pairs = np.zeros((1 << PAIR_BITS, FIELDS), dtype=np.int64)  # takes no room until used

    @staticmethod
    def empty(position_bias=POSITION_BIAS):
        return {
            "counts": np.zeros((1, MEASURES, SPANS), np.float32),
            "states": np.zeros((1, STATES), np.int64),
            "position_bias": np.array(position_bias, np.float32),
        }

    def arrays(self):
        own = {"counts": self._counts.values, "states": self._states.values}
        return self.empty(self.position_bias) | own

    @property
    def latest(self):
        return self.states[0, TIME]

    def take(self):
        slots = np.flatnonzero(self._states.values[:, CHANGED])
        pairs = np.asarray(self.pairs)[: None if len(slots) else 0]
        newest = np.maximum(pairs[:, SHOWN_AT], pairs[:, CLICKED_AT])
        return {
            "slots": slots,
            "counts": self._counts.values[slots],
            "states": self._states.values[slots],
            "pairs": pairs[newest > max(self.latest - WINDOW, 0)],
        }

    def put(self, taken, renumbered):
        cdef int64_t* pair
        slots = np.append(0, renumbered + 1)[taken["slots"]]
        self._grow_to(slots.max(initial=0))
        self._counts.values[slots], self._states.values[slots] = taken["counts"], taken["states"]
        for key, shown_at, awaits_click, clicked_at in taken["pairs"].tolist():
            pair = self._pair(key & 0xFFFF, renumbered[(key >> 16) - 1])
            pair[SHOWN_AT], pair[CLICKED_AT] = shown_at, clicked_at
            pair[AWAITS_CLICK] = awaits_click

    def add(self, items, people, timestamps, positions, lengths):
        cdef const int64_t[:] item = items, person = people, time = timestamps
        cdef const int64_t[:] position = positions, length = lengths
        cdef Py_ssize_t i
        self._grow_to(items.max(initial=-1) + 1)
        cdef const double[::1] looks_at_list = np.cumsum(
            np.arange(1.0, lengths.max(initial=0) + 1) ** -self.position_bias
        )
        cdef float looks
        for i in range(item.shape[0]):
            if position[i] < 0:
                self._click(item[i], person[i], time[i])
            else:
                looks = powf(position[i] + 1, -self.position_bias)
                self._show(item[i], person[i], time[i], looks, looks / looks_at_list[length[i] - 1])

    def read(self, const int64_t[:] items not None):
        values = np.zeros((MEASURES, SPANS, items.shape[0] + 1), dtype=np.float32)
        cdef float[:, :, ::1] out = values
        cdef Py_ssize_t i, slot, span, measure
        cdef float kept
        for i in range(items.shape[0] + 1):
            slot = items[i] + 1 if i < items.shape[0] else 0
            for span in range(SPANS if slot < self.counts.shape[0] else 0):
                kept = decay(span, self.states[0, TIME] - self.states[slot, TIME])
                for measure in range(MEASURES):
                    out[measure, span, i] = kept * self.counts[slot, measure, span]
        return values[..., :-1], values[..., -1:]

    def click_lifts(self, const int64_t[:] items not None, const int64_t[::1] event_times not None):
        lifts = np.empty(items.shape[0], dtype=np.float32)
        cdef float[::1] out = lifts
        cdef float all_looks = self.counts[0, LOOKS, LONGEST], looks, clicks, kept
        cdef float rate = self.counts[0, CLICKS, LONGEST] / (all_looks + 1)
        cdef float optimism = OPTIMISM if all_looks >= ENOUGH_LOOKS else 1
        cdef Py_ssize_t i, slot
        for i in range(items.shape[0]):
            slot, looks, clicks = items[i] + 1, 0, 0
            if slot < self.counts.shape[0] and self.counts[slot, LOOKS, LONGEST] >= FEWEST_LOOKS:
                kept = decay(LONGEST, self.states[0, TIME] - self.states[slot, TIME])
                looks = kept * self.counts[slot, LOOKS, LONGEST]
                clicks = kept * self.counts[slot, CLICKS, LONGEST]
            if event_times[slot] > 0:
                out[i] = logf((clicks + PRIOR_CLICKS) / (looks * rate + PRIOR_CLICKS))
            else:
                out[i] = logf((clicks + optimism) / (looks * max(rate, LEAST_RATE) + 1))
        return lifts

    cdef int _grow_to(self, Py_ssize_t item_count) except -1:
        self._counts.grow_to(item_count + 1)
        self._states.grow_to(item_count + 1)
        self.counts, self.states = self._counts.values, self._states.values
        return 0

    cdef int64_t* _pair(self, int64_t person, int64_t item) except NULL:
        cdef int64_t key = (item + 1) << 16 | person
        cdef uint64_t mixed = <uint64_t>key * 0x9E3779B97F4A7C15ULL
        cdef int64_t* pair = &self.pairs[mixed >> (64 - PAIR_BITS), 0]
        if pair[KEY] != key:
            pair[KEY], pair[SHOWN_AT], pair[AWAITS_CLICK], pair[CLICKED_AT] = key, 0, 0, 0
        return pair

    cdef int _show(
        self, int64_t item, int64_t person, int64_t time, float looks, float share
    ) except -1:
        cdef int64_t* pair = self._pair(person, item)
        cdef bint is_reload = llabs(time - pair[SHOWN_AT]) <= RELOAD
        if person == NOBODY or not (is_reload or person == self.states[item + 1, PERSON]):
            self._count(item, time, LOOKS, looks)
            self._count(item, time, SHARES, share)
            self.states[item + 1, PERSON], pair[AWAITS_CLICK] = person, 1
        if not is_reload:
            pair[SHOWN_AT] = time
        return self._join(item, pair)

    cdef int _click(self, int64_t item, int64_t person, int64_t time) except -1:
        cdef int64_t* pair = self._pair(person, item)
        pair[CLICKED_AT] = time
        return self._join(item, pair)

    cdef int _join(self, int64_t item, int64_t* pair) except -1:
        if pair[AWAITS_CLICK] and 0 <= pair[CLICKED_AT] - pair[SHOWN_AT] <= WINDOW:
            self._count(item, pair[CLICKED_AT], CLICKS, 1)
            pair[AWAITS_CLICK] = pair[CLICKED_AT] = 0
        return 0

    cdef int _count(self, int64_t item, int64_t time, int measure, float amount) except -1:
        cdef Py_ssize_t whole, slot, span, each
        cdef int64_t ahead
        cdef float kept
        for whole in range(2):
            slot = 0 if whole else item + 1
            ahead = time - self.states[slot, TIME]
            for span in range(SPANS):
                kept = decay(span, llabs(ahead)) if ahead else 1
                for each in range(MEASURES if ahead > 0 else 0):
                    self.counts[slot, each, span] *= kept
                self.counts[slot, measure, span] += amount if ahead > 0 else amount * kept
            self.states[slot, TIME] = max(time, self.states[slot, TIME])
            self.states[slot, CHANGED] = 1
        return 0
