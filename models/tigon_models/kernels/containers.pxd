from libc.stdint cimport int32_t, int64_t, uint64_t


cdef struct Block:
    Block* earlier
    char* free
    char* end


cdef struct Mark:
    Block* block
    char* free


cdef class Arena:
    cdef Block* _block

    cdef void* take(self, Py_ssize_t count, Py_ssize_t size) except NULL nogil
    cdef float* floats(self, Py_ssize_t count) except NULL nogil
    cdef float* zeros(self, Py_ssize_t count) except NULL nogil
    cdef int64_t* ints(self, Py_ssize_t count) except NULL nogil
    cdef Mark mark(self) noexcept nogil
    cdef void release(self, Mark mark) noexcept nogil


# Distinct keys, each at the position at which it was added. All zeros is an empty set.
cdef struct OrderedSet:
    int64_t* keys
    Py_ssize_t size, capacity
    int32_t* slots  # four for each of `capacity`: a position plus one, or zero


cdef int reserve(OrderedSet* keys, Arena arena, Py_ssize_t capacity) except -1 nogil


cdef inline int32_t* slot_of(const OrderedSet* keys, int64_t key) noexcept nogil:
    cdef uint64_t last = 4 * keys.capacity - 1
    cdef uint64_t slot = (<uint64_t>key * 0x9E3779B97F4A7C15ULL >> 32) & last
    while keys.slots[slot] and keys.keys[keys.slots[slot] - 1] != key:
        slot = (slot + 1) & last
    return keys.slots + slot


cdef inline Py_ssize_t position_of(const OrderedSet* keys, int64_t key) noexcept nogil:
    """Return -1 for a key that the set lacks."""
    return slot_of(keys, key)[0] - 1 if keys.size else -1


cdef inline Py_ssize_t add(OrderedSet* keys, Arena arena, int64_t key) except -1 nogil:
    """Return the key's position, which is the last if the key is new."""
    if keys.size == keys.capacity:
        reserve(keys, arena, keys.size + 1)
    cdef int32_t* slot = slot_of(keys, key)
    if not slot[0]:
        keys.keys[keys.size] = key
        keys.size += 1
        slot[0] = keys.size
    return slot[0] - 1


cdef struct Scored:
    float score
    int64_t key


# The highest scores that were offered; of equal ones, those with the lowest keys.
cdef struct TopK:
    Scored* best  # a heap with the worst at its root, until it is sorted
    Py_ssize_t size, k
    float floor  # a lower score can't get in


cdef TopK* top_k(Arena arena, Py_ssize_t k) except NULL nogil
cdef void push(TopK* top, float score, int64_t key) noexcept nogil
cdef void sort_best_first(TopK* top) noexcept nogil


cdef inline void offer(TopK* top, float score, int64_t key) noexcept nogil:
    if score >= top.floor:
        push(top, score, key)


cdef object int_array(const int64_t* values, Py_ssize_t count)
cdef object float_array(const float* values, Py_ssize_t count)
