"""The sources that a bundle's hybrid mode may name. Names are stored, so they never change."""

from tigon_models.ranking.pipeline import CandidateSource
from tigon_models.ranking.sources import retrieval

# What a new model's re-ranker is fitted on. An item's `source` is the first to find it.
HYBRID_SOURCES: dict[str, type[CandidateSource]] = {
    "beam": retrieval.Beam,
    "given": retrieval.Given,
    "history": retrieval.OwnItems,
    "dense": retrieval.WideDense,
    "co_occurrence": retrieval.Neighbours,
    "trending": retrieval.Trending,
    "cold": retrieval.Cold,
}
