"""Candidates from the counts: what goes with the history, and what is selling."""

import numpy as np

from tigon_models.arrays import NO_INTS, Ints, Mask
from tigon_models.catalogue.numbers import NO_ROW
from tigon_models.counts.trends import HALF_LIVES
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.history_pairs import read_pairs
from tigon_models.ranking.sources.base import CandidateSource

NEIGHBOURS, DEPTH = 45, 48  # how many in all, and how many of an item's from the log vote
WEAKEST_VOTE = 0.1  # of the newest item's
KIND_WEIGHTS = np.array([1, 0.5, 1], dtype=np.float32)  # after, before, next
TRENDING = np.array([[8], [15], [15], [10], [15], [8], [0]])  # for each half-life
ALL_TRENDING, USUAL_DEPTH = TRENDING.sum(), 24  # only a filter makes it look further


class CountedSource(CandidateSource):
    def rows_of(self, numbers: Ints, table: Candidates) -> tuple[Ints, Mask]:
        """Return items' rows, and which of them may be listed."""
        rows = self.model.catalogue.numbers.rows(numbers)
        return rows, table.request.constraints.eligible.take(rows) & (rows != NO_ROW)


class Neighbours(CountedSource):
    """The items that most often go with the recent ones: in training, and lately."""

    label = "co_occurrence"

    def find(self, table: Candidates) -> Ints:
        history = table.request.history
        pairs, recency = read_pairs(history, self.model), history.recent.weights[1]
        voting = (recency > recency.max() * WEAKEST_VOTE).nonzero()[0]
        depth = pairs.live_width + DEPTH
        numbers, tables = pairs.neighbours.take(voting, 0)[:, :depth].ravel(), pairs.tables[:depth]
        votes = pairs.weights.take(voting, 0)[:, :depth] @ KIND_WEIGHTS
        # A recent pair is one among few, so each table's votes are shares of an item's own.
        votes *= recency.take(voting)[:, None] / (votes @ tables + 5) @ tables.T
        # An item's votes all go to one of its positions.
        sums = np.bincount(self.model.positions(numbers, numbers) - 1, votes.ravel())
        rows, eligible = self.rows_of(numbers.take(voted := (sums > 0).nonzero()[0]), table)
        rows, sums = rows[eligible], sums.take(voted[eligible])
        return (
            rows if len(rows) <= NEIGHBOURS else rows[sums.argpartition(-NEIGHBOURS)[-NEIGHBOURS:]]
        )


class Trending(CountedSource):
    label = "trending"

    def find(self, table: Candidates) -> Ints:
        counts = self.model.counts
        if counts.is_past(table.request.history.moment):
            return NO_INTS
        for depth in (USUAL_DEPTH, None):
            rows, eligible = self.rows_of(counts.trends.leaders()[:, :depth], table)
            if len(found := rows[eligible & (eligible.cumsum(axis=1) <= TRENDING)]) == ALL_TRENDING:
                break
        return found


class Popular(CountedSource):
    """For an empty history: the items that lead the trend, and those that led in training."""

    label = "popular"

    def find(self, table: Candidates) -> Ints:
        constraints = table.request.constraints
        usual = self.model.popularity.best(constraints.eligible, constraints.pool)
        return np.append(self._leaders(table), usual)

    def _leaders(self, table: Candidates) -> Ints:
        constraints, model = table.request.constraints, self.model
        trends = model.counts.trends
        half_life = list(HALF_LIVES).index(model.manifest.hybrid.popular_half_life)
        rows, eligible = self.rows_of(trends.leaders()[half_life], table)
        warm = model.catalogue.warm_count
        if np.count_nonzero(rows[eligible] < warm) >= constraints.pool:
            return rows[eligible]
        numbers = model.catalogue.numbers.of_rows(np.flatnonzero(constraints.eligible))
        rows = model.catalogue.numbers.rows(trends.ranked(numbers)[half_life])
        return np.append(*(rows[kind][: constraints.pool] for kind in (rows < warm, rows >= warm)))


class Newest(CandidateSource):
    """The cold items of the newest rows."""

    label = "new"

    def find(self, table: Candidates) -> Ints:
        constraints, first = table.request.constraints, self.model.catalogue.warm_count
        return np.flatnonzero(constraints.eligible[first:])[::-1][: constraints.pool] + first
