from libc.stdint cimport int64_t, uint8_t

from tigon_models.kernels.containers cimport Arena, TopK
from tigon_models.search.eligible cimport Eligible


cdef class VectorIndex:
    cdef readonly Py_ssize_t first_row
    cdef public object approximate, unindexed
    cdef object _array
    cdef const float[:, ::1] _vectors
    cdef const uint8_t[:, :, ::1] _codes  # [blocks, groups, rows and depth], as simd.h scans them
    cdef float _code_step  # zero if there are no codes

    cdef TopK* search(
        self, Arena arena, const float[::1] query, Py_ssize_t count, Eligible eligible
    ) except NULL nogil
    cdef int _compare(
        self, TopK* top, const float* query, const int64_t* rows, Py_ssize_t count,
        Eligible eligible,
    ) except -1 nogil
    cdef bint _shortlisted(
        self, TopK* top, const float[::1] query, Eligible eligible
    ) except -1 with gil
    cdef int _scan(
        self, Arena arena, TopK* top, const float* query, Eligible eligible
    ) except -1 nogil
