"""The loops of `history.py`, which put a query's events in order."""

from libc.math cimport INFINITY
from libc.stdint cimport int8_t, int64_t, uint8_t
from libc.stdlib cimport qsort

from tigon_models.kernels.containers cimport (
    Arena, OrderedSet, add, float_array, int_array, position_of, reserve,
)

import numpy as np

from tigon_models.kinds import Kind

RECENT_EVENTS, RECENT_VISITS = 96, 16
# By how many visits ago: the last visit alone, then a quick and a slow decay.
RECENCY = (np.array([[0.0], [0.7], [0.95]]) ** np.arange(RECENT_VISITS)).astype(np.float32)

cdef const float[:, ::1] recency = RECENCY
cdef int PURCHASE = Kind.PURCHASE, RETURN = Kind.RETURN


cdef struct Line:
    int64_t[4] keys
    float[3] amounts
    int64_t event, timestamp


cdef int compare(const void* left, const void* right) noexcept nogil:
    cdef const Line* one = <const Line*>left
    cdef const Line* other = <const Line*>right
    cdef int i
    for i in range(4):
        if one.keys[i] != other.keys[i]:
            return -1 if one.keys[i] < other.keys[i] else 1
    for i in range(3):
        if one.amounts[i] != other.amounts[i]:
            return -1 if one.amounts[i] < other.amounts[i] else 1
    return -1 if one.event < other.event else one.event > other.event


def group_lines(
    const int64_t[:] order not None,
    const int64_t[:] rows not None,
    const int64_t[:] timestamps not None,
    const int64_t[:] types not None,
    const int8_t[:] kinds not None,
    order_ids,
    amounts,
    bint joins_ties,
):
    cdef Py_ssize_t count = order.shape[0], visits = 0, i, column, known, basket
    cdef Arena arena = Arena()
    cdef Line* lines = <Line*>arena.take(count, sizeof(Line))
    cdef Line* line
    cdef OrderedSet baskets = OrderedSet(NULL, 0, 0, NULL)
    cdef int64_t* firsts = arena.ints(count)  # each basket's first line
    cdef int64_t event, latest = 0, number
    cdef const float[:] values
    cdef dict numbers = {}
    for i in range(count):
        line, event = lines + i, order[i]
        line.event, line.timestamp = event, timestamps[event]
        line.keys[1], line.keys[2], line.keys[3] = rows[event], types[event], kinds[event]
        line.amounts[0] = line.amounts[1] = line.amounts[2] = 0
        if order_ids is not None and order_ids[event] is not None:
            # An order is split by type, and from its returns, which may quote it weeks later.
            number, known = numbers.setdefault(order_ids[event], len(numbers)), baskets.size
            number = (number << 32) + 2 * types[event] + (kinds[event] == RETURN)
            basket = add(&baskets, arena, number)
            if basket < known:
                line.keys[0] = lines[firsts[basket]].keys[0]
                line.timestamp = lines[firsts[basket]].timestamp
                continue
            firsts[basket] = i
        visits += not (joins_ties and visits and line.timestamp == latest)
        line.keys[0], latest = visits - 1, line.timestamp
    if visits < count:
        for column in range(3):
            if amounts[column] is not None:
                values = amounts[column]
                for i in range(count):
                    event = lines[i].event
                    lines[i].amounts[column] = (
                        values[event] if values[event] == values[event] else INFINITY
                    )
        sort_lines(lines, count, baskets.size > 0)
    cdef int64_t* out = arena.ints(3 * count)
    for i in range(count):
        out[i], out[count + i] = lines[i].event, lines[i].timestamp
        out[2 * count + i] = lines[i].keys[0]
    return int_array(out, count), int_array(out + count, count), int_array(out + 2 * count, count)


cdef void sort_lines(Line* lines, Py_ssize_t count, bint are_scattered) noexcept:
    cdef Py_ssize_t first = 0, i
    for i in range(1, count + 1):
        if i == count or not (are_scattered or lines[i].keys[0] == lines[first].keys[0]):
            qsort(lines + first, i - first, sizeof(Line), compare)
            first = i


def recent_items(const int64_t[:] rows not None, const int64_t[:] visits not None, liked):
    cdef const uint8_t[:] chosen = liked
    cdef Py_ssize_t most = RECENT_EVENTS, first = most, ago = -1, event, span, i
    cdef Arena arena = Arena()
    cdef int64_t* recent = arena.ints(most)
    cdef int64_t* ages = arena.ints(most)
    cdef int64_t visit = -1
    for event in range(rows.shape[0] - 1, -1, -1):
        if liked is None or chosen[event]:
            ago, visit = ago + (visits[event] != visit or ago < 0), visits[event]
            if not first or ago == recency.shape[1]:
                break
            first -= 1
            recent[first], ages[first] = rows[event], ago
    cdef Py_ssize_t count = most - first
    cdef float* weights = arena.floats(recency.shape[0] * count)
    cdef float total
    for span in range(recency.shape[0]):
        total = 0
        for i in range(count):
            total += recency[span, ages[first + i]]
        for i in range(count):
            weights[span * count + i] = recency[span, ages[first + i]] / total
    shape = recency.shape[0], count
    return int_array(recent + first, count), float_array(weights, shape[0] * count).reshape(shape)


def seen_and_bought(
    const int64_t[:] rows not None,
    const int64_t[:] timestamps not None,
    const int8_t[:] kinds not None,
    const int64_t[:] events not None,
):
    cdef Arena arena = Arena()
    cdef OrderedSet seen = OrderedSet(NULL, 0, 0, NULL), bought = OrderedSet(NULL, 0, 0, NULL)
    cdef int64_t* times = arena.ints(events.shape[0])
    cdef int64_t* sorted_times = arena.ints(events.shape[0])
    cdef Py_ssize_t i
    reserve(&seen, arena, events.shape[0])
    for i in range(events.shape[0]):
        add(&seen, arena, rows[events[i]])
        if kinds[events[i]] == PURCHASE:
            times[add(&bought, arena, rows[events[i]])] = timestamps[events[i]]
    seen_rows, bought_rows = int_array(seen.keys, seen.size), int_array(bought.keys, bought.size)
    seen_rows.sort()
    if not bought.size:
        return seen_rows, bought_rows, bought_rows
    bought_rows.sort()
    cdef const int64_t[::1] rising = bought_rows
    for i in range(bought.size):
        sorted_times[i] = times[position_of(&bought, rising[i])]
    return seen_rows, bought_rows, int_array(sorted_times, bought.size)
