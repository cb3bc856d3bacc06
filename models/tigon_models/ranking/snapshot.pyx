"""The catalogue's and the counts' arrays, as compiled code reads them without the GIL."""

from libc.math cimport sqrtf
from libc.string cimport memcpy

import numpy as np


cdef class Vectors:
    """A `RowTable` of floats, or `CompactUnitRows`."""

    def __cinit__(self, table):
        bundled, added = table.bundled, table.added.values
        if bundled.ndim == 1:
            bundled, added = bundled[:, None], added[:, None]
        self._bundled, self.width = bundled, bundled.shape[1]
        self._is_compact = added.dtype == np.int8
        if added.shape[1] != self.width:
            raise ValueError("added rows and bundled rows differ in width")
        if self._is_compact:
            self._compact = added
        else:
            self._added = added

    cdef const float* row(self, Arena arena, int64_t row) except NULL nogil:
        cdef Py_ssize_t slot = row - self._bundled.shape[0], i
        cdef long squares = 0
        if not self.width:
            return arena.floats(0)
        if slot < 0:
            return &self._bundled[row, 0]
        if not self._is_compact:
            return &self._added[slot, 0]
        cdef const int8_t* compact = &self._compact[slot, 0]
        cdef float* out = arena.floats(self.width)
        for i in range(self.width):
            squares += compact[i] * compact[i]
        cdef float scale = 1 / sqrtf(max(squares, 1))
        for i in range(self.width):
            out[i] = compact[i] * scale
        return out

    cdef float* stack(self, Arena arena, const int64_t* rows, Py_ssize_t count) except NULL nogil:
        """Return a copy of some rows: [count, width]."""
        cdef float* out = arena.floats(count * self.width)
        cdef Py_ssize_t i
        for i in range(count):
            memcpy(out + i * self.width, self.row(arena, rows[i]), self.width * sizeof(float))
        return out


cdef class Snapshot:
    """It holds on to each array, so a writer that outgrows one frees nothing under a reader."""

    def __cinit__(self, catalogue, counts):
        self.unit_vectors, self.texts = Vectors(catalogue.unit_vectors), Vectors(catalogue.texts)
        self.norms = Vectors(catalogue.norms)
        self.item_of_row, self.row_of_item = catalogue.item_indexes.arrays()
        self.trends, self.session_trends = counts.trends, counts.session_trends
        self.pairs, self.recent_pairs = counts.pairs, counts.recent_pairs
        self.timeline, self.log_end = counts.timeline, counts.log_end
        items = counts.item_arrays()
        self.first_times, self.type_counts = items["first_times"], items["type_counts"]
        self.rejections = items["rejections"]
