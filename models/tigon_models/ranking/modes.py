"""A mode is a choice of candidate sources and a scorer."""

from collections.abc import Callable, Iterable, Sequence

from tigon_models.engines.base import Encoding
from tigon_models.errors import BundleError
from tigon_models.query import Mode, RankedItem
from tigon_models.ranking import sources
from tigon_models.ranking.candidates import Batch, Candidates
from tigon_models.ranking.features import Features
from tigon_models.ranking.model import Model
from tigon_models.ranking.request import Request
from tigon_models.ranking.scorers import ByFeature, Generative, Linear, Scorer
from tigon_models.ranking.select import select
from tigon_models.ranking.stopwatch import Stopwatch


class Stages:
    """All that follows the history, for one mode."""

    def __init__(
        self, model: Model, kinds: Iterable[type[sources.CandidateSource]], scorer: Scorer
    ) -> None:
        self._catalogue = model.catalogue
        self.sources = [kind(model) for kind in kinds]
        self.features = Features(scorer.features, model)
        self.scorer = scorer

    def candidates(
        self, requests: Sequence[Request], encoding: Encoding, watch: Stopwatch
    ) -> list[Candidates]:
        batch = Batch(list(map(Candidates, requests, encoding.queries)), encoding)
        for source in self.sources:
            source(batch)
            watch.lap(source.stage)
        for table in batch.tables:
            table.close()
        return batch.tables

    def rank(self, table: Candidates) -> list[RankedItem]:
        table.features = self.features(table)
        table.scores = self.scorer(table)
        return select(table, self._catalogue)


def liger(model: Model) -> Stages:
    """LIGER's Algorithm 1: the beam's items and the cold items, ranked by the dense head.

    `Given` and `DenseTopUp` add nothing unless a request names or rules out items, or asks for
    more than those two hold.
    """
    kinds = [sources.Beam, sources.Given, sources.DenseTopUp, sources.Cold]
    return Stages(model, kinds, ByFeature("cosine"))


def generative(model: Model) -> Stages:
    kinds = [sources.WideningBeam, sources.GenerativeTopUp, sources.Cold]
    return Stages(model, kinds, Generative(model.manifest))


def dense(model: Model) -> Stages:
    return Stages(model, [sources.Given, sources.Dense, sources.Cold], ByFeature("cosine"))


def hybrid(model: Model) -> Stages:
    """The sources and the scorer that training chose, and that the bundle names."""
    names = model.manifest.hybrid.sources
    if unknown := set(names) - sources.SOURCES.keys():
        raise BundleError(f"the source {min(unknown)!r} is unknown to this release: upgrade")
    return Stages(model, [sources.SOURCES[name] for name in names], Linear(model.manifest))


def similar(model: Model) -> Stages:
    """For `/similar`, whose query is an item's own vector."""
    return Stages(model, [sources.Dense, sources.Cold], ByFeature("cosine"))


def fallback(model: Model) -> Stages:
    """For a history with no known item."""
    return Stages(model, [sources.Popular, sources.Newest], ByFeature("recent_popularity"))


MODES: dict[Mode, Callable[[Model], Stages]] = {
    "hybrid": hybrid,
    "liger": liger,
    "generative": generative,
    "dense": dense,
}
