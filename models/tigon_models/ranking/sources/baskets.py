"""Candidates from the training log's baskets."""

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.kernels.containers import best_first, positions_in
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.history import History
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import CandidateSource

COMPANIONS = 80


def companions(history: History, model: Model) -> tuple[Ints, Floats]:
    """Return the indexes of the items that shared a basket with the recent ones, and how often."""
    recent = history.recent
    pairs = model.counts.baskets.read(model.catalogue.item_indexes.of_rows(recent.rows))
    votes = pairs.shares.sum(axis=1) * recent.weights[0].take(pairs.owners)
    # An item's votes all go to one of its positions.
    sums = np.bincount(positions_in(pairs.items, pairs.items), votes).astype(np.float32)
    return pairs.items.take(voted := sums.nonzero()[0]), sums.take(voted)


class Companions(CandidateSource):
    label = "co_occurrence"

    def find(self, table: Candidates) -> Ints:
        items, votes = companions(table.request.history, self.model)
        rows = self.model.catalogue.item_indexes.rows(items)
        eligible = table.request.constraints.eligible[rows]
        return rows[eligible][best_first(votes[eligible], COMPANIONS)]
