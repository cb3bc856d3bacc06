"""What one user was shown and passed over (impression discounting: Lee et al., KDD 2014).

A request brings some hundreds of shown IDs. They are hashed where they stand in the text of
`encode_lists`, since making a string of each would cost a tenth of the request.
"""

from cpython.list cimport PyList_GET_ITEM
from cpython.ref cimport PyObject
from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.math cimport exp2f, log1pf, sqrtf
from libc.stdint cimport INT64_MIN, int64_t, uint64_t
from libc.stdlib cimport qsort, strtoll
from libc.string cimport memchr, memcpy, memset

from tigon_models.kernels.containers cimport (
    Arena, OrderedSet, add, float_array, position_of, reserve,
)

import numpy as np
import orjson

from tigon_models.shown import RELOAD_WINDOW
from tigon_models.timestamps import DAY


cdef extern from *:
    void prefetch "__builtin_prefetch"(const void* address)


MOST_LOOKS = 4  # so that an item can come back within a few half-lives

cdef float HALF_LIFE = 7 * DAY, most_looks = MOST_LOOKS
cdef int64_t RELOAD = RELOAD_WINDOW


cdef struct Listed:
    int64_t time, offset
    Py_ssize_t start, stop  # of its items' hashes


cdef struct Showings:  # of one item
    float looks, count
    int64_t start  # of the newest
    int64_t counted_from  # just after the user's last event on it


cdef inline int64_t hash_of(const char* text, Py_ssize_t size) noexcept:
    cdef uint64_t value = size * 0x9E3779B97F4A7C15ULL, word
    while size > 8:
        memcpy(&word, text, 8)
        value = (value ^ word) * 0xFF51AFD7ED558CCDULL
        value, text, size = value ^ value >> 32, text + 8, size - 8
    word = 0
    while size:
        size -= 1
        word = word << 8 | <unsigned char>text[size]
    value = (value ^ word) * 0xFF51AFD7ED558CCDULL
    return value ^ value >> 32


cdef inline int64_t hash_of_id(object item_id) except? -1:
    cdef Py_ssize_t size
    cdef const char* text = PyUnicode_AsUTF8AndSize(item_id, &size)
    return hash_of(text, size)


cdef int by_time(const void* first, const void* second) noexcept nogil:
    cdef const Listed* a = <const Listed*>first
    cdef const Listed* b = <const Listed*>second
    return (a.time > b.time) - (a.time < b.time) or (a.start > b.start) - (a.start < b.start)


