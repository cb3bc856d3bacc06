from libc.stdint cimport int32_t, int64_t, uint16_t

from tigon_models.kernels.containers cimport Arena


cdef enum:
    AFTER, BEFORE, NEXT, KINDS  # a neighbour came after, before, or straight after


cdef struct Pair:
    int64_t item
    float[3] weights


cdef struct NewPair:
    int64_t timestamp
    int32_t item
    uint16_t person
    unsigned char distance, kind


cdef class Pairs:
    cdef readonly double half_life
    cdef object _tables, _slots
    cdef Py_ssize_t width
    cdef const int32_t[::1] slots
    cdef const int32_t[:, ::1] neighbours
    cdef const float[:, :, ::1] weights
    cdef const int64_t[::1] times
    cdef const uint16_t[:, ::1] people

    cdef Py_ssize_t read_one(
        self, int64_t item, int64_t moment, Py_ssize_t depth, Pair* out
    ) except -1 nogil
    cdef float _decay(self, int64_t seconds) noexcept nogil
    cdef int _rewrite(self, Arena arena, int64_t slot, NewPair* new, Py_ssize_t count) except -1
