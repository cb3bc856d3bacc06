"""Candidates from the user's own history."""

import numpy as np

from tigon_models.arrays import NO_INTS, Ints, best_first
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.sources.base import CandidateSource

NEWEST, FAVOURITES = 20, 60
FAVOURITE_DECAY = 0.97  # for each visit since


class OwnItems(CandidateSource):
    """The newest items, and those that the user comes back to most."""

    label = "history"

    def find(self, table: Candidates) -> Ints:
        history = table.request.history
        if not len(events := table.request.constraints.eligible[history.rows].nonzero()[0]):
            return NO_INTS
        rows = history.rows[events]
        if len(rows) <= NEWEST + FAVOURITES:
            return rows[::-1]
        distinct, positions = np.unique(rows, return_inverse=True)
        weights = FAVOURITE_DECAY ** (history.visits[-1] - history.visits[events]) + 0.1
        favourites = best_first(np.bincount(positions, weights).astype(np.float32), FAVOURITES)
        return np.append(rows[: -NEWEST - 1 : -1], distinct[favourites])
