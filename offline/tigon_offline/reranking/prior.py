"""The hybrid mode before anything is fitted."""

from tigon_models.bundle.manifest import Hybrid
from tigon_models.errors import InputError
from tigon_models.ranking.features.context import ContextCounts
from tigon_models.ranking.features.items import SessionTrends
from tigon_models.ranking.features.registry import hybrid_feature_names
from tigon_models.ranking.sources.registry import HYBRID_SOURCES
from tigon_models.timestamps import DAY

_PRIOR_WEIGHTS = {
    "cosine": 0.6,
    "generator": 0.2,
    "text_recent": 1.0,
    "pairs_after_recent": 1.0,
    "trend_7d": 0.2,
    "trend_shift": 1.0,
    "silence": -1.0,
    "predicted_type_rate": 0.5,
    "context_lift": 0.5,
}


def prior_weights(features: list[str], *, repeats: bool) -> list[float]:
    """Where a fit starts, and what a log too small to fit on gets."""
    own = {"own_visits_slow": 1.0} if repeats else {"own": -12.0}
    return [(_PRIOR_WEIGHTS | own).get(name, 0.0) for name in features]


def unfitted_hybrid(
    without: tuple[str, ...],
    cold_offset: float = 0.0,
    resolution: int = 1,
    has_context: bool = False,
) -> Hybrid:
    """A log whose times have a `resolution` of a day shows no sessions to learn from."""
    features = hybrid_feature_names()
    if unknown := set(without).difference(features, HYBRID_SOURCES.keys() - {"given", "cold"}):
        raise InputError(f"ranking.without: {min(unknown)!r} is no feature or optional source")
    if has_context:
        features += ContextCounts.names
    if resolution >= DAY:
        without += SessionTrends.names
    return Hybrid(
        sources=[name for name in HYBRID_SOURCES if name not in without],
        features=[name for name in features if name not in without],
        cold_offset=cold_offset,
        popular_half_life="7d",
    )
