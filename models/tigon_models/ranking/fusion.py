"""The hybrid mode's score: a weighted sum of signals, with cold items put on the same scale."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tigon_models.arrays import Floats

SIGNALS = (
    *("cosine", "text", "seen"),
    *("generator", "co_occurrence", "popularity", "weekly_trend", "monthly_trend"),
)
CONTENT_SIGNALS = 3  # the first few, which a cold item has too
PRIOR_WEIGHTS = (1.0, 0.0, 0.0, 0.3, 0.0, 0.0, 0.0, 0.0)
LEADERS = 10
MAX_COLD_SHARE = 0.05  # of the warm items; a larger cold set shares the room that this one gets


@dataclass(frozen=True, kw_only=True)
class Fusion:
    weights: Sequence[float] = PRIOR_WEIGHTS
    weights_with_now: Sequence[float] = PRIOR_WEIGHTS
    cold_offset: float = 0.0
    warm_count: int

    @cached_property
    def _weights(self) -> Floats:
        return np.array([self.weights, self.weights_with_now], dtype=np.float32)

    def scores(self, signals: Floats, warm: int, cold_count: int, knows_now: bool) -> Floats:
        """Score candidates, of which the first `warm` are warm: [signals, n] -> [n].

        A cold item competes with the best warm items on the signals that it has. It pays for the
        size of a large cold set, and for each cold item ahead of it, so that none floods a list.
        """
        weights = self._weights[int(knows_now)]
        scores: Floats = weights @ signals
        if warm == len(scores):
            return scores
        shift = self.cold_offset - math.log(max(cold_count / self._room, 1.0))
        if warm:
            content = weights[:CONTENT_SIGNALS] @ signals[:CONTENT_SIGNALS, :warm]
            gains = np.sort(scores[:warm])[-LEADERS:] - np.sort(content)[-LEADERS:]
            shift += float(gains.sum()) / len(gains)
        cold = scores[warm:]
        cold[(-cold).argsort(kind="stable")] += shift - crowding(len(cold))
        return scores

    @property
    def _room(self) -> float:
        return max(MAX_COLD_SHARE * self.warm_count, LEADERS)


def crowding(count: int) -> Floats:
    """What the best, the second best, ... cold item of a list gives up."""
    return np.log(np.arange(1, count + 1, dtype=np.float32))
