"""Co-occurrence: for each item, the items that most often come just after or before it."""

from libc.math cimport INFINITY, exp2f

from tigon_models.kernels.containers cimport (
    Mark, OrderedSet, TopK, add, int_array, offer, position_of, reserve, sort_best_first, top_k,
)
from tigon_models.kernels.linear cimport prefetch

import numpy as np

from tigon_models.catalogue.growing import GrowingArray
from tigon_models.counts.events import ANONYMOUS, WINDOW

cdef const double[::1] DISTANCE_WEIGHTS = 0.8 ** np.arange(WINDOW)
cdef uint16_t SEVERAL = ANONYMOUS  # anonymous events may be anyone's


cdef struct Sum:
    double[3] weights
    uint16_t person


cdef class Pairs:
    """An item with pairs has a slot, whose weights are as of its last event. Slot 0 is empty.

    A table that fades is live, and there a pair is read only once a second person has made it.
    """

    def __init__(self, arrays):
        self.half_life = float(arrays["half_life"])
        self._slots = GrowingArray(arrays["slots"])  # [items]
        slots, self.width = arrays["neighbours"].shape
        nobody = np.zeros((slots, self.width * (self.half_life < INFINITY)), np.uint16)
        tables = {
            "neighbours": arrays["neighbours"],  # [slots, width], strongest first
            "weights": arrays["weights"],  # [slots, width, KINDS], zero in a free cell
            "times": arrays["times"],
            "people": arrays.get("people", nobody),  # the one who made each pair, or SEVERAL
        }
        if tables["weights"].shape != (slots, self.width, KINDS):
            raise ValueError("a table of pairs has weights of the wrong shape")
        # These stay mapped, and so shared between workers, until an event changes them.
        self._tables = {name: GrowingArray(each, copy=False) for name, each in tables.items()}
        self.grow_to(0)

    @staticmethod
    def empty(width, half_life):
        return {
            "half_life": np.array(half_life),
            "slots": np.zeros(0, np.int32),
            "neighbours": np.zeros((1, width), np.int32),
            "weights": np.zeros((1, width, KINDS), np.float32),
            "times": np.zeros(1, np.int64),
        }

    def arrays(self):
        tables = {name: table.values for name, table in self._tables.items()}
        return {"half_life": np.array(self.half_life), "slots": self._slots.values, **tables}

    def take(self, items):
        slots = self._slots.values[items]
        tables = {name: table.values[slots[slots > 0]] for name, table in self._tables.items()}
        return {"paired": slots > 0, **tables}

    def put(self, items, taken, renumbered):
        slots = self._own_slots(items[taken["paired"]])
        taken = {"people": SEVERAL, **taken, "neighbours": renumbered[taken["neighbours"]]}
        for name, table in self._tables.items():
            table.values[slots] = taken[name]

    def grow_to(self, item_count):
        self._slots.grow_to(item_count)
        self.slots = self._slots.values
        self.neighbours, self.weights, self.times, self.people = [
            table.values for table in self._tables.values()
        ]

    def _own_slots(self, items):
        slots, used = self._slots.values, self.times.shape[0]
        new = items[slots[items] == 0]
        slots[new] = used + np.arange(len(new))
        for table in self._tables.values():
            table.own()
            table.grow_to(used + len(new))
        self.grow_to(0)
        return slots[items]

    cdef float _decay(self, int64_t seconds) noexcept nogil:
        return exp2f(max(seconds / -self.half_life, -60))

    cdef Py_ssize_t read_one(
        self, int64_t item, int64_t moment, Py_ssize_t depth, Pair* out
    ) except -1 nogil:
        """Put out the pairs among an item's `depth` strongest, and return their number."""
        cdef Py_ssize_t slot = self.slots[item], count = 0, cell, kind
        cdef bint is_live = self.people.shape[1] > 0
        cdef float left = self._decay(moment - self.times[slot]) if is_live else 1
        cdef const int32_t* neighbours = &self.neighbours[slot, 0]
        cdef const float* weights = &self.weights[slot, 0, 0]
        prefetch(weights, min(depth, self.width) * KINDS)
        prefetch(<const float*>neighbours, min(depth, self.width))
        for cell in range(min(depth, self.width)):
            if weights[cell * KINDS + AFTER] + weights[cell * KINDS + BEFORE] == 0:
                break
            out[count].item = neighbours[cell]
            for kind in range(KINDS):
                out[count].weights[kind] = weights[cell * KINDS + kind] * left
            count += not is_live or self.people[slot, cell] == SEVERAL
        return count

    def read(self, const int64_t[:] items not None, int64_t moment):
        neighbours = np.zeros((items.shape[0], self.width), dtype=np.int64)
        weights = np.zeros((items.shape[0], self.width, KINDS), dtype=np.float32)
        cdef Arena arena = Arena()
        cdef Pair* pairs = <Pair*>arena.take(self.width, sizeof(Pair))
        cdef Py_ssize_t i, cell
        for i in range(items.shape[0]):
            for cell in range(self.read_one(items[i], moment, self.width, pairs)):
                neighbours[i, cell], weights[i, cell] = pairs[cell].item, pairs[cell].weights
        return neighbours, weights

    def update(self, events):
        cdef const int64_t[:] items = events.items, times = events.timestamps
        cdef const int64_t[:] people = events.people
        cdef const int64_t[:, :] earlier = events.earlier
        cdef Arena arena = Arena()
        cdef OrderedSet owners = OrderedSet(NULL, 0, 0, NULL)
        cdef Py_ssize_t window = earlier.shape[1], event, distance, at, total = 0
        cdef int64_t first, second
        cdef Py_ssize_t most = min(items.shape[0] * (window + 1), self.slots.shape[0])
        cdef int64_t[::1] ends = np.zeros(most, dtype=np.int64)  # of each owner's new pairs
        for event in range(items.shape[0]):
            for distance in range(window):
                first, second = earlier[event, distance], items[event]
                if first >= 0 and first != second:
                    ends[add(&owners, arena, first)] += 1
                    ends[add(&owners, arena, second)] += 1
        if not owners.size:
            return
        for at in range(owners.size):
            ends[at], total = total, total + ends[at]
        cdef NewPair* new = <NewPair*>arena.take(total, sizeof(NewPair))
        for event in range(items.shape[0]):
            for distance in range(window):
                first, second = earlier[event, distance], items[event]
                if first >= 0 and first != second:
                    at = position_of(&owners, first)
                    new[ends[at]] = NewPair(times[event], second, people[event], distance, AFTER)
                    ends[at] += 1
                    at = position_of(&owners, second)
                    new[ends[at]] = NewPair(times[event], first, people[event], distance, BEFORE)
                    ends[at] += 1
        cdef const int32_t[::1] slots = self._own_slots(int_array(owners.keys, owners.size))
        cdef Mark start = arena.mark()
        total = 0
        for at in range(owners.size):
            self._rewrite(arena, slots[at], new + total, ends[at] - total)
            total = ends[at]
            arena.release(start)

    cdef int _rewrite(self, Arena arena, int64_t slot, NewPair* new, Py_ssize_t count) except -1:
        """Add pairs to a slot of this process's own. It keeps the strongest."""
        cdef int32_t* neighbours = <int32_t*>&self.neighbours[slot, 0]
        cdef float* weights = <float*>&self.weights[slot, 0, 0]
        cdef bint is_live = self.people.shape[1] == self.width
        cdef uint16_t* people = <uint16_t*>&self.people[slot, 0] if is_live else NULL
        cdef OrderedSet others = OrderedSet(NULL, 0, 0, NULL)
        cdef Sum* sums = <Sum*>arena.take(self.width + count, sizeof(Sum))
        cdef Sum* pair
        cdef int64_t latest = self.times[slot]
        cdef Py_ssize_t i, kind
        reserve(&others, arena, self.width + min(count, 1000))
        for i in range(count):
            latest = max(latest, new[i].timestamp)
        cdef float left = self._decay(latest - self.times[slot])
        for i in range(self.width):
            if left * (weights[i * KINDS + AFTER] + weights[i * KINDS + BEFORE]) > 1e-6:
                pair = sum_of(&others, arena, sums, neighbours[i], people[i] if is_live else 0)
                for kind in range(KINDS):
                    pair.weights[kind] += left * weights[i * KINDS + kind]
        for i in range(count):
            pair = sum_of(&others, arena, sums, new[i].item, new[i].person)
            left = self._decay(latest - new[i].timestamp) if is_live else 1
            pair.weights[new[i].kind] += left * DISTANCE_WEIGHTS[new[i].distance]
            pair.weights[NEXT] += left * (new[i].kind == AFTER and new[i].distance == 0)

        cdef TopK* kept = top_k(arena, self.width)
        for i in range(others.size):
            left = <float>sums[i].weights[AFTER] + <float>sums[i].weights[BEFORE]
            offer(kept, left, others.keys[i])
        sort_best_first(kept)
        (<int64_t*>&self.times[slot])[0] = latest
        for i in range(self.width * KINDS):
            weights[i] = 0
        for i in range(kept.size):
            neighbours[i], pair = kept.best[i].key, sums + position_of(&others, kept.best[i].key)
            for kind in range(KINDS):
                weights[i * KINDS + kind] = pair.weights[kind]
            if is_live:
                people[i] = pair.person
        return 0


cdef inline Sum* sum_of(
    OrderedSet* others, Arena arena, Sum* sums, int64_t item, uint16_t person
) except NULL:
    """Return the sum for a neighbour, having noted who made the pair."""
    cdef Py_ssize_t known = others.size
    cdef Sum* pair = sums + add(others, arena, item)
    if others.size > known:
        pair.weights[AFTER] = pair.weights[BEFORE] = pair.weights[NEXT] = 0
        pair.person = person
    elif pair.person != person:
        pair.person = SEVERAL
    return pair
