"""Every feature, and the stage that computes those that a scorer names."""

from collections.abc import Sequence

import numpy as np

from tigon_models.errors import BundleError
from tigon_models.ranking.candidates import Candidates, FeatureTable
from tigon_models.ranking.features import (
    baskets,
    freshness,
    history,
    items,
    network,
    pairs,
    ratings,
    text,
)
from tigon_models.ranking.features.base import Feature
from tigon_models.ranking.model import Model

# What a new model's re-ranker is fitted on.
HYBRID_FEATURES: tuple[type[Feature], ...] = (
    network.Cosine,
    network.BeamScore,
    network.NetworkView,
    text.TextLikeness,
    history.User,
    history.UserAndItem,
    freshness.Freshness,
    items.Trends,
    items.SessionTrends,
    items.PredictedType,
    items.Habits,
    pairs.CoOccurrence,
    items.Shift,
    items.Approval,
    ratings.Ratings,
)
OTHER_FEATURES: tuple[type[Feature], ...] = (
    network.LogProbability,
    text.NoEvents,
    items.LivePopularity,
    baskets.Baskets,
)


def hybrid_feature_names() -> list[str]:
    return [name for kind in HYBRID_FEATURES for name in kind.names]


class Features:
    """Computes the named columns of a table, and no others."""

    def __init__(self, names: Sequence[str], model: Model) -> None:
        self._columns = {name: column for column, name in enumerate(names)}
        kinds = HYBRID_FEATURES + OTHER_FEATURES
        if unknown := set(names).difference(*(kind.names for kind in kinds)):
            raise BundleError(f"the feature {min(unknown)!r} is unknown to this release: upgrade")
        kinds = tuple(kind for kind in kinds if not self._columns.keys().isdisjoint(kind.names))
        computed = [name for kind in kinds for name in kind.names]
        self._features = [(kind(model), computed.index(kind.names[0])) for kind in kinds]
        self._computed = len(computed)
        self._wanted = np.array([computed.index(name) for name in names])

    def __call__(self, table: Candidates) -> FeatureTable:
        values = np.empty((self._computed, len(table)), dtype=np.float32)
        for feature, first in self._features:
            computed = feature(table)
            if isinstance(computed, np.ndarray):
                values[first : first + len(feature.names)] = computed
            else:
                for position, column in enumerate(computed, first):
                    values[position] = column
        return FeatureTable(self._columns, values.take(self._wanted, axis=0))
