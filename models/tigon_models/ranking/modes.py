"""A mode is a choice of candidate sources and a scorer."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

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
from tigon_models.ranking.select.merging import with_unknown
from tigon_models.ranking.select.reasons import Explainer, PairShares, cart_pairs, history_pairs
from tigon_models.ranking.shown.feedback import Feedback
from tigon_models.ranking.shown.given import EveryCandidate, ListReranker, reranks
from tigon_models.ranking.sources.backfill import (
    ColdBackfill,
    DenseBackfill,
    GenerativeBackfill,
    WideningBeam,
)
from tigon_models.ranking.sources.baskets import Companions
from tigon_models.ranking.sources.boosted import Boosted
from tigon_models.ranking.sources.context import ContextLeaders
from tigon_models.ranking.sources.popular import Newest, Popular
from tigon_models.ranking.sources.registry import HYBRID_SOURCES
from tigon_models.ranking.sources.retrieval import Beam, Cold, Dense, Given, Neighbours, Trending
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_models.ranking.together import Complements

HYBRID_MARGIN = 30  # its first tier holds over a hundred candidates, and serves 40 positions
CONTEXT_WEIGHT = 0.5  # for a re-ranker that was fitted without context


class Stages:
    """All that follows the history, for one mode."""

    def __init__(
        self,
        model: Model,
        kinds: Iterable[type[CandidateSource]],
        scorer: Scorer,
        margin: int = 0,
        pairs: PairShares | None = history_pairs,
        feedback: Feedback | None = None,
    ) -> None:
        """A tier fills `margin` more positions than it is sized for, if its sources find more.

        Only stages with `feedback` heed shown lists, context and a given order.
        """
        self._model, self._margin, self._feedback = model, margin, feedback
        if feedback:
            kinds = [*kinds, ContextLeaders, EveryCandidate]
            self.list_reranker = ListReranker(model)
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
        if self._feedback and reranks(table.request, self._model):
            return self._rerank(table)
        request, constraints, model = table.request, table.request.constraints, self._model
        listing = Listing(request, model.catalogue, self._explainer)
        while True:
            reach = constraints.positions + self._margin
            table.scores = boosted_scores(table, self.pipeline.scorer, reach)
            if self._feedback:
                table.scores = self._feedback(table)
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

    def _rerank(self, table: Candidates) -> list[RankedItem]:
        """The table holds every candidate that the catalogue has."""
        constraints, given = table.request.constraints, self.list_reranker.read(table)
        scores, selection = self.list_reranker.scores(given), constraints.selection
        catalogue, size = self._model.catalogue, len(table)
        table.scores = scores[:size]
        if constraints.rules.boosts:
            table.scores = table.scores + constraints.rules.lifts(table.rows)
        if unknown := dict(zip(given.item_ids[size:], scores[size:].tolist(), strict=True)):
            constraints.selection = replace(selection, offset=0, k=selection.offset + selection.k)
        listing = Listing(table.request, catalogue, self._explainer)
        listing.extend(table, size)
        if not unknown:
            return listing.page()
        pinned = {catalogue.item_ids[row]: at for at, row in constraints.rules.pins.items()}
        return with_unknown(listing.page(), unknown, pinned, selection)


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
    feedback = Feedback(model, 0 if "context_lift" in chosen.features else CONTEXT_WEIGHT)
    kinds = [known[name] for name in chosen.sources]
    return Stages(model, kinds, scorer, HYBRID_MARGIN, feedback=feedback)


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
    scorer = Sum("live_popularity", "item_approval")
    return Stages(model, [Popular, Newest], scorer, feedback=Feedback(model, context_weight=1))


MODES: dict[Mode, Callable[[Model], Stages]] = {
    "hybrid": hybrid,
    "liger": liger,
    "generative": generative,
    "dense": dense,
}
