"""Memory, sets and top-k for code that runs without the GIL."""

from cpython.buffer cimport PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

import numpy as np


cdef enum:
    LINE = 64  # bytes of a cache line
    SMALLEST_BLOCK = 16_000
    LARGEST_SET = 1 << 28

cdef object empty = np.empty, INT64 = np.dtype(np.int64), FLOAT32 = np.dtype(np.float32)


cdef int out_of_memory() except -1 with gil:
    raise MemoryError


cdef class Arena:
    """Hands out memory, which lasts until the arena ends or is released to an earlier mark."""

    def __dealloc__(self):
        self.release(Mark(NULL, NULL))

    cdef void* take(self, Py_ssize_t count, Py_ssize_t size) except NULL nogil:
        cdef Block* block = self._block
        if not 0 <= count < (1LL << 40) // size:
            out_of_memory()
        size = (count * size + LINE - 1) // LINE * LINE
        if block == NULL or block.end - block.free < size:
            count = max(size, SMALLEST_BLOCK)
            block = <Block*>malloc(count + 2 * LINE)
            if block == NULL:
                out_of_memory()
            block.earlier, self._block = self._block, block
            block.free = <char*>((<size_t>(block + 1) + LINE - 1) // LINE * LINE)
            block.end = block.free + count
        block.free += size
        return block.free - size

    cdef float* floats(self, Py_ssize_t count) except NULL nogil:
        return <float*>self.take(count, sizeof(float))

    cdef float* zeros(self, Py_ssize_t count) except NULL nogil:
        return <float*>memset(self.floats(count), 0, count * sizeof(float))

    cdef int64_t* ints(self, Py_ssize_t count) except NULL nogil:
        return <int64_t*>self.take(count, sizeof(int64_t))

    cdef Mark mark(self) noexcept nogil:
        cdef Mark mark
        mark.block, mark.free = self._block, NULL
        if mark.block:
            mark.free = mark.block.free
        return mark

    cdef void release(self, Mark mark) noexcept nogil:
        cdef Block* block
        while self._block != mark.block:
            block = self._block
            self._block = block.earlier
            free(block)
        if mark.block:
            mark.block.free = mark.free


cdef int reserve(OrderedSet* keys, Arena arena, Py_ssize_t capacity) except -1 nogil:
    cdef OrderedSet larger = keys[0]
    cdef Py_ssize_t position
    if capacity <= keys.capacity:
        return 0
    if capacity > LARGEST_SET:
        out_of_memory()
    larger.capacity = 32
    while larger.capacity < capacity:
        larger.capacity *= 2
    larger.keys = arena.ints(larger.capacity)
    larger.slots = <int32_t*>arena.zeros(4 * larger.capacity)
    for position in range(keys.size):
        larger.keys[position] = keys.keys[position]
        slot_of(&larger, keys.keys[position])[0] = position + 1
    keys[0] = larger
    return 0


cdef TopK* top_k(Arena arena, Py_ssize_t k) except NULL nogil:
    cdef TopK* top = <TopK*>arena.take(1, sizeof(TopK))
    top.best = <Scored*>arena.take(k, sizeof(Scored))
    top.size, top.k, top.floor = 0, k, -INFINITY
    return top


cdef inline bint is_worse(Scored one, Scored other) noexcept nogil:
    return (one.score < other.score) | ((one.score == other.score) & (one.key > other.key))


cdef void replace_root(Scored* heap, Py_ssize_t size, Scored entry) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and is_worse(heap[child + 1], heap[child])
        if not is_worse(heap[child], entry):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = entry


cdef void push(TopK* top, float score, int64_t key) noexcept nogil:
    cdef Scored entry = Scored(score, key)
    cdef Py_ssize_t at = top.size
    if top.size < top.k:
        while at and is_worse(entry, top.best[(at - 1) >> 1]):
            top.best[at] = top.best[(at - 1) >> 1]
            at = (at - 1) >> 1
        top.best[at] = entry
        top.size += 1
    elif top.k and is_worse(top.best[0], entry):
        replace_root(top.best, top.size, entry)
    if top.k and top.size == top.k:
        top.floor = top.best[0].score


cdef void sort_best_first(TopK* top) noexcept nogil:
    cdef Py_ssize_t last
    cdef Scored worst
    for last in range(top.size - 1, 0, -1):
        worst = top.best[0]
        replace_root(top.best, last, top.best[last])
        top.best[last] = worst


def best_first(const float[:] scores not None, Py_ssize_t count):
    """Return the positions of the `count` highest scores, highest first; ties keep their order."""
    cdef Arena arena = Arena()
    cdef TopK* top = top_k(arena, min(count, scores.shape[0]))
    cdef int64_t* positions = arena.ints(top.k)
    cdef Py_ssize_t i
    for i in range(scores.shape[0]):
        offer(top, scores[i] if scores[i] == scores[i] else -INFINITY, i)
    sort_best_first(top)
    for i in range(top.size):
        positions[i] = top.best[i].key
    return int_array(positions, top.size)


def look_up(keys, dict first not None, dict second not None):
    """Return each key's number in the first dictionary that has it, or else -1."""
    keys = tuple(keys)
    cdef Arena arena = Arena()
    cdef int64_t* numbers = arena.ints(len(keys))
    cdef Py_ssize_t i
    for i, key in enumerate(<tuple>keys):
        number = first.get(key) if first else None
        numbers[i] = second.get(key, -1) if number is None else number
    return int_array(numbers, len(keys))


def positions_in(const int64_t[:] keys not None, const int64_t[:] among not None):
    """Return where each key first is among some others, or else -1."""
    cdef Arena arena = Arena()
    cdef OrderedSet distinct = OrderedSet(NULL, 0, 0, NULL)
    cdef int64_t* firsts = arena.ints(among.shape[0])
    cdef int64_t* found = arena.ints(keys.shape[0])
    cdef Py_ssize_t i, at
    for i in range(among.shape[0] - 1, -1, -1):
        firsts[add(&distinct, arena, among[i])] = i
    for i in range(keys.shape[0]):
        at = position_of(&distinct, keys[i])
        found[i] = -1 if at < 0 else firsts[at]
    return int_array(found, keys.shape[0])


cdef object int_array(const int64_t* values, Py_ssize_t count):
    return filled(empty(count, INT64), values)


cdef object float_array(const float* values, Py_ssize_t count):
    return filled(empty(count, FLOAT32), values)


cdef object filled(array, const void* values):
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    if view.len:
        memcpy(view.buf, values, view.len)
    PyBuffer_Release(&view)
    return array
