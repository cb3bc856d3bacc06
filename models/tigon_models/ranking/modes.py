"""A mode is a choice of candidate sources and a scorer."""

from collections.abc import Callable, Iterable, Sequence

from tigon_models.engines.base import Encoding
from tigon_models.errors import BundleError
from tigon_models.query import Mode, RankedItem
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.registry import features_named
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import CandidateSource, Pipeline, Scorer
from tigon_models.ranking.request import Request
from tigon_models.ranking.reranker import Reranker, Sum
from tigon_models.ranking.scorers import Generative
from tigon_models.ranking.select.boosts import boosted_scores, taste_scores
from tigon_models.ranking.select.listing import Listing
from tigon_models.ranking.select.reasons import Explainer, PairShares, cart_pairs, history_pairs
from tigon_models.ranking.sources.backfill import (
    ColdBackfill,
    DenseBackfill,
    GenerativeBackfill,
    WideningBeam,
)
from tigon_models.ranking.sources.baskets import Companions
from tigon_models.ranking.sources.boosted import Boosted
from tigon_models.ranking.sources.popular import Newest, Popular
from tigon_models.ranking.sources.registry import HYBRID_SOURCES
from tigon_models.ranking.sources.retrieval import Beam, Cold, Dense, Given, Neighbours, Trending
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_models.ranking.together import Complements

HYBRID_MARGIN = 30  # its first tier holds over a hundred candidates, and serves 40 positions


class Stages:
    """All that follows the history, for one mode."""

    def __init__(
        self,
        model: Model,
        kinds: Iterable[type[CandidateSource]],
        scorer: Scorer,
        margin: int = 0,
        pairs: PairShares | None = history_pairs,
    ) -> None:
        """A tier fills `margin` more positions than it is sized for, if its sources find more."""
        self._model, self._margin = model, margin
        sources = [*(kind(model) for kind in kinds), Boosted(model)]
        self.pipeline = Pipeline(sources, features_named(scorer.features, model), scorer)
        self._explainer = Explainer(model, scorer, pairs)

    def candidates(
        self, requests: Sequence[Request], encoding: Encoding, watch: Stopwatch, scores: bool = True
    ) -> list[Candidates]:
        """Return the first tier of requests that share a beam, with its features and `scores`."""
        snapshot, asked = self._model.snapshot, zip(requests, encoding.queries, strict=True)
        tables = [Candidates(request, query, snapshot) for request, query in asked]
        self.pipeline.run(tables, encoding, watch, scores)
        return tables

    def select(self, table: Candidates) -> list[RankedItem]:
        """Return a request's page. Only one that its first tier can't fill fetches another."""
        request, constraints, model = table.request, table.request.constraints, self._model
        listing = Listing(request, model.catalogue, self._explainer)
        while True:
            reach = constraints.positions + self._margin
            table.scores = boosted_scores(table, self.pipeline.scorer, reach)
            if request.taste is not None:
                table.scores = table.scores + taste_scores(table, request.taste, model)
            if listing.extend(table, reach):
                return listing.page()
            if constraints.backfills and constraints.positions > len(constraints.eligible):
                return listing.page()  # the sources know of no more
            constraints.next_tier(table.retrieved)
            beam, table = table.beam, Candidates(request, table.query, model.snapshot)
            table.beam = beam
            self.pipeline.run([table], Encoding(table.query[None], None), Stopwatch({}))


def liger(model: Model) -> Stages:
    """LIGER's Algorithm 1: the beam's items and the cold items, ranked by the dense head.

    `Given` and `DenseBackfill` add nothing unless a request names or rules out items, or asks for
    more than those two hold.
    """
    kinds = [Beam, Given, DenseBackfill, Cold]
    return Stages(model, kinds, Sum("cosine"))


def generative(model: Model) -> Stages:
    kinds = [WideningBeam, GenerativeBackfill, ColdBackfill]
    return Stages(model, kinds, Generative(model.manifest))


def dense(model: Model) -> Stages:
    return Stages(model, [Given, Dense, Cold], Sum("cosine"))


def hybrid(model: Model) -> Stages:
    """The sources and the scorer that training chose, and that the bundle names."""
    chosen, known = model.manifest.hybrid, HYBRID_SOURCES
    if unknown := set(chosen.sources) - known.keys():
        raise BundleError(f"the source {min(unknown)!r} is unknown to this release: upgrade")
    scorer = Reranker(model.bundle)
    return Stages(model, [known[name] for name in chosen.sources], scorer, HYBRID_MARGIN)


def similar(model: Model) -> Stages:
    """For `/similar`, whose query is an item's own vector."""
    return Stages(model, [Dense, Cold], Sum("cosine"), pairs=None)


def together(model: Model) -> Stages:
    """For `/together`, whose history is a cart."""
    kinds: list[type[CandidateSource]] = [Companions, Given, Neighbours, Trending]
    kinds += [Dense, Cold] if model.manifest.network.dense_head else [Popular]
    return Stages(model, kinds, Complements(model), HYBRID_MARGIN, cart_pairs)


def fallback(model: Model) -> Stages:
    """For a history with no interest in a known item."""
    return Stages(model, [Popular, Newest], Sum("live_popularity", "item_approval"))


MODES: dict[Mode, Callable[[Model], Stages]] = {
    "hybrid": hybrid,
    "liger": liger,
    "generative": generative,
    "dense": dense,
}
