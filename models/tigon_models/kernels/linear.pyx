"""Layers of a neural network, over the loops of simd.h."""

from libc.math cimport INFINITY, expf, logf

import numpy as np


cdef extern from "simd.h" nogil:
    enum: PANEL
    bint HAS_AVX2, uses_avx2
    void multiply(
        const float*, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t, const float*, ptrdiff_t, float*
    )
    void dots(const float*, const float*, ptrdiff_t, ptrdiff_t, ptrdiff_t, float*)
    void mix(const float*, const float*, ptrdiff_t, ptrdiff_t, ptrdiff_t, float*)
    void add_scaled(float*, const float*, float, ptrdiff_t)
    void clip(const float*, float, float, ptrdiff_t, float*)
    void layer_norm(const float*, const float*, const float*, ptrdiff_t, float*)
    void scan(const int8_t*, const uint8_t*, ptrdiff_t, ptrdiff_t, float*)


def allow_avx2(bint allowed):
    """Tests turn it off, to run the loops that other processors get."""
    global uses_avx2
    uses_avx2 = allowed and HAS_AVX2


allow_avx2(True)


def shaped(values, *shape):
    """Return an array as floats in C order. Loops over pointers rely on its shape."""
    if values.shape != shape:
        raise ValueError(f"an array has the shape {values.shape}, and needs {shape}")
    return np.ascontiguousarray(values, dtype=np.float32)


cdef void log_softmax(float* values, Py_ssize_t count) noexcept nogil:
    cdef float highest = -INFINITY, total = 0
    cdef Py_ssize_t i
    for i in range(count):
        highest = max(highest, values[i])
    for i in range(count):
        total += expf(values[i] - highest)
    total = highest + logf(total)
    for i in range(count):
        values[i] -= total


cdef void relu(float* values, Py_ssize_t count) noexcept nogil:
    clip(values, 0, INFINITY, count, values)


cdef class Linear:
    def __cinit__(self, weights, bias, Py_ssize_t inputs, Py_ssize_t outputs):
        """The weights are [outputs, inputs], and the bias may be None."""
        self.inputs, self.outputs = inputs, outputs
        self.step = max(outputs + PANEL - 1, PANEL) // PANEL * PANEL
        padded = np.zeros((self.step, inputs + 1), dtype=np.float32)
        padded[:outputs, 1:] = shaped(weights, outputs, inputs)
        if bias is not None:
            padded[:outputs, 0] = shaped(bias, outputs)
        # A load that straddles two cache lines takes twice as long.
        room = np.empty(padded.size + PANEL, dtype=np.float32)
        first = -room.ctypes.data % (4 * PANEL) // 4
        panels = room[first : first + padded.size].reshape(-1, inputs + 1, PANEL)
        panels[:] = padded.reshape(-1, PANEL, inputs + 1).transpose(0, 2, 1)
        self._panels = panels

    cdef float* apply(
        self, Arena arena, const float* values, Py_ssize_t rows, Py_ssize_t row_step,
        Py_ssize_t step=1,
    ) except NULL nogil:
        """[rows, inputs], with those steps between its values -> [rows, self.step]."""
        cdef float* out = arena.floats(rows * self.step)
        cdef const float* panels = &self._panels[0, 0, 0]
        multiply(values, rows, row_step, step, self.inputs, panels, self._panels.shape[0], out)
        return out


cdef class LayerNorm:
    def __cinit__(self, scale, shift, Py_ssize_t width):
        self._scale, self._shift = shaped(scale, width), shaped(shift, width)

    cdef float* apply(self, Arena arena, const float* values, Py_ssize_t rows) except NULL nogil:
        """[rows, width] -> [rows, width]."""
        cdef Py_ssize_t row, width = self._scale.shape[0]
        cdef float* out = arena.floats(rows * width)
        for row in range(rows):
            layer_norm(
                values + row * width, &self._scale[0], &self._shift[0], width, out + row * width
            )
        return out
