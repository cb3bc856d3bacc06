"""The fourth stage: one score for each candidate, from its features."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.bundle.files import Bundle
from tigon_models.bundle.manifest import Manifest
from tigon_models.ranking.candidates import Candidates

SHIFT_WEIGHT = 8.0  # of the part of a shift that is beyond what the re-ranker was fitted on
TEXT_WEIGHT = 2.0  # beside the cosine, for an item without events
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


class Popularity:
    """For an empty history. Returns and dislikes count against an item."""

    features = ("live_popularity", "item_approval")

    def __call__(self, table: Candidates) -> Floats:
        return table.features["live_popularity"] + table.features["item_approval"]


class Reranker:
    """A small network over the features, whose output is the log-odds of being chosen.

    Two terms stand outside it, since a log may hold too little to learn them from: an item's
    approval, and its shift beyond the range that the network knows.

    It has learned nothing about an item without events. Such an item is ranked against the
    others that are new to the user by content alone, and gets the score that goes with its rank.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._manifest = bundle.manifest
        inputs = bundle.manifest.hybrid.features
        self._inputs = len(inputs)
        others = ("cosine", "text_recent", "own", "trend_shift", "item_approval")
        self.features = list(dict.fromkeys([*inputs, *others, "has_no_events", "has_no_start"]))
        self._arrays = {name: np.array(each) for name, each in bundle.arrays("reranker").items()}

    def __call__(self, table: Candidates) -> Floats:
        features = table.features
        scores = rerank(self._arrays, features.values[: self._inputs])
        shifts, (lowest, highest) = features["trend_shift"], self._manifest.hybrid.shift_range
        scores += SHIFT_WEIGHT * (shifts - shifts.clip(lowest, highest)) + features["item_approval"]
        if not len(new := features["has_no_events"].nonzero()[0]):
            return scores
        content = features["cosine"] + TEXT_WEIGHT * features["text_recent"]
        calibrated = _cold_scores(content[new], table, self._manifest)
        if len(others := (features["has_no_events"] + features["own"] == 0).nonzero()[0]):
            quantiles = np.sort(content[others])
            beyond = calibrated - calibrated.clip(quantiles[0], quantiles[-1])
            calibrated = np.interp(calibrated, quantiles, np.sort(scores[others])) + beyond
        scores[new] = calibrated + features["item_approval"][new]
        scores[features["has_no_start"] > 0] = scores.min() - 1
        return scores


def rerank(arrays: Mapping[str, Floats], values: Floats) -> Floats:
    """Run the re-ranker: [features, candidates] -> [candidates]."""
    # Beyond the range that it was fitted on, such as years after the log, it would only guess.
    hidden = values = np.maximum(values, arrays["lowest"])
    np.minimum(values, arrays["highest"], out=values)
    for weights, bias in (("first", "first_bias"), ("second", "second_bias")):
        hidden = arrays[weights] @ hidden
        np.maximum(np.add(hidden, arrays[bias], out=hidden), 0, out=hidden)
    scores: Floats = arrays["output"] @ hidden + arrays["linear"] @ values
    return scores


def weighted_sum(weights: Sequence[float] | Floats) -> dict[str, Floats]:
    """Return the arrays of a re-ranker with no hidden units."""
    shapes = {"first": (0, len(weights)), "second": (0, 0), "output": (0,)}
    shapes |= {"first_bias": (0, 1), "second_bias": (0, 1)}
    bounds = np.full((len(weights), 1), np.inf, dtype=np.float32)
    arrays = {"lowest": -bounds, "highest": bounds, "linear": np.array(weights, np.float32)}
    return arrays | {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}


def _cold_scores(content: Floats, table: Candidates, manifest: Manifest) -> Floats:
    """Add the offset. So that cold items flood no list, each pays for the size of a large cold
    set, and for those ahead of it."""
    cold_count = np.count_nonzero(table.request.constraints.eligible[manifest.warm_count :])
    room = max(MAX_COLD_SHARE * manifest.warm_count, LEADERS)
    scores = content + (manifest.hybrid.cold_offset - math.log(max(cold_count / room, 1.0)))
    scores[(-content).argsort(kind="stable")] -= crowding(len(content))
    return scores


def crowding(count: int) -> Floats:
    """What the best, the second best, ... cold item of a list gives up."""
    return np.log(np.arange(1, count + 1, dtype=np.float32))
