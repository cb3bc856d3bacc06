"""How often a candidate has come just after, or before, the history's recent items."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.ranking.history_pairs import EVIDENCE, TABLES, pair_evidence

_SPANS = ("last", "recent", "older")  # as `History.recent` weighs the items


class CoOccurrence(Feature):
    names = tuple(f"{t}_{kind}_{span}" for kind in EVIDENCE for span in _SPANS for t in TABLES)

    def __call__(self, table: Candidates) -> Columns:
        history = table.request.history
        evidence = pair_evidence(history, table.numbers, self.model)
        sums = history.recent.weights @ evidence.reshape(
            *evidence.shape[:2], len(TABLES) * len(table)
        )
        columns: Floats = np.sqrt(sums).reshape(len(self.names), len(table))
        return columns
