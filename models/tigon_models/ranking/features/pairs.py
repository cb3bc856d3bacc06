"""How often a candidate has come just after, or before, the history's recent items."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.counts.pairs import AFTER, BEFORE, Pairs
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.ranking.model import Model

_SPANS = ("last", "recent", "older")  # as `History.recent` weighs the items


def _names(prefix: str) -> tuple[str, ...]:
    return tuple(
        f"{prefix}_{kind}_{span}" for kind in ("after", "before", "share") for span in _SPANS
    )


class TrainingPairs(Feature):
    names = _names("pairs")

    def __call__(self, table: Candidates) -> Columns:
        return list(_evidence(self.model.counts.pairs, table, self.model))


class RecentPairs(Feature):
    names = _names("recent_pairs")

    def __call__(self, table: Candidates) -> Columns:
        counts = self.model.counts
        if counts.is_past(table.request.history.moment):  # they can't be read as of then
            return [0] * len(self.names)
        return list(_evidence(counts.recent_pairs, table, self.model))


def _evidence(pairs: Pairs, table: Candidates, model: Model) -> Floats:
    """Return [names, candidates]: PCTM's sums of log counts each way, and the pairs' share."""
    recent = table.request.history.recent
    items = model.catalogue.numbers.of_rows(recent.rows)
    neighbours, weights = pairs.read(items, model.counts.trends.latest)
    both = weights[:, :, AFTER] + weights[:, :, BEFORE]
    places = model.places(neighbours, table.numbers)
    cells = ((places > 0) & (both > 0)).nonzero()
    owners, columns = cells[0], places[cells] - 1
    evidence = np.zeros((3, len(items), len(table)), dtype=np.float32)
    evidence[:2, owners, columns] = np.log1p(weights[cells]).T
    evidence[2, owners, columns] = both[cells] / (both.sum(axis=1) + 10)[owners]
    sums: Floats = np.sqrt(recent.weights @ evidence).reshape(-1, len(table))
    return sums
