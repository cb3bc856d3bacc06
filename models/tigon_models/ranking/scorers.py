"""The fourth stage: one score for each candidate, from its features."""

import math
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.bundle.files import Bundle
from tigon_models.bundle.manifest import Manifest
from tigon_models.ranking.candidates import Candidates, FeatureTable

CONTENT_FEATURES = ("cosine", "text", "seen")  # those that a cold item has too
BURST = 2  # times the largest share of a day's events that the re-ranker was fitted on
BURST_FEATURES = ("trend_1d", "trend_3h", "traffic_1d")
TEXT_WEIGHT = 2.0  # beside the cosine, for an item without events
LEADERS = 10
LONG_SILENCE = 4.0  # the logarithm of the events that an item's old rate promised, and none came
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


class Reranker:
    """A small network over the features, whose output is the log-odds of being chosen.

    It has learned nothing about an item without events. Such an item is ranked against the
    others that are new to the user by content alone, and gets the score that goes with its rank.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._manifest = bundle.manifest
        inputs = bundle.manifest.hybrid.features
        self._inputs = len(inputs)
        others = ("cosine", "text_recent", "own", "silence", "untried", "blank", *BURST_FEATURES)
        self.features = list(dict.fromkeys([*inputs, *others]))
        self._arrays = {name: np.array(each) for name, each in bundle.arrays("reranker").items()}
        highest = dict(zip(inputs, self._arrays["highest"][:, 0].tolist(), strict=True))
        self._burst_share = highest.get("trend_1d", math.inf) + math.log(BURST)

    def __call__(self, table: Candidates) -> Floats:
        features = table.features
        scores = rerank(self._arrays, features.values[: self._inputs])
        # A log has too few discontinued favourites to learn this from.
        if len(silent := (features["silence"] > LONG_SILENCE).nonzero()[0]):
            scores[silent] -= 2 * (features["silence"][silent] - LONG_SILENCE)
        if np.count_nonzero(features["trend_1d"] > self._burst_share):
            scores += 2 * self._burst(features)
        if not len(untried := features["untried"].nonzero()[0]):
            return scores
        content = features["cosine"] + TEXT_WEIGHT * features["text_recent"]
        worth = _cold_scores(content[untried], table, self._manifest)
        if len(tried := (features["untried"] + features["own"] == 0).nonzero()[0]):
            ladder = np.sort(content[tried])
            beyond = worth - worth.clip(ladder[0], ladder[-1])
            worth = np.interp(worth, ladder, np.sort(scores[tried])).astype(np.float32) + beyond
        scores[untried] = np.where(features["blank"][untried], scores.min() - 1, worth)
        return scores

    def _burst(self, features: FeatureTable) -> Floats:
        """How far an item's share of the day's events is beyond what the log could teach.

        It must still be selling, and it gains no more than the logarithm of its events.
        """
        daily, lately, traffic = (features[name] for name in BURST_FEATURES)
        excess: Floats = np.minimum(daily, lately) - np.maximum(self._burst_share, -traffic)
        return excess.clip(min=0)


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


class Linear:
    """Format 1's weighted sum. A cold item gains what the other features add to the best warm."""

    def __init__(self, manifest: Manifest) -> None:
        self._manifest, self._warm_count = manifest, manifest.warm_count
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
        worth = _cold_scores(content[cold], table, self._manifest)
        if len(warm := (~cold).nonzero()[0]):
            worth += (np.sort(scores[warm])[-LEADERS:] - np.sort(content[warm])[-LEADERS:]).mean()
        scores[cold] = worth
        return scores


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
