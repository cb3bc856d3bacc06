"""The table that passes from stage to stage, with a row for each candidate."""

from libc.string cimport memcpy

from tigon_models.counts.trends cimport ALL_ITEMS, TrendReader
from tigon_models.kernels.containers cimport add, float_array, int_array, reserve
from tigon_models.kernels.linear cimport dot, prefetch
from tigon_models.search.eligible cimport allows

from typing import get_args

from tigon_models.arrays import NO_FLOATS, NO_MASK
from tigon_models.query import Source

LABELS = get_args(Source)
cdef uint8_t BOOSTED = LABELS.index("boosted")


cdef class FeatureTable:
    cdef readonly object columns, values

    def __init__(self, columns, values):
        self.columns, self.values = columns, values

    def __getitem__(self, name):
        return self.values[self.columns[name]]


cdef class Candidates:
    """Distinct eligible items for one request, in the order in which they were found."""

    def __cinit__(self, request, query, Snapshot model not None):
        self.request, self.query, self.model, self.direction = request, query, model, query
        self.arena, self.scratch = Arena(), Arena()
        history, constraints = request.history, request.constraints
        self.eligible, self.pool = constraints.eligible, constraints.pool
        self.predict = -1 if request.predict is None else request.predict
        self.moment, self.knows_now = history.moment, history.now is not None
        self.is_past = self.moment < model.log_end
        self.event_rows, self.timestamps = history.rows, history.timestamps
        self.visits, self.types, self.kinds = history.visits, history.types, history.kinds
        self.quantities = NO_FLOATS if history.quantities is None else history.quantities
        self.values = NO_FLOATS if history.values is None else history.values
        self.liked = NO_MASK if history.liked is None else history.liked
        self.recent_rows, self.recency = history.recent
        self.events = self.event_rows.shape[0]
        if (self.recency.shape[0], self.recency.shape[1]) != (RECENCIES, self.recent_rows.shape[0]):
            raise ValueError("each recent item needs its weights")

    def __len__(self):
        return self.found.size

    cdef int put(self, int64_t row) except -1 nogil:
        """Add a row if it is eligible, and return whether it is. An earlier one keeps its label."""
        cdef Py_ssize_t size = self.found.size
        cdef uint8_t* labels = self._labels
        if not allows(self.eligible, row):
            return False
        if size == self.found.capacity:
            reserve(&self.found, self.arena, size + 200)
            reserve(&self.by_item, self.arena, size + 200)
            self._labels = <uint8_t*>self.arena.take(self.found.capacity, 1)
            if size:
                memcpy(self._labels, labels, size)
        if add(&self.found, self.arena, row) == size:
            self._labels[size] = self.label
            self._cosines, self._trends = NULL, NULL
            self.feature_values, self.score_values = NULL, NULL
            if add(&self.by_item, self.arena, self.model.item_of_row[row]) != size:
                self.found.size = self.by_item.size = 0
                self.found.capacity = self.by_item.capacity = 0
                with gil:
                    raise ValueError("two eligible rows are one item")
        return True

    def add(self, const int64_t[:] rows not None, source):
        cdef Py_ssize_t i
        self.label = LABELS.index(source)
        for i in range(rows.shape[0]):
            self.put(rows[i])

    @property
    def rows(self):
        if self._rows is None or len(self._rows) != self.found.size:
            self._rows = int_array(self.found.keys, self.found.size)
        return self._rows

    @property
    def items(self):
        return int_array(self.by_item.keys, self.by_item.size)

    def source(self, Py_ssize_t position):
        if not 0 <= position < self.found.size:
            raise IndexError(position)
        return LABELS[self._labels[position]]

    @property
    def retrieved(self):
        cdef Py_ssize_t count = self.found.size
        while count and self._labels[count - 1] == BOOSTED:
            count -= 1
        return count

    @property
    def beam_log_probabilities(self):
        return float_array(self.log_probabilities, self.generated)

    @property
    def features(self):
        if self.feature_values == NULL:
            raise ValueError("the table has no features yet")
        if self._features is None:
            shape = len(self.columns), self.found.size
            values = float_array(self.feature_values, shape[0] * shape[1]).reshape(shape)
            self._features = FeatureTable(self.columns, values)
        return self._features

    cdef const float* cosines(self) except NULL nogil:
        """Of each candidate's vector with the query."""
        cdef Py_ssize_t i, size = self.found.size, width = self.model.unit_vectors.width
        cdef const float** vectors
        cdef float* cosines
        if self._cosines == NULL:
            if self.direction.shape[0] != width:
                with gil:
                    raise ValueError("the query and the items differ in width")
            vectors = <const float**>self.scratch.take(size, sizeof(void*))
            cosines = self.arena.floats(size)
            for i in range(size):
                vectors[i] = self.model.unit_vectors.row(self.scratch, self.found.keys[i])
                prefetch(vectors[i], width)
            for i in range(size):
                cosines[i] = dot(&self.direction[0], vectors[i], width)
            self._cosines = cosines
        return self._cosines

    cdef const Trend* trends(self) except NULL nogil:
        """Each candidate's as of the request's moment, and then the whole shop's."""
        if self._trends == NULL and self.is_past:
            self._trends = read_trends(self, self.model.timeline, self.moment)
        elif self._trends == NULL:
            self._trends = read_trends(self, self.model.trends, self.model.trends.times[0])
        return self._trends


cdef Trend* read_trends(Candidates table, TrendReader reader, int64_t moment) except NULL nogil:
    cdef Py_ssize_t i, size = table.found.size
    cdef Trend* trends = <Trend*>table.arena.take(size + 1, sizeof(Trend))
    for i in range(size + 1):
        trends[i].age = reader.read_one(
            table.by_item.keys[i] if i < size else ALL_ITEMS, moment, trends[i].counts
        )
    return trends
