"""A mode is a choice of candidate sources and a scorer."""

from collections.abc import Callable, Iterable, Sequence

from tigon_models.engines.base import Encoding
from tigon_models.errors import BundleError
from tigon_models.query import Mode, RankedItem
from tigon_models.ranking.candidates import Batch, Candidates
from tigon_models.ranking.features.registry import Features
from tigon_models.ranking.model import Model
from tigon_models.ranking.request import Request
from tigon_models.ranking.scorers import ByFeature, Generative, Popularity, Reranker, Scorer
from tigon_models.ranking.select.boosts import boosted_scores, taste_scores
from tigon_models.ranking.select.listing import Listing
from tigon_models.ranking.select.reasons import Explainer, PairShares, cart_pairs, history_pairs
from tigon_models.ranking.sources.base import CandidateSource
from tigon_models.ranking.sources.baskets import Companions
from tigon_models.ranking.sources.boosted import Boosted
from tigon_models.ranking.sources.counted import Neighbours, Newest, Popular, Trending
from tigon_models.ranking.sources.network import (
    Beam,
    Cold,
    ColdTopUp,
    Dense,
    DenseTopUp,
    GenerativeTopUp,
    Given,
    WideningBeam,
)
from tigon_models.ranking.sources.registry import HYBRID_SOURCES
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_models.ranking.together import Complements

HYBRID_MARGIN = 30  # its first tier holds over a hundred candidates, and serves 40 places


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
        """A tier fills `margin` more places than it is sized for, if its sources find more."""
        self._margin = margin
        self._model, self._catalogue = model, model.catalogue
        self.sources = [*(kind(model) for kind in kinds), Boosted(model)]
        self.features = Features(scorer.features, model)
        self.scorer = scorer
        self._explainer = Explainer(model, scorer, pairs)

    def candidates(
        self, requests: Sequence[Request], encoding: Encoding, watch: Stopwatch
    ) -> list[Candidates]:
        batch = Batch(list(map(Candidates, requests, encoding.queries)), encoding)
        self._retrieve(batch, watch)
        return batch.tables

    def _retrieve(self, batch: Batch, watch: Stopwatch) -> None:
        for source in self.sources:
            source(batch)
            watch.lap(source.stage)
        for table in batch.tables:
            table.close(self._catalogue.numbers)

    def rank(self, table: Candidates) -> list[RankedItem]:
        """Return a request's page, given its first tier. Further tiers are fetched as needed."""
        constraints = table.request.constraints
        listing = Listing(table.request, self._catalogue, self._explainer)
        while True:
            reach = constraints.places + self._margin
            table.features = self.features(table)
            table.scores = boosted_scores(table, self.scorer, reach)
            if (taste := table.request.taste) is not None:
                table.scores = table.scores + taste_scores(table, taste, self._model)
            if listing.extend(table, reach):
                return listing.page()
            if constraints.tops_up and constraints.places > len(constraints.eligible):
                return listing.page()  # the sources know of no more
            table = table.next_tier()
            self._retrieve(Batch([table], Encoding(table.query[None], None)), Stopwatch({}))


def liger(model: Model) -> Stages:
    """LIGER's Algorithm 1: the beam's items and the cold items, ranked by the dense head.

    `Given` and `DenseTopUp` add nothing unless a request names or rules out items, or asks for
    more than those two hold.
    """
    kinds = [Beam, Given, DenseTopUp, Cold]
    return Stages(model, kinds, ByFeature("cosine"))


def generative(model: Model) -> Stages:
    kinds = [WideningBeam, GenerativeTopUp, ColdTopUp]
    return Stages(model, kinds, Generative(model.manifest))


def dense(model: Model) -> Stages:
    return Stages(model, [Given, Dense, Cold], ByFeature("cosine"))


def hybrid(model: Model) -> Stages:
    """The sources and the scorer that training chose, and that the bundle names."""
    chosen, known = model.manifest.hybrid, HYBRID_SOURCES
    if unknown := set(chosen.sources) - known.keys():
        raise BundleError(f"the source {min(unknown)!r} is unknown to this release: upgrade")
    scorer = Reranker(model.bundle)
    return Stages(model, [known[name] for name in chosen.sources], scorer, HYBRID_MARGIN)


def similar(model: Model) -> Stages:
    """For `/similar`, whose query is an item's own vector."""
    return Stages(model, [Dense, Cold], ByFeature("cosine"), pairs=None)


def together(model: Model) -> Stages:
    """For `/together`, whose history is a cart."""
    kinds: list[type[CandidateSource]] = [Companions, Given, Neighbours, Trending]
    kinds += [Dense, Cold] if model.manifest.network.dense_head else [Popular]
    return Stages(model, kinds, Complements(model), HYBRID_MARGIN, cart_pairs)


def fallback(model: Model) -> Stages:
    """For a history with no interest in a known item."""
    return Stages(model, [Popular, Newest], Popularity())


MODES: dict[Mode, Callable[[Model], Stages]] = {
    "hybrid": hybrid,
    "liger": liger,
    "generative": generative,
    "dense": dense,
}
