"""Histories as the network reads them."""

from libc.math cimport sqrtf
from libc.stdint cimport int64_t

from tigon_models.kernels.containers cimport Arena
from tigon_models.kernels.linear cimport add_scaled, prefetch
from tigon_models.ranking.snapshot cimport Snapshot

import numpy as np

from tigon_models.engines.base import HistoryBatch
from tigon_models.kernels.linear import shaped
from tigon_models.networks.gaps import START, UNKNOWN


cdef class Gaps:
    """`GapScheme.between`, for one gap."""

    cdef const int64_t[::1] edges, tokens
    cdef int64_t resolution, phase

    def __cinit__(self, scheme):
        self.edges, self.tokens = scheme.tables
        self.resolution, self.phase = max(scheme.resolution, 1), scheme.phase

    cdef int64_t between(self, int64_t earlier, int64_t later) except? -1:
        cdef Py_ssize_t passed = 0
        earlier -= ((earlier - self.phase) % self.resolution + self.resolution) % self.resolution
        while passed < self.edges.shape[0] and self.edges[passed] <= later - earlier:
            passed += 1
        return self.tokens[passed]


def network_input(histories, model):
    dimensions = model.manifest.dimensions
    cdef Snapshot snapshot = model.snapshot
    cdef Gaps scheme = Gaps(model.manifest.gaps)
    cdef bint pools = dimensions.pools_visits, has_types = model.type_vectors is not None
    cdef Py_ssize_t width = snapshot.unit_vectors.width, length = 1, start = START
    for history in histories:
        length = max(length, history.visits.item(-1) + 1 if pools else len(history.rows))
    length = min(length, <Py_ssize_t>dimensions.history)
    pooled = np.zeros((len(histories), length, width), dtype=np.float32)
    grids = np.zeros((3, len(histories), length), dtype=np.int64)
    requests = np.empty(len(histories), dtype=np.int64)

    cdef float[:, :, ::1] vectors = pooled
    cdef int64_t[:, :, ::1] cells = grids  # each position's row, gap token and segment
    cdef const int64_t[::1] rows, times, visits, tokens
    cdef const float[:, ::1] types
    cdef Py_ssize_t number, end, first, at, line
    cdef Arena arena = Arena()
    cdef float share, norm
    cdef float* out
    if has_types:
        types = shaped(model.type_vectors, len(model.type_vectors), width)
    for number, history in enumerate(histories):
        rows, times, visits = history.rows, history.timestamps, history.visits
        if has_types:
            tokens = model.event_types.tokens(history.types, history.kinds, history.ratings)
        end = rows.shape[0]
        now = history.now
        requests[number] = UNKNOWN if now is None else scheme.between(times[end - 1], now)
        for line in range(max(end - length, 0), end):
            prefetch(snapshot.unit_vectors.row(arena, rows[line]), width)
        for at in range(length - 1, -1, -1):
            first = end - 1
            while pools and first and visits[first - 1] == visits[first]:
                first -= 1
            # So unrelated lines add up to one line's length.
            out, share = &vectors[number, at, 0], 1 / sqrtf(end - first)
            for line in range(first, end):
                norm = snapshot.norms.row(arena, rows[line])[0]
                add_scaled(out, snapshot.unit_vectors.row(arena, rows[line]), share * norm, width)
                if has_types:
                    add_scaled(out, &types[tokens[line], 0], share, width)
            cells[0, number, at], cells[2, number, at] = rows[end - 1], 1
            cells[1, number, at] = (
                scheme.between(times[first - 1], times[first]) if at and first else start
            )
            if not first:
                break
            end = first
    return HistoryBatch(pooled, model.catalogue.codes.take(grids[0]), grids[1], grids[2], requests)
