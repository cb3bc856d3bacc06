"""The compiled scorers: a sum of features, and the re-ranker."""

from libc.math cimport INFINITY, logf
from libc.string cimport memset

from tigon_models.kernels.containers cimport (
    Arena, TopK, float_array, offer, sort_best_first, top_k,
)
from tigon_models.kernels.linear cimport Linear, add_scaled, clip, dots, relu
from tigon_models.ranking.candidates cimport Candidates
from tigon_models.ranking.pipeline cimport Scorer

from tigon_models.kernels.linear import shaped

LEADERS = 10
MAX_COLD_SHARE = 0.05  # of the warm items; a larger cold set shares the room that this one gets
cdef float SHIFT_WEIGHT = 16  # of the part of a shift that is beyond what the network was fitted on
cdef float TEXT_WEIGHT = 2  # beside the cosine, for an item without events


cdef class Sum(Scorer):
    cdef Py_ssize_t _terms

    def __init__(self, *features):
        self.features, self._terms = features, len(features)

    cdef int score(
        self, Candidates table, const float* values, Py_ssize_t count, float* out
    ) except -1 nogil:
        cdef Py_ssize_t term
        memset(out, 0, count * sizeof(float))
        for term in range(self._terms):
            add_scaled(out, values + term * count, 1, count)
        return 0


cdef class Mlp:
    """Two hidden layers, beside a weighted sum of the inputs."""

    cdef Linear _first, _second
    cdef const float[::1] _lowest, _highest, _linear, _output

    def __cinit__(self, arrays):
        inputs, first, second = len(arrays["linear"]), len(arrays["first"]), len(arrays["second"])
        self._lowest = shaped(arrays["lowest"][:, 0], inputs).copy()
        self._highest = shaped(arrays["highest"][:, 0], inputs).copy()
        self._linear = shaped(arrays["linear"], inputs).copy()
        self._first = Linear(arrays["first"], arrays["first_bias"][:, 0], inputs, first)
        self._second = Linear(arrays["second"], arrays["second_bias"][:, 0], first, second)
        self._output = shaped(arrays["output"], second).copy()

    cdef int run(
        self, Arena arena, const float* values, Py_ssize_t count, float* out
    ) except -1 nogil:
        """[inputs, count] -> [count]."""
        cdef Py_ssize_t inputs = self._first.inputs, i
        cdef float* clipped = arena.floats(inputs * count)
        cdef float* hidden
        # Beyond the range that it was fitted on, such as years after the log, it would only guess.
        for i in range(inputs):
            clip(values + i * count, self._lowest[i], self._highest[i], count, clipped + i * count)
        memset(out, 0, count * sizeof(float))
        if self._second.outputs:
            hidden = self._first.apply(arena, clipped, count, 1, count)
            relu(hidden, count * self._first.step)
            hidden = self._second.apply(arena, hidden, count, self._first.step)
            relu(hidden, count * self._second.step)
            dots(&self._output[0], hidden, count, self._second.step, self._second.outputs, out)
        for i in range(inputs):
            add_scaled(out, clipped + i * count, self._linear[i], count)
        return 0

    def __call__(self, values):
        cdef Py_ssize_t count = values.shape[1]
        cdef const float[:, ::1] checked = shaped(values, self._first.inputs, count)
        cdef Arena arena = Arena()
        cdef float* out = arena.floats(count)
        if count:
            self.run(arena, &checked[0, 0], count, out)
        return float_array(out, count)


cdef enum:
    COSINE, TEXT, OWN, SHIFT, APPROVAL, NO_EVENTS, NO_START, TERMS

TERM_NAMES = (
    "cosine", "text_recent", "own", "trend_shift", "item_approval", "has_no_events", "has_no_start",
)


cdef class Reranker(Scorer):
    """A small network over the features, whose output is the log-odds of being chosen.

    Two terms stand outside it, since a log may hold too little to learn them from: an item's
    approval, and its shift beyond the range that the network knows.

    It has learned nothing about an item without events. Such an item is ranked against the
    others that are new to the user by content alone, and gets the score that goes with its rank.
    """

    cdef Mlp _network
    cdef Py_ssize_t[7] _columns
    cdef float _lowest_shift, _highest_shift, _cold_offset, _cold_room

    def __init__(self, bundle):
        hybrid = bundle.manifest.hybrid
        self.features = features = tuple(dict.fromkeys([*hybrid.features, *TERM_NAMES]))
        self._columns = [features.index(name) for name in TERM_NAMES]
        self._network = Mlp(bundle.arrays("reranker"))
        if self._network._first.inputs != len(set(hybrid.features)):
            raise bundle.damaged("its re-ranker doesn't fit its features")
        self._lowest_shift, self._highest_shift = hybrid.shift_range
        self._cold_offset = hybrid.cold_offset
        self._cold_room = max(MAX_COLD_SHARE * bundle.manifest.warm_count, LEADERS)

    cdef int score(
        self, Candidates table, const float* values, Py_ssize_t count, float* out
    ) except -1 nogil:
        cdef const float* terms[7]
        cdef Py_ssize_t new = 0, i
        cdef float shift, lowest = INFINITY
        for i in range(TERMS):
            terms[i] = values + self._columns[i] * count
        self._network.run(table.scratch, values, count, out)
        for i in range(count):
            shift = terms[SHIFT][i]
            shift -= min(max(shift, self._lowest_shift), self._highest_shift)
            out[i] += SHIFT_WEIGHT * shift + terms[APPROVAL][i]
            new += terms[NO_EVENTS][i] != 0
        if not new:
            return 0
        self._score_new(table, terms, count, out)
        for i in range(count):
            lowest = min(lowest, out[i])
        for i in range(count):
            out[i] = lowest - 1 if terms[NO_START][i] else out[i]
        return 0

    cdef int _score_new(
        self, Candidates table, const float** terms, Py_ssize_t count, float* out
    ) except -1 nogil:
        """So that cold items flood no list, each pays for the size of a large cold set, and for
        those ahead of it."""
        cdef TopK* new = top_k(table.scratch, count)
        cdef TopK* contents = top_k(table.scratch, count)
        cdef TopK* scores = top_k(table.scratch, count)
        cdef float offset = self._cold_offset - logf(max(table.eligible.cold / self._cold_room, 1))
        cdef float content
        cdef Py_ssize_t i, rank
        for i in range(count):
            content = terms[COSINE][i] + TEXT_WEIGHT * terms[TEXT][i]
            if terms[NO_EVENTS][i]:
                offer(new, content, i)
            elif not terms[OWN][i]:
                offer(contents, content, i)
                offer(scores, out[i], i)
        sort_best_first(new)
        sort_best_first(contents)
        sort_best_first(scores)
        for rank in range(new.size):
            i, content = new.best[rank].key, new.best[rank].score + offset - logf(rank + 1)
            out[i] = calibrated(content, contents, scores) + terms[APPROVAL][i]
        return 0


cdef float calibrated(float content, const TopK* contents, const TopK* scores) noexcept nogil:
    """Map a quantile of the contents to that of the scores. Past either end, it keeps its lead."""
    cdef Py_ssize_t size = min(contents.size, scores.size), below = 0
    if not size:
        return content
    while below < size and contents.best[below].score > content:
        below += 1
    if below == 0 or below == size:
        below = min(below, size - 1)
        return scores.best[below].score + content - contents.best[below].score
    cdef float low = contents.best[below].score, high = contents.best[below - 1].score
    cdef float rise = scores.best[below - 1].score - scores.best[below].score
    return scores.best[below].score + rise * (content - low) / (high - low)
