from libc.stdint cimport int8_t, int64_t

from tigon_models.counts.pairs cimport Pairs
from tigon_models.counts.trends cimport Timeline, Trends
from tigon_models.kernels.containers cimport Arena


cdef class Vectors:
    cdef Py_ssize_t width
    cdef const float[:, ::1] _bundled, _added
    cdef const int8_t[:, ::1] _compact
    cdef bint _is_compact

    cdef const float* row(self, Arena arena, int64_t row) except NULL nogil
    cdef float* stack(self, Arena arena, const int64_t* rows, Py_ssize_t count) except NULL nogil


cdef class Snapshot:
    cdef Vectors unit_vectors, texts, norms
    cdef const int64_t[::1] item_of_row, row_of_item
    cdef Trends trends, session_trends
    cdef Timeline timeline
    cdef Pairs pairs, recent_pairs
    cdef int64_t log_end
    cdef const int64_t[::1] first_times
    cdef const float[:, ::1] type_counts, rejections
