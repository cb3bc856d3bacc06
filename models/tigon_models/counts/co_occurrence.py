"""The items that came near each warm item in training."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints


class CoOccurrence:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._neighbours = arrays["neighbours"]  # [warm items, n], padded with -1 at affinity 0
        self._affinities = arrays["affinities"]
        self._tally = np.zeros(len(self._neighbours), dtype=np.float32)  # zero between queries

    def affinity(self, items: Ints, weights: Floats, rows: Ints) -> Floats:
        """Sum the weighted affinities of `items` for each of the warm `rows`."""
        neighbours = self._neighbours.take(items, axis=0, mode="clip").ravel()
        weights = weights * (items < len(self._neighbours))
        affinities = self._affinities.take(items, axis=0, mode="clip") * weights[:, None]
        np.add.at(self._tally, neighbours, affinities.ravel())
        totals: Floats = self._tally.take(rows, mode="clip")
        self._tally[neighbours] = 0
        return totals
