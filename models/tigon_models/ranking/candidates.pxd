from libc.stdint cimport int8_t, int64_t, uint8_t

from tigon_models.kernels.containers cimport Arena, OrderedSet
from tigon_models.ranking.snapshot cimport Snapshot
from tigon_models.search.eligible cimport Eligible


cdef enum:
    LAST, RECENT, OLDER, RECENCIES  # the rows of `recency`
    TYPES = 4  # as COUNTED_TYPES


cdef struct Trend:
    float[7] counts
    int64_t age  # of the last event


cdef class Candidates:
    cdef readonly object request, query
    cdef public object beam, scores
    cdef object _rows, _features
    cdef Snapshot model
    cdef Arena arena  # lasts as long as the table
    cdef Arena scratch  # is released after each source and each feature

    # The request, and its history
    cdef Eligible eligible
    cdef Py_ssize_t pool, predict, events
    cdef int64_t moment
    cdef bint knows_now, is_past
    cdef const float[::1] direction, quantities, values
    cdef const int64_t[::1] event_rows, timestamps, visits, types, recent_rows
    cdef const int8_t[::1] kinds
    cdef const uint8_t[::1] liked  # empty if all are
    cdef const float[:, ::1] recency

    # The candidates
    cdef OrderedSet found  # their rows
    cdef OrderedSet by_item  # their item indexes
    cdef uint8_t* _labels
    cdef uint8_t label  # of the source that is running
    cdef const int64_t[::1] beam_rows
    cdef const float[::1] beam_scores
    cdef readonly Py_ssize_t generated  # so many of the first are the beam's
    cdef float* log_probabilities  # of those
    cdef float beam_floor  # of the beam's last item
    cdef float* _cosines
    cdef Trend* _trends
    cdef object columns
    cdef float* feature_values
    cdef float* score_values

    cdef int put(self, int64_t row) except -1 nogil
    cdef const float* cosines(self) except NULL nogil
    cdef const Trend* trends(self) except NULL nogil
