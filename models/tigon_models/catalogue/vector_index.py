"""Dense search over one run of rows: exact while they are few, approximate beyond."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask, best_first
from tigon_models.catalogue.approximate import ApproximateIndex

GATHER_LIMIT = 4096  # a filter that leaves no more rows than this is searched exactly
EFFORTS = (1, 4, 16)


class VectorIndex:
    def __init__(
        self, first_row: int, vectors: Floats, approximate: ApproximateIndex | None = None
    ) -> None:
        self.first_row = first_row
        self.vectors = vectors
        self.approximate = approximate
        self.unindexed: Ints = np.empty(0, dtype=np.int64)  # changed since `approximate` was built

    def nearest(
        self, queries: Floats, counts: Sequence[int], eligible: Sequence[Mask]
    ) -> list[Ints]:
        """Return each query's nearest eligible rows, nearest first. Masks cover all rows."""
        span = slice(self.first_row, self.first_row + len(self.vectors))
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

    def _search(self, index: ApproximateIndex, query: Floats, count: int, mask: Mask) -> Ints:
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
        return rows[best_first(self.vectors.take(rows, axis=0) @ query, count)]


def _best_eligible(scores: Floats, count: int, mask: Mask) -> Ints:
    np.putmask(scores, ~mask, -2.0)  # below any cosine
    rows = best_first(scores, count)
    return rows[mask[rows]]
