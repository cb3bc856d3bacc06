"""Dense search over one run of rows: exact while they are few, approximate beyond."""

from libc.math cimport fabsf, lrintf
from libc.stdint cimport int8_t

from tigon_models.kernels.containers cimport int_array, offer, sort_best_first, top_k
from tigon_models.kernels.linear cimport dot, dots, prefetch, scan
from tigon_models.search.eligible cimport allows

import numpy as np

GATHER_LIMIT = 4096  # a filter that leaves no more rows than this is searched exactly
EFFORTS = (1, 4, 16)


cdef enum:
    SCAN_ROWS = 8
    SCAN_DEPTH = 4

# Rounding errors are even within a step. Two items' errors differ by less than this many steps,
# which is six standard deviations.
cdef float SLACK_STEPS = 6 * (2.0 / 12) ** 0.5


cdef class VectorIndex:
    def __init__(self, first_row, vectors, approximate=None):
        self.first_row, self.vectors, self.approximate = first_row, vectors, approximate
        self.unindexed = np.empty(0, dtype=np.int64)

    @property
    def vectors(self):
        return self._array

    @vectors.setter
    def vectors(self, vectors):
        self._array, self._vectors, self._code_step = vectors, vectors, 0

    def quantise(self):
        count, width = self._array.shape
        step = max(self._array.max(initial=1e-12), -self._array.min(initial=0)) / 127
        shape = (count + SCAN_ROWS - 1) // SCAN_ROWS, (width + SCAN_DEPTH - 1) // SCAN_DEPTH
        codes = np.zeros((shape[0] * SCAN_ROWS, shape[1] * SCAN_DEPTH), dtype=np.uint8)
        for start in range(0, count, 256):  # large temporaries would stay resident
            block = self._array[start : start + 256]
            codes[start : start + len(block), :width] = np.round(block / step) + 128
        codes = codes.reshape(shape[0], SCAN_ROWS, shape[1], SCAN_DEPTH).transpose(0, 2, 1, 3)
        self._codes = np.ascontiguousarray(codes).reshape(*shape, SCAN_ROWS * SCAN_DEPTH)
        self._code_step = step

    def nearest(self, query, Py_ssize_t count, Eligible eligible not None):
        cdef Arena arena = Arena()
        cdef TopK* top = self.search(arena, np.ascontiguousarray(query), count, eligible)
        cdef int64_t* rows = arena.ints(top.size)
        cdef Py_ssize_t i
        for i in range(top.size):
            rows[i] = top.best[i].key
        return int_array(rows, top.size)

    cdef TopK* search(
        self, Arena arena, const float[::1] query, Py_ssize_t count, Eligible eligible
    ) except NULL nogil:
        cdef TopK* top = top_k(arena, min(count, self._vectors.shape[0]))
        if not top.k:
            return top
        if query.shape[0] != self._vectors.shape[1]:
            with gil:
                raise ValueError("the query and the items differ in width")
        if eligible.is_listed:
            self._compare(top, &query[0], eligible.listed.keys, eligible.listed.size, eligible)
        elif self.approximate is None or not self._shortlisted(top, query, eligible):
            self._scan(arena, top, &query[0], eligible)
        sort_best_first(top)
        return top

    cdef int _compare(
        self, TopK* top, const float* query, const int64_t* rows, Py_ssize_t count,
        Eligible eligible,
    ) except -1 nogil:
        """Offer those of some distinct rows that are this index's, and eligible."""
        cdef Py_ssize_t i, at, width = self._vectors.shape[1]
        for i in range(count):
            at = rows[i] - self.first_row
            if 0 <= at < self._vectors.shape[0] and allows(eligible, rows[i]):
                offer(top, dot(query, &self._vectors[at, 0], width), rows[i])
        return 0

    cdef bint _shortlisted(
        self, TopK* top, const float[::1] query, Eligible eligible
    ) except -1 with gil:
        """Search by the approximate index, unless a filter defeats it."""
        for effort in EFFORTS:
            found = self.approximate.shortlist(np.asarray(query), top.k, effort=effort)
            found = found + self.first_row
            # The margin leaves the exact scores room to correct the codes' order.
            if np.count_nonzero(eligible[found]) >= top.k + 16:
                found = np.union1d(found, self.unindexed + self.first_row)
                break
            if (eligible.cold if self.first_row else eligible.warm) <= GATHER_LIMIT:
                found = eligible.rows()
                break
        else:
            return False
        cdef const int64_t[::1] rows = found
        if rows.shape[0]:
            self._compare(top, &query[0], &rows[0], rows.shape[0], eligible)
        return True

    cdef int _scan(
        self, Arena arena, TopK* top, const float* query, Eligible eligible
    ) except -1 nogil:
        """Score every row, roughly if there are codes, and compare the contenders exactly."""
        cdef Py_ssize_t size = self._vectors.shape[0], width = self._vectors.shape[1], i, count = 0
        cdef float* scores = arena.floats(size + SCAN_ROWS)
        cdef float largest = 1e-12, slack = 0, floor
        cdef int8_t* rounded
        if self._code_step:
            rounded = <int8_t*>arena.zeros(self._codes.shape[1])
            for i in range(width):
                largest = max(largest, fabsf(query[i]))
            for i in range(width):
                rounded[i] = lrintf(query[i] * 63 / largest)
            scan(rounded, &self._codes[0, 0, 0], self._codes.shape[0], self._codes.shape[1], scores)
            slack = SLACK_STEPS * (63 / largest + 1 / self._code_step)
        else:
            dots(query, &self._vectors[0, 0], size, width, width, scores)

        cdef TopK* rough = top_k(arena, top.k) if self._code_step else top
        cdef int64_t* rows = arena.ints(size)
        floor = rough.floor
        for i in range(size):
            if scores[i] >= floor and allows(eligible, self.first_row + i):
                offer(rough, scores[i], self.first_row + i)
                rows[count], count, floor = i, count + 1, rough.floor - slack
        size, count = count if self._code_step else 0, 0
        for i in range(size):
            if scores[rows[i]] >= floor:
                prefetch(&self._vectors[rows[i], 0], width)
                rows[count], count = self.first_row + rows[i], count + 1
        return self._compare(top, query, rows, count, eligible)
