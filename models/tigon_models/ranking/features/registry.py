"""Every feature that a scorer may name."""

from collections.abc import Sequence

from tigon_models.errors import BundleError
from tigon_models.ranking.features import baskets, context, generator, history, items, likeness
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import Feature, FeatureSet

# What a new model's re-ranker is fitted on.
HYBRID_FEATURES: tuple[type[Feature], ...] = (
    likeness.Cosine,
    likeness.BeamScore,
    likeness.NetworkView,
    likeness.TextLikeness,
    history.User,
    history.OwnCounts,
    history.OwnTiming,
    history.Freshness,
    items.Trends,
    items.Ages,
    items.TypeRates,
    items.SessionTrends,
    items.PredictedType,
    items.Habits,
    items.CoOccurrence,
    items.Shift,
    items.Approval,
    likeness.Ratings,
)
OTHER_FEATURES: tuple[type[Feature], ...] = (
    generator.LogProbability,
    likeness.NoEvents,
    items.LivePopularity,
    baskets.Baskets,
    context.ContextCounts,  # fitted on only where the log has context
)


def hybrid_feature_names() -> list[str]:
    return [name for kind in HYBRID_FEATURES for name in kind.names]


def features_named(names: Sequence[str], model: Model) -> FeatureSet:
    kinds = HYBRID_FEATURES + OTHER_FEATURES
    if unknown := set(names).difference(*(kind.names for kind in kinds)):
        raise BundleError(f"the feature {min(unknown)!r} is unknown to this release: upgrade")
    return FeatureSet([kind(model) for kind in kinds if set(names) & set(kind.names)], names)
