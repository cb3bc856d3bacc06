"""Each warm item's recent training events, as of any day."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints
from tigon_models.timestamps import DAY

TREND_DAYS = np.array([[7.0], [30.0]], dtype=np.float32)  # an event's weight falls by e in each
DAYS_PER_ROW = 1 << 20  # an entry's key is row * DAYS_PER_ROW + day


class DailyTrends:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._keys = arrays["trend_keys"]  # sorted, after one that is below them all
        self._counts = arrays["trends"]  # [TREND_DAYS, entries], at the end of the entry's day
        self._last_day = int(arrays["last_day"])

    def before(self, moment: int, rows: Ints) -> Floats:
        """Count the events of the days before a moment; past the log, as at its end."""
        keys = rows * DAYS_PER_ROW + min(moment // DAY, self._last_day + 1)
        entries = self._keys.searchsorted(keys) - 1
        # Another item's entry seems so old that it adds nothing.
        ages = np.minimum(keys - self._keys.take(entries) - 1, 500).astype(np.float32)
        counts: Floats = self._counts.take(entries, axis=1) * np.exp(-ages / TREND_DAYS)
        return counts
