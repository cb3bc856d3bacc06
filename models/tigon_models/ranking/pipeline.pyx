"""Takes a batch through candidates, features and scores, and releases the GIL once for it.

A part written in Python takes the GIL back for its own turn.
"""

from cpython.ref cimport PyObject
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

from tigon_models.kernels.containers cimport Arena, Mark, float_array

import numpy as np

from tigon_models.kernels.linear import shaped
from tigon_models.ranking.candidates import LABELS, FeatureTable

cdef Mark EMPTY = Mark(NULL, NULL)


cdef class CandidateSource:
    def __init__(self, model):
        self.model, self.label_number = model, LABELS.index(self.label)

    def prepare(self, tables, encoding):
        pass

    cpdef bint applies(self, Candidates table) except -1:
        return True

    cdef int add_to(self, Candidates table) except -1 nogil:
        with gil:
            table.add(self.find(table), self.label)
        return 0


cdef class Feature:
    def __init__(self, model):
        self.model = model

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        """Write a column for each name, with a value for each candidate. They start at zero."""
        with gil:
            return fill_in_python(self, table, out)


cdef int fill_in_python(Feature feature, Candidates table, float** out) except -1:
    cdef Py_ssize_t size = table.found.size, column
    values = np.empty((len(feature.names), size), dtype=np.float32)
    for row, computed in zip(values, feature(table), strict=True):
        row[:] = computed
    cdef const float[:, ::1] columns = values
    for column in range(columns.shape[0] if size else 0):
        memcpy(out[column], &columns[column, 0], size * sizeof(float))
    return 0


cdef class Scorer:
    cdef int score(
        self, Candidates table, const float* values, Py_ssize_t count, float* out
    ) except -1 nogil:
        """Score the first `count` candidates by their values: [features, count]."""
        with gil:
            return score_in_python(self, table, values, count, out)

    def rescore(self, Candidates table not None, values):
        cdef Py_ssize_t count = min(values.shape[1], table.found.size)
        cdef const float[:, ::1] checked = shaped(values, len(self.features), count)
        cdef Arena arena = Arena()
        cdef float* out = arena.floats(count)
        if count:
            self.score(table, &checked[0, 0], count, out)
        return float_array(out, count)


cdef int score_in_python(
    Scorer scorer, Candidates table, const float* values, Py_ssize_t count, float* out
) except -1:
    columns = {name: column for column, name in enumerate(scorer.features)}
    array = float_array(values, len(scorer.features) * count).reshape(-1, count)
    cdef const float[::1] scores = shaped(scorer(table, FeatureTable(columns, array)), count)
    memcpy(out, &scores[0], count * sizeof(float))
    return 0


cdef PyObject** pointers(Arena arena, tuple parts, type kind) except NULL:
    """Return a tuple's members as code without the GIL can index them."""
    cdef PyObject** out = <PyObject**>arena.take(len(parts), sizeof(void*))
    for position, part in enumerate(parts):
        if not isinstance(part, kind):
            raise TypeError(f"{part!r} is no {kind.__name__}")
        out[position] = <PyObject*>part
    return out


cdef class FeatureSet:
    cdef Arena _arena
    cdef tuple _features
    cdef PyObject** _pointers
    cdef dict _columns
    cdef Py_ssize_t _width
    cdef const int64_t[::1] _firsts  # where each feature's names start, among all of theirs
    cdef const int64_t[::1] _targets  # the column of each of those; `_width` if it isn't wanted

    def __init__(self, features, names):
        self._arena, self._features, self._width = Arena(), tuple(features), len(names)
        self._pointers = pointers(self._arena, self._features, Feature)
        self._columns = {name: column for column, name in enumerate(names)}
        if len(self._columns) < self._width:
            raise ValueError("a feature is named twice")
        self._firsts = np.cumsum([0] + [len(each.names) for each in self._features])
        wanted = [self._columns.get(name, len(names)) for each in features for name in each.names]
        self._targets = np.array(wanted, dtype=np.int64)

    cdef float* compute(self, Candidates table) except NULL nogil:
        cdef Py_ssize_t size = table.found.size, i
        cdef float* values = table.arena.zeros(self._width * size)
        cdef float** out = <float**>table.arena.take(self._targets.shape[0], sizeof(void*))
        for i in range(self._firsts.shape[0] - 1 if size else 0):
            self._point(table, values, out, self._firsts[i], self._firsts[i + 1])
            (<Feature>self._pointers[i]).fill(table, out)
            table.scratch.release(EMPTY)
        return values

    cdef int _point(
        self, Candidates table, float* values, float** out, Py_ssize_t first, Py_ssize_t end
    ) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(first, end):
            if self._targets[i] < self._width:
                out[i - first] = values + self._targets[i] * table.found.size
            else:
                out[i - first] = table.scratch.zeros(table.found.size)
        return 0

    def __call__(self, Candidates table not None):
        shape = self._width, table.found.size
        values = float_array(self.compute(table), shape[0] * shape[1])
        return FeatureTable(self._columns, values.reshape(shape))


cdef inline double seconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return now.tv_sec + 1e-9 * now.tv_nsec


cdef class Pipeline:
    cdef readonly tuple sources
    cdef readonly FeatureSet features
    cdef readonly Scorer scorer

    def __init__(self, sources, FeatureSet features not None, Scorer scorer not None):
        self.sources, self.features, self.scorer = tuple(sources), features, scorer
        if features._width != len(scorer.features):
            raise ValueError("the scorer needs other features")

    def run(self, tables, encoding, watch, bint scores=True):
        tables = tuple(tables)
        cdef Arena arena = Arena()
        cdef Py_ssize_t count = len(tables), steps = len(self.sources), i, step
        cdef PyObject** batch = pointers(arena, tables, Candidates)
        cdef PyObject** sources = pointers(arena, self.sources, CandidateSource)
        cdef uint8_t* applies = <uint8_t*>arena.take(count * steps, 1)
        cdef double searching = 0
        cdef Candidates table
        for step in range(steps):
            self.sources[step].prepare(tables, encoding)
            for i in range(count):
                applies[i * steps + step] = (<CandidateSource>sources[step]).applies(tables[i])
        watch.lap("generate")
        with nogil:
            for i in range(count):
                searching -= seconds()
                for step in range(steps):
                    if applies[i * steps + step]:
                        retrieve(<CandidateSource>sources[step], <Candidates>batch[i])
                searching += seconds()
                if scores:
                    self._score(<Candidates>batch[i])
        for table in tables if scores else ():
            table.columns, table._features = self.features._columns, None
            table.scores = float_array(table.score_values, table.found.size)
        watch.move("search", searching)

    cdef int _score(self, Candidates table) except -1 nogil:
        table.feature_values = self.features.compute(table)
        table.score_values = table.arena.floats(table.found.size)
        if table.found.size:
            self.scorer.score(table, table.feature_values, table.found.size, table.score_values)
        table.scratch.release(EMPTY)
        return 0


cdef int retrieve(CandidateSource source, Candidates table) except -1 nogil:
    table.label = source.label_number
    source.add_to(table)
    table.scratch.release(EMPTY)
    return 0
