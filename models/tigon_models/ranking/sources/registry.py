"""The sources that a bundle's hybrid mode may name. Names are stored, so they never change."""

from tigon_models.ranking.sources import counted, network, seen
from tigon_models.ranking.sources.base import CandidateSource

# What a new model's re-ranker is fitted on. An item's `source` is the first to find it.
HYBRID_SOURCES: dict[str, type[CandidateSource]] = {
    "beam": network.Beam,
    "given": network.Given,
    "history": seen.OwnItems,
    "dense": network.WideDense,
    "co_occurrence": counted.Neighbours,
    "trending": counted.Trending,
    "cold": network.Cold,
}
