"""The trends as they stood at any moment of the training log."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints
from tigon_models.counts.trends import RATES, Trend, decayed, slots_of

TIME_BITS = 34  # a key is a slot, then a timestamp


class Timeline:
    """Holds each slot's counts just after each of its events, behind one entry of zeros."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._keys, self._counts = arrays["keys"], arrays["counts"]

    @staticmethod
    def empty() -> dict[str, NDArray[Any]]:
        return {"keys": np.array([-1]), "counts": np.zeros((1, len(RATES)), np.float32)}

    def read(self, items: Ints, moment: int) -> Trend:
        slots = slots_of(items)
        entries = self._keys.searchsorted((slots << TIME_BITS) + moment, "right") - 1
        keys = self._keys.take(entries)
        own = keys >> TIME_BITS == slots
        ages = moment - (keys & (1 << TIME_BITS) - 1) * own
        return decayed(self._counts.take(entries * own, axis=0), ages)
