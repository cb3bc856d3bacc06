from libc.stdint cimport uint8_t

from tigon_models.ranking.candidates cimport Candidates


cdef class CandidateSource:
    cdef readonly object model
    cdef uint8_t label_number

    cpdef bint applies(self, Candidates table) except -1
    cdef int add_to(self, Candidates table) except -1 nogil


cdef class Feature:
    cdef readonly object model

    cdef int fill(self, Candidates table, float** out) except -1 nogil


cdef class Scorer:
    cdef public object features

    cdef int score(
        self, Candidates table, const float* values, Py_ssize_t count, float* out
    ) except -1 nogil


cdef inline void repeat(float* column, Candidates table, float value) noexcept nogil:
    """Give every candidate the same value."""
    cdef Py_ssize_t i
    for i in range(table.found.size):
        column[i] = value
