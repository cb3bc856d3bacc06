from libc.stdint cimport int64_t


cdef enum:
    SPANS = 7  # as many as HALF_LIVES
    ALL_TIME = SPANS - 1
    ALL_ITEMS = -1


cdef class TrendReader:
    cdef int64_t read_one(self, int64_t item, int64_t moment, float* out) except? -1 nogil


cdef class Trends(TrendReader):
    cdef object _counts, _times
    cdef float[:, ::1] counts
    cdef int64_t[::1] times
    cdef Py_ssize_t leader_count
    cdef int64_t[:, ::1] leading  # [SPANS, leader_count of LEADERS], highest first
    cdef double[:, ::1] _leading_levels

    cdef double _level(self, int64_t item, int span) except? -1
    cdef int _promote(self, int64_t item) except -1


cdef class Timeline(TrendReader):
    cdef const int64_t[::1] _keys
    cdef const float[:, ::1] _counts
