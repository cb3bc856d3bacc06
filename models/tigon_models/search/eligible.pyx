"""The rows that one request may list."""

from tigon_models.kernels.containers cimport add, int_array, reserve

import numpy as np


cdef class Eligible:
    """A mask that requests share, and the few rows in which this request differs from it.

    So making one costs nothing in the catalogue's size. Only `mask`, `keep` and `rows` do.
    """

    def __cinit__(self, mask, Py_ssize_t warm_count=0, counts=None):
        self._arena, self.warm_count, self.end = Arena(), warm_count, len(mask)
        self._share(mask)
        self.warm, self.cold = counts or count_rows(mask, warm_count)

    def _share(self, mask):
        self._mask, self._view = mask, mask
        self.end = min(self.end, self._view.shape[0])
        self.passes = &self._view[0] if self.end else NULL

    def __len__(self):
        return len(self._mask)

    def __contains__(self, int64_t row):
        return allows(self, row)

    def __getitem__(self, const int64_t[:] rows not None):
        allowed = np.empty(rows.shape[0], dtype=np.bool_)
        cdef uint8_t[::1] out = allowed
        cdef Py_ssize_t i
        for i in range(rows.shape[0]):
            out[i] = allows(self, rows[i])
        return allowed

    def exclude(self, const int64_t[:] rows not None):
        cdef Py_ssize_t i
        reserve(&self.excluded, self._arena, self.excluded.size + rows.shape[0])
        for i in range(rows.shape[0]):
            if allows(self, rows[i]):
                add(&self.excluded, self._arena, rows[i])
                self.warm -= rows[i] < self.warm_count
                self.cold -= rows[i] >= self.warm_count

    def exclude_cold(self):
        self.end, self.cold = min(self.end, max(self.warm_count, 0)), 0

    def keep_only(self, rows):
        cdef const int64_t[::1] kept = np.unique(rows[self[rows]])
        cdef Py_ssize_t i
        self.listed, self.is_listed, self.warm = OrderedSet(NULL, 0, 0, NULL), True, 0
        for i in range(kept.shape[0]):
            add(&self.listed, self._arena, kept[i])
            self.warm += kept[i] < self.warm_count
        self.cold = kept.shape[0] - self.warm

    def keep(self, mask):
        self._share(self.mask() & mask)
        self.warm, self.cold = count_rows(self._mask, self.warm_count)

    def mask(self):
        if self.is_listed:
            mask = np.zeros_like(self._mask)
            mask[self.rows()] = True
            return mask
        mask = self._mask.copy()
        mask[self.end :] = mask[int_array(self.excluded.keys, self.excluded.size)] = False
        return mask

    def rows(self):
        if not self.is_listed:
            return np.flatnonzero(self.mask())
        rows = int_array(self.listed.keys, self.listed.size)
        return rows[self[rows]]

    def newest(self, Py_ssize_t count):
        cdef int64_t row
        rows, count = [], min(count, self.cold)
        for row in range(self.end - 1, self.warm_count - 1, -1):
            if len(rows) >= count:
                break
            if allows(self, row):
                rows.append(row)
        return np.array(rows, dtype=np.int64)


def count_rows(mask, warm_count):
    return np.count_nonzero(mask[:warm_count]), np.count_nonzero(mask[warm_count:])
