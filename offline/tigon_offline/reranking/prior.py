"""The hybrid mode before anything is fitted."""

from tigon_models.bundle.manifest import Hybrid
from tigon_models.ranking.features import hybrid_feature_names
from tigon_models.ranking.sources import SOURCES

PRIOR_WEIGHTS = {"cosine": 1.0, "generator": 0.3}


def prior_hybrid(exclude_seen: bool, cold_offset: float) -> Hybrid:
    features = hybrid_feature_names()
    weights = [PRIOR_WEIGHTS.get(name, 0.0) for name in features]
    return Hybrid(
        sources=[name for name in SOURCES if name != "seen" or not exclude_seen],
        features=features,
        weights=weights,
        weights_with_now=weights,
        cold_offset=cold_offset,
    )
