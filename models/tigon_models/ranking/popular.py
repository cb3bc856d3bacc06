"""Recently popular items, for when there is nothing better to go by."""

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.ranking.composition import Candidates
from tigon_models.ranking.plan import Limits


class Popularity:
    def __init__(self, weights: Floats) -> None:
        """`weights` are the warm items' event counts, decayed by age."""
        self._weights = weights
        self._order = (-weights).argsort(kind="stable")

    def best(self, eligible: Mask, count: int) -> Ints:
        leaders = self._order[: 4 * count + 256]
        if len(rows := leaders[eligible[leaders]]) < count:
            rows = self._order[eligible[self._order]]
        return rows[:count]

    def candidates(self, limits: Limits) -> Candidates:
        """The most popular warm items, and behind them the cold items of the newest rows."""
        warm = self.best(limits.eligible, limits.pool)
        first_cold = len(self._weights)
        cold = np.flatnonzero(limits.eligible[first_cold:])[::-1][: limits.pool] + first_cold
        scores = np.concatenate([np.log1p(self._weights[warm]), np.zeros(len(cold), np.float32)])
        return Candidates(np.concatenate([warm, cold]), scores, 0, len(warm), "popular")
