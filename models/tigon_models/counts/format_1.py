"""The tables of a format 1 bundle, which cover its warm items and never change."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints
from tigon_models.timestamps import DAY

TREND_DAYS = np.array([[7.0], [30.0]], dtype=np.float32)  # an event's weight falls by e in each
DAYS_PER_ROW = 1 << 20  # a trend entry's key is row * DAYS_PER_ROW + day


class FrozenCounts:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.log_counts = arrays["log_counts"]
        self._neighbours = arrays["neighbours"]  # [warm items, n], padded with -1 at affinity 0
        self._affinities = arrays["affinities"]
        self._tally = np.zeros(len(self._neighbours), dtype=np.float32)  # zero between queries
        self._keys = arrays["trend_keys"]  # sorted, after one that is below them all
        self._trends = arrays["trends"]  # [TREND_DAYS, entries], at the end of the entry's day
        self._last_day = int(arrays["last_day"])

    def affinity(self, items: Ints, weights: Floats, rows: Ints) -> Floats:
        """Sum the weighted affinities of `items` for each of the warm `rows`."""
        neighbours = self._neighbours.take(items, axis=0, mode="clip").ravel()
        weights = weights * (items < len(self._neighbours))
        affinities = self._affinities.take(items, axis=0, mode="clip") * weights[:, None]
        np.add.at(self._tally, neighbours, affinities.ravel())
        totals: Floats = self._tally.take(rows, mode="clip")
        self._tally[neighbours] = 0
        return totals

    def trends(self, moment: int, rows: Ints) -> Floats:
        """Count the events of the days before a moment; past the log, as at its end."""
        keys = rows * DAYS_PER_ROW + min(moment // DAY, self._last_day + 1)
        entries = self._keys.searchsorted(keys) - 1
        # Another item's entry seems so old that it adds nothing.
        ages = np.minimum(keys - self._keys.take(entries) - 1, 500).astype(np.float32)
        counts: Floats = self._trends.take(entries, axis=1) * np.exp(-ages / TREND_DAYS)
        return counts
