from libc.stdint cimport int64_t, uint8_t

from tigon_models.kernels.containers cimport Arena, OrderedSet, position_of


cdef class Eligible:
    cdef object _mask
    cdef const uint8_t[::1] _view
    cdef const uint8_t* passes
    cdef Py_ssize_t end  # no row from here on is eligible
    cdef Py_ssize_t warm_count
    cdef readonly Py_ssize_t warm, cold
    cdef Arena _arena
    cdef OrderedSet excluded, listed
    cdef readonly bint is_listed


cdef inline bint allows(Eligible eligible, int64_t row) noexcept nogil:
    return (
        0 <= row < eligible.end
        and eligible.passes[row]
        and position_of(&eligible.excluded, row) < 0
        and (not eligible.is_listed or position_of(&eligible.listed, row) >= 0)
    )
