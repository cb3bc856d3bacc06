"""The fourth stage: one score for each candidate, from its features."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.bundle.manifest import Manifest
from tigon_models.ranking.candidates import Candidates

CONTENT_FEATURES = ("cosine", "text", "seen")  # those that a cold item has too
LEADERS = 10
MAX_COLD_SHARE = 0.05  # of the warm items; a larger cold set shares the room that this one gets


class Scorer(Protocol):
    @property
    def features(self) -> Sequence[str]: ...

    def __call__(self, table: Candidates) -> Floats: ...


class ByFeature:
    def __init__(self, name: str) -> None:
        self.features = [name]

    def __call__(self, table: Candidates) -> Floats:
        return table.features[self.features[0]]


class Generative:
    """The generator can't produce a cold item: those come last, by cosine, if at all."""

    features = ("log_probability", "cosine")

    def __init__(self, manifest: Manifest) -> None:
        self._manifest = manifest

    def __call__(self, table: Candidates) -> Floats:
        scores, cosines = table.features["log_probability"], table.features["cosine"]
        below = scores.min(initial=0) - 1 / self._manifest.network.temperature - 1
        return np.where(table.rows < self._manifest.warm_count, scores, cosines + below)


class Linear:
    """A weighted sum of features, with cold items put on the same scale.

    A cold item competes with the best warm items on the features that it has. It pays for the
    size of a large cold set, and for each cold item ahead of it, so that none floods a list.
    """

    def __init__(self, manifest: Manifest) -> None:
        self._warm_count, self._cold_offset = manifest.warm_count, manifest.hybrid.cold_offset
        self.features = names = manifest.hybrid.features
        weights = np.array([manifest.hybrid.weights, manifest.hybrid.weights_with_now], np.float32)
        # [whether `now` is known, all features or content alone, features]
        self._weights = np.stack([weights, weights * np.isin(names, CONTENT_FEATURES)], axis=1)

    def __call__(self, table: Candidates) -> Floats:
        knows_now = table.request.history.now is not None
        sums = self._weights[int(knows_now)] @ table.features.values
        scores: Floats = sums[0]
        content = sums[1]
        cold = table.rows >= self._warm_count
        if not cold.any():
            return scores
        cold_count = np.count_nonzero(table.request.constraints.eligible[self._warm_count :])
        room = max(MAX_COLD_SHARE * self._warm_count, LEADERS)
        shift = self._cold_offset - math.log(max(cold_count / room, 1.0))
        if len(warm := (~cold).nonzero()[0]):
            gains = np.sort(scores[warm])[-LEADERS:] - np.sort(content[warm])[-LEADERS:]
            shift += float(gains.sum()) / len(gains)
        best_first = cold.nonzero()[0][(-content[cold]).argsort(kind="stable")]
        scores[best_first] = content[best_first] + shift - crowding(len(best_first))
        return scores


def crowding(count: int) -> Floats:
    """What the best, the second best, ... cold item of a list gives up."""
    return np.log(np.arange(1, count + 1, dtype=np.float32))
