"""How often two items were in one basket of the training log."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints

AGES = ("all", "recent", "newest")  # each is a count whose baskets fade faster than the last's
SMOOTHING = 2.0  # baskets


class BasketNeighbours(NamedTuple):
    """A row for each pair."""

    owners: Ints  # positions among the items that were asked about
    items: Ints
    shares: Floats  # [pairs, AGES], of the owner's baskets


class BasketPairs:
    """A sparse row for each item of the bundle, with its commonest companions first."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._offsets = arrays["offsets"]
        self._neighbours = arrays["neighbours"]
        self._counts = arrays["counts"]  # [pairs, AGES]
        self._totals = arrays["totals"]  # [items, then zeros for any other; AGES]

    @staticmethod
    def empty() -> dict[str, NDArray[Any]]:
        return {
            "offsets": np.zeros(1, np.int64),
            "neighbours": np.zeros(0, np.int32),
            "counts": np.zeros((0, len(AGES)), np.float32),
            "totals": np.zeros((1, len(AGES)), np.float32),
        }

    def __len__(self) -> int:
        return len(self._neighbours)

    def totals(self, items: Ints) -> Floats:
        """Return each item's baskets: [items, AGES]."""
        totals: Floats = self._totals.take(items, axis=0, mode="clip")
        return totals

    def read(self, items: Ints) -> BasketNeighbours:
        starts, stops = (self._offsets.take(each, mode="clip") for each in (items, items + 1))
        owners = np.repeat(np.arange(len(items)), sizes := stops - starts)
        pairs = np.arange(len(owners)) + (starts - (sizes.cumsum() - sizes)).take(owners)
        totals = (self.totals(items) + SMOOTHING).take(owners, axis=0)
        shares = self._counts.take(pairs, axis=0) / totals
        return BasketNeighbours(owners, self._neighbours.take(pairs).astype(np.int64), shares)
