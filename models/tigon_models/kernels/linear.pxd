from libc.stdint cimport int8_t, uint8_t

from tigon_models.kernels.containers cimport Arena


# These are simd.h's, which describes them.
cdef void dots(
    const float* vector, const float* matrix, ptrdiff_t rows, ptrdiff_t step, ptrdiff_t width,
    float* out,
) noexcept nogil
cdef void mix(
    const float* weights, const float* matrix, ptrdiff_t rows, ptrdiff_t step, ptrdiff_t width,
    float* out,
) noexcept nogil
cdef void add_scaled(float* sums, const float* values, float scale, ptrdiff_t count) noexcept nogil
cdef void clip(
    const float* values, float low, float high, ptrdiff_t count, float* out
) noexcept nogil
cdef void scan(
    const int8_t* query, const uint8_t* codes, ptrdiff_t blocks, ptrdiff_t groups, float* out
) noexcept nogil

cdef void log_softmax(float* values, Py_ssize_t count) noexcept nogil
cdef void relu(float* values, Py_ssize_t count) noexcept nogil


cdef inline float dot(const float* left, const float* right, Py_ssize_t width) noexcept nogil:
    cdef float product = 0
    dots(left, right, 1, 0, width, &product)
    return product


cdef extern from * nogil:
    void __builtin_prefetch(const void*)


cdef inline void prefetch(const float* values, Py_ssize_t count) noexcept nogil:
    """Start to fetch a vector from memory, ahead of its use."""
    cdef Py_ssize_t i
    for i in range(0, count, 16):
        __builtin_prefetch(values + i)


cdef class Linear:
    cdef Py_ssize_t inputs, outputs
    cdef Py_ssize_t step  # between the rows of a result, which are padded
    cdef const float[:, :, ::1] _panels

    cdef float* apply(
        self, Arena arena, const float* values, Py_ssize_t rows, Py_ssize_t row_step,
        Py_ssize_t step=*,
    ) except NULL nogil


cdef class LayerNorm:
    cdef const float[::1] _scale, _shift

    cdef float* apply(self, Arena arena, const float* values, Py_ssize_t rows) except NULL nogil