cdef class Ignored:
    cdef Arena _arena
    cdef Listed* _lists
    cdef int64_t* _hashes  # of the lists' items
    cdef Py_ssize_t _list_count, _hash_count
    cdef OrderedSet _items  # their hashes, each once
    cdef Showings* _showings
    cdef int64_t _now
    cdef readonly int idle_lists

    def __init__(
        self,
        bytes lists not None,
        const int64_t[:] rows not None,
        const int64_t[:] times not None,
        list item_ids not None,
        now,
    ):
        self._arena, self._items = Arena(), OrderedSet(NULL, 0, 0, NULL)
        self._parse(lists)
        if not self._list_count:
            return
        qsort(self._lists, self._list_count, sizeof(Listed), by_time)
        cdef Py_ssize_t i, slot, events = times.shape[0]
        reserve(&self._items, self._arena, self._hash_count)
        self._showings = <Showings*>self._arena.take(self._hash_count, sizeof(Showings))
        memset(self._showings, 0, self._hash_count * sizeof(Showings))
        for i in range(self._hash_count):  # from here on, a hash is replaced by its slot
            self._hashes[i] = slot = add(&self._items, self._arena, self._hashes[i])
            self._showings[slot].counted_from = INT64_MIN
        for i in range(events):
            if times[i] >= self._lists[0].time:
                if (slot := position_of(&self._items, hash_of_id(item_ids[rows[i]]))) >= 0:
                    self._showings[slot].counted_from = times[i] + 1
        cdef int64_t last_event = times[events - 1] if events else INT64_MIN
        self._now = max(self._lists[self._list_count - 1].time, last_event) if now is None else now
        self._count(last_event)

    def discounted(
        self, const float[:] scores not None, const int64_t[:] rows not None,
        list item_ids not None, float weight,
    ):
        cdef Py_ssize_t i, slot, count = rows.shape[0]
        cdef PyObject** ids = <PyObject**>self._arena.take(count, sizeof(PyObject*))
        cdef float* out = self._arena.floats(count)
        for i in range(count):  # in a loop of its own, the reads of cold memory overlap
            if not 0 <= rows[i] < len(item_ids):
                raise IndexError(rows[i])
            ids[i] = PyList_GET_ITEM(item_ids, rows[i])
            prefetch(ids[i])
            prefetch(<char*>ids[i] + 56)  # where a short string's characters end
        for i in range(count):
            out[i] = scores[i]
            if (slot := position_of(&self._items, hash_of_id(<object>ids[i]))) >= 0:
                out[i] -= weight * min(self._showings[slot].looks, most_looks)
        return float_array(out, count)

    def read(self, list item_ids not None):
        values = np.zeros((3, len(item_ids)), dtype=np.float32)
        cdef float[:, ::1] out = values
        cdef Py_ssize_t i, slot
        cdef bytes text
        for i in range(len(item_ids)):
            text = item_ids[i].encode(errors="surrogatepass")  # it may be any caller's string
            slot = position_of(&self._items, hash_of(text, len(text)))
            if slot >= 0 and self._showings[slot].count:
                out[0, i] = log1pf(self._showings[slot].looks)
                out[1, i] = self._showings[slot].count
                out[2, i] = self._now - self._showings[slot].start
        return values

    cdef int _parse(self, bytes lists) except -1:
        """No read passes the text's closing zero byte, which fails every test below."""
        cdef char* at = lists
        cdef char* end = at + len(lists)
        cdef Listed* listed
        cdef Py_ssize_t most = 1
        while (at := <char*>memchr(at, c"\t", end - at)) != NULL:
            most, at = most + 1, at + 1
        at = lists
        self._lists = <Listed*>self._arena.take(most, sizeof(Listed))
        self._hashes = self._arena.ints(len(lists) // 2)  # an ID takes at least its quotes
        while at < end:
            listed = self._lists + self._list_count
            listed.time, listed.start = strtoll(at, &at, 10), self._hash_count
            at = past(past(at, c","), c"[")
            while at[0] == c'"':
                at = self._take_id(at, end)
                at += at[0] == c","
            listed.offset = strtoll(past(past(at, c"]"), c","), &at, 10)
            listed.stop, at = self._hash_count, past(at, c"\t")
            self._list_count += 1
        return 0

    cdef char* _take_id(self, char* quote, char* end) except NULL:
        """Hash the JSON string that starts at a quote, and return what follows it."""
        cdef char* at = quote + 1
        cdef bint has_escapes = False
        while at < end and at[0] != c'"':
            if at[0] == c"\\" and at + 1 < end:
                has_escapes, at = True, at + 1
            at += 1
        at = past(at, c'"')
        if has_escapes:
            self._hashes[self._hash_count] = hash_of_id(orjson.loads(quote[: at - quote]))
        else:
            self._hashes[self._hash_count] = hash_of(quote + 1, at - quote - 2)
        self._hash_count += 1
        return at

    cdef void _count(self, int64_t idle_from) noexcept:
        cdef Listed listed
        cdef Showings* showings
        cdef Py_ssize_t i
        cdef float kept
        for listed in self._lists[: self._list_count]:
            if listed.time > self._now:
                break
            # A showing weighs nothing while it may still be reloaded.
            kept = exp2f((listed.time - self._now) / HALF_LIFE) * (self._now - listed.time > RELOAD)
            if kept and listed.time > idle_from:
                self.idle_lists, idle_from = self.idle_lists + 1, listed.time + RELOAD
            for i in range(listed.start, listed.stop):
                showings = self._showings + self._hashes[i]
                if listed.time < showings.counted_from:
                    continue
                if not showings.count or listed.time - showings.start > RELOAD:
                    showings.start = listed.time
                    showings.looks += kept / sqrtf(listed.offset + i - listed.start + 1)
                    showings.count += 1


cdef inline char* past(char* at, char expected) except NULL:
    if at[0] != expected:
        raise ValueError("a user's shown lists are not in the form of `encode_lists`")
    return at + 1
