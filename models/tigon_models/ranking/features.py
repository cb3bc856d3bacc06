"""The third stage: what is known about each candidate, as named columns."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import numpy as np

from tigon_models.errors import BundleError
from tigon_models.ranking.candidates import Candidates, FeatureTable
from tigon_models.ranking.model import Model
from tigon_models.ranking.network_input import network_input

RECENT_ITEMS = 5  # the newest events of a history, whose neighbours and texts count
RECENCY_WEIGHTS = (0.7 ** np.arange(RECENT_ITEMS - 1, -1, -1)).astype(np.float32)
SCORED_AT_ONCE = 1024

Columns = Iterable[Any]


class Feature(ABC):
    names: ClassVar[tuple[str, ...]]  # bundles store them, so a name's meaning never changes

    def __init__(self, model: Model) -> None:
        self.model = model

    @abstractmethod
    def __call__(self, table: Candidates) -> Columns:
        """Return a column for each name: a value for each of `table.rows`, or one for all."""


class Cosine(Feature):
    """The dense head's logit: the cosine over the temperature."""

    names = ("cosine",)

    def __call__(self, table: Candidates) -> Columns:
        cosines = self.model.catalogue.unit_vectors.take(table.rows) @ table.query
        return [cosines / np.float32(self.model.manifest.network.temperature)]


class BeamScore(Feature):
    """Scoring what the beam missed would cost a second decoding, so it gets the beam's last."""

    names = ("generator",)

    def __call__(self, table: Candidates) -> Columns:
        scores = np.full(len(table), table.beam_floor, dtype=np.float32)
        scores[: len(table.beam_log_probabilities)] = table.beam_log_probabilities
        return [scores]


class LogProbability(Feature):
    """The SID head's score of each warm row, decoded again for those that the beam missed."""

    names = ("log_probability",)

    def __call__(self, table: Candidates) -> Columns:
        model, generated = self.model, len(table.beam_log_probabilities)
        scores = np.zeros(len(table), dtype=np.float32)
        scores[:generated] = table.beam_log_probabilities
        missed = np.flatnonzero(table.rows < model.catalogue.warm_count)[generated:]
        if len(missed):
            encoding = model.engine.encode(network_input([table.request.history], model))
            for block in np.split(missed, range(SCORED_AT_ONCE, len(missed), SCORED_AT_ONCE)):
                scores[block] = model.engine.score(encoding, table.rows[None, block])[0]
        return [scores]


class TextLikeness(Feature):
    """The cosine with the text profile of the recent items."""

    names = ("text",)

    def __call__(self, table: Candidates) -> Columns:
        texts, recent = self.model.catalogue.texts, table.request.history.rows[-RECENT_ITEMS:]
        weights = RECENCY_WEIGHTS[-len(recent) :]
        return [texts.take(table.rows) @ ((weights / weights.sum()) @ texts.take(recent))]


class TimesSeen(Feature):
    names = ("seen",)

    def __call__(self, table: Candidates) -> Columns:
        history = table.request.history
        if not table.request.constraints.eligible[history.rows].any():
            return [0]
        seen = np.sort(history.rows)
        return [np.log2(1 + seen.searchsorted(table.rows, "right") - seen.searchsorted(table.rows))]


class CoOccurrence(Feature):
    names = ("co_occurrence",)

    def __call__(self, table: Candidates) -> Columns:
        recent = table.request.history.rows[-RECENT_ITEMS:]
        weights = RECENCY_WEIGHTS[-len(recent) :]
        return [np.log(self.model.co_occurrence.affinity(recent, weights, table.rows) + 0.03)]


class Popularity(Feature):
    names = ("popularity",)

    def __call__(self, table: Candidates) -> Columns:
        return [self.model.popularity.log_counts.take(table.rows, mode="clip")]


class RecentPopularity(Feature):
    names = ("recent_popularity",)

    def __call__(self, table: Candidates) -> Columns:
        counts = self.model.popularity.recent
        return [np.log1p(counts.take(table.rows, mode="clip")) * (table.rows < len(counts))]


class DailyTrends(Feature):
    names = ("weekly_trend", "monthly_trend")

    def __call__(self, table: Candidates) -> Columns:
        moment = table.request.history.moment
        return list(np.log(self.model.trends.before(moment, table.rows) + 0.5))


# What a new model's hybrid scorer is fitted on.
HYBRID_FEATURES: tuple[type[Feature], ...] = (
    Cosine,
    TextLikeness,
    TimesSeen,
    BeamScore,
    CoOccurrence,
    Popularity,
    DailyTrends,
)
OTHER_FEATURES: tuple[type[Feature], ...] = (LogProbability, RecentPopularity)


def hybrid_feature_names() -> list[str]:
    return [name for kind in HYBRID_FEATURES for name in kind.names]


class Features:
    """Computes the named columns of a table, and no others."""

    def __init__(self, names: Sequence[str], model: Model) -> None:
        self._columns = {name: column for column, name in enumerate(names)}
        kinds = HYBRID_FEATURES + OTHER_FEATURES
        if unknown := set(names).difference(*(kind.names for kind in kinds)):
            raise BundleError(f"the feature {min(unknown)!r} is unknown to this release: upgrade")
        self._features = [
            (kind(model), list(map(self._columns.get, kind.names)))
            for kind in kinds
            if not self._columns.keys().isdisjoint(kind.names)
        ]

    def __call__(self, table: Candidates) -> FeatureTable:
        values = np.empty((len(self._columns), len(table)), dtype=np.float32)
        for feature, columns in self._features:
            for column, computed in zip(columns, feature(table), strict=True):
                if column is not None:
                    values[column] = computed
        return FeatureTable(self._columns, values)
