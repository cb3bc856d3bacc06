"""How often a candidate has come just after, or before, the history's recent items."""

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.counts.pairs import Pairs
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.ranking.history import History
from tigon_models.ranking.model import Model

_KINDS = ("after", "before", "next", "share")
_SPANS = ("last", "recent", "older")  # as `History.recent` weighs the items


def _names(prefix: str) -> tuple[str, ...]:
    return tuple(f"{prefix}_{kind}_{span}" for kind in _KINDS for span in _SPANS)


class TrainingPairs(Feature):
    names = _names("pairs")

    def __call__(self, table: Candidates) -> Columns:
        return _evidence(self.model.counts.pairs, table, self.model)


class RecentPairs(Feature):
    names = _names("recent_pairs")

    def __call__(self, table: Candidates) -> Columns:
        counts = self.model.counts
        if counts.is_past(table.request.history.moment):  # they can't be read as of then
            return np.zeros((len(self.names), 1))
        return _evidence(counts.recent_pairs, table, self.model)


def _evidence(pairs: Pairs, table: Candidates, model: Model) -> Floats:
    """Return [names, candidates]: PCTM's sums of each kind's log counts, then their share."""
    history = table.request.history
    sums = history.recent.weights @ pair_evidence(pairs, history, table.numbers, model)
    columns: Floats = np.sqrt(sums).reshape(len(_KINDS) * len(_SPANS), len(table))
    return columns


def pair_evidence(pairs: Pairs, history: History, numbers: Ints, model: Model) -> Floats:
    """Return what each recent item says for each of some items: [kinds, recent, items]."""
    items = model.catalogue.numbers.of_rows(history.recent.rows)
    neighbours, weights = pairs.read(items, model.counts.trends.latest)
    places = model.places(neighbours, numbers).ravel()
    totals = weights.reshape(len(items), -1).sum(axis=1) + 10
    weights = weights.reshape(len(places), -1)
    hits = places.nonzero()[0]
    hits = hits[weights.take(hits, axis=0).any(axis=1)]
    owners, found = hits // neighbours.shape[1], weights.take(hits, axis=0).T
    evidence = np.zeros((len(_KINDS), len(items) * len(numbers)), dtype=np.float32)
    cells = owners * len(numbers) + places.take(hits) - 1
    evidence[:-1, cells] = np.log1p(found)
    evidence[-1, cells] = found.sum(axis=0) / totals.take(owners)
    return evidence.reshape(len(_KINDS), len(items), len(numbers))
