"""Dense search over one run of rows: exact while they are few, approximate beyond."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask, best_first, contenders
from tigon_models.search.quantised_scan import QuantisedScan

GATHER_LIMIT = 4096  # a filter that leaves no more rows than this is searched exactly
FEW_INELIGIBLE = 64
EFFORTS = (1, 4, 16)


class Shortlister(Protocol):
    def shortlist(self, query: Floats, count: int, *, effort: int = 1) -> Ints: ...


class VectorIndex:
    def __init__(
        self, first_row: int, vectors: Floats, approximate: Shortlister | None = None
    ) -> None:
        self.first_row = first_row
        self.vectors = vectors
        self.approximate = approximate
        self.scan: QuantisedScan | None = None  # speeds exact search up
        self.unindexed: Ints = np.empty(0, dtype=np.int64)  # changed since `approximate` was built

    def nearest(
        self, queries: Floats, counts: Sequence[int], eligible: Sequence[Mask]
    ) -> list[Ints]:
        """Return each query's nearest eligible rows, nearest first. Masks cover all rows."""
        span = slice(self.first_row, self.first_row + len(self.vectors))
        if self.scan and not self.approximate:
            asked = zip(queries, *self.scan(queries), counts, eligible, strict=True)
            return [
                self._closest(_shortlist(rough, slack, count, mask[span]), query, count)
                + self.first_row
                for query, rough, slack, count, mask in asked
            ]
        if self.approximate is None:
            scores = queries @ self.vectors.T
            return [
                _best_eligible(row, count, mask[span]) + self.first_row
                for row, count, mask in zip(scores, counts, eligible, strict=True)
            ]
        return [
            self._search(self.approximate, query, count, mask[span]) + self.first_row
            for query, count, mask in zip(queries, counts, eligible, strict=True)
        ]

    def _search(self, index: Shortlister, query: Floats, count: int, mask: Mask) -> Ints:
        for effort in EFFORTS:
            rows = index.shortlist(query, count, effort=effort)
            rows = rows[mask[rows]]
            # The margin leaves the exact scores room to correct the codes' order.
            if len(rows) >= count + 16:
                if len(self.unindexed):
                    rows = np.union1d(rows, self.unindexed[mask[self.unindexed]])
                break
            if np.count_nonzero(mask) <= GATHER_LIMIT:
                rows = np.flatnonzero(mask)
                break
        else:
            return _best_eligible(self.vectors @ query, count, mask)
        return self._closest(rows, query, count)

    def _closest(self, rows: Ints, query: Floats, count: int) -> Ints:
        return rows[best_first(self.vectors.take(rows, axis=0) @ query, count)]


def _shortlist(scores: Floats, slack: float, count: int, mask: Mask) -> Ints:
    """Return eligible rows that include all within `slack` of the best `count` of them."""
    ineligible = len(mask) - np.count_nonzero(mask)
    if ineligible > FEW_INELIGIBLE:
        rows = mask.nonzero()[0]
        return rows[contenders(scores[rows], count, slack)]
    rows = contenders(scores, count + int(ineligible), slack)
    return rows[mask[rows]]


def _best_eligible(scores: Floats, count: int, mask: Mask) -> Ints:
    rows = _shortlist(scores, 0.0, count, mask)
    return rows[best_first(scores[rows], count)]
