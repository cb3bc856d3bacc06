"""Candidates for an empty history."""

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.counts.trends import HALF_LIVES
from tigon_models.kernels.containers import best_first
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.pipeline import CandidateSource


class Popular(CandidateSource):
    """The items that lead the trend, and those that led in training."""

    label = "popular"

    def find(self, table: Candidates) -> Ints:
        constraints = table.request.constraints
        usual = self.model.popularity.best(constraints.eligible, constraints.pool)
        return np.append(self._leaders(table), usual)

    def _leaders(self, table: Candidates) -> Ints:
        constraints, model = table.request.constraints, self.model
        trends, indexes = model.counts.trends, model.catalogue.item_indexes
        span = list(HALF_LIVES).index(model.manifest.hybrid.popular_half_life)
        rows = indexes.rows(trends.leaders()[span])
        rows, warm = rows[constraints.eligible[rows]], model.catalogue.warm_count
        if np.count_nonzero(rows < warm) >= constraints.pool:
            return rows
        rows = constraints.eligible.rows()  # a filter has left too few of the leaders
        best = (
            each[best_first(trends.log_counts(indexes.of_rows(each), span), constraints.pool)]
            for each in (rows[rows < warm], rows[rows >= warm])
        )
        return np.append(*best)


class Newest(CandidateSource):
    """The cold items of the newest rows."""

    label = "new"

    def find(self, table: Candidates) -> Ints:
        constraints = table.request.constraints
        return constraints.eligible.newest(constraints.pool)
