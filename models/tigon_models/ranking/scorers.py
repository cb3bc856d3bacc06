"""The fourth stage: one score for each candidate, from its features. See also reranker.pyx."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.bundle.manifest import Manifest
from tigon_models.ranking.candidates import Candidates, FeatureTable
from tigon_models.ranking.pipeline import Scorer


class Generative(Scorer):
    """The generator can't produce a cold item: those come last, by cosine, if at all."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest, self.features = manifest, ("log_probability", "cosine")

    def __call__(self, table: Candidates, features: FeatureTable) -> Floats:
        scores, cosines = features["log_probability"], features["cosine"]
        below = scores.min(initial=0) - 1 / self._manifest.network.temperature - 1
        is_warm = table.rows[: len(scores)] < self._manifest.warm_count
        return np.where(is_warm, scores, cosines + below)


def weighted_sum(weights: Sequence[float] | Floats) -> dict[str, Floats]:
    """Return the arrays of a re-ranker with no hidden units."""
    shapes = {"first": (0, len(weights)), "second": (0, 0), "output": (0,)}
    shapes |= {"first_bias": (0, 1), "second_bias": (0, 1)}
    bounds = np.full((len(weights), 1), np.inf, dtype=np.float32)
    arrays = {"lowest": -bounds, "highest": bounds, "linear": np.array(weights, np.float32)}
    return arrays | {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def crowding(count: int) -> Floats:
    """What the best, the second best, ... cold item of a list gives up."""
    return np.log(np.arange(1, count + 1, dtype=np.float32))
