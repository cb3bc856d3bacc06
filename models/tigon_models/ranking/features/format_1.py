"""The features of format 1 bundles, as those were fitted."""

import numpy as np

from tigon_models.counts.format_1 import FrozenCounts
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.ranking.model import Model

RECENCY_WEIGHTS = (0.7 ** np.arange(4, -1, -1)).astype(np.float32)  # of the last five events


class Format1(Feature):
    names = ("text", "seen", "co_occurrence", "popularity", "weekly_trend", "monthly_trend")

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._counts = FrozenCounts(model.bundle.arrays("signals"))

    def __call__(self, table: Candidates) -> Columns:
        history, rows, texts = table.request.history, table.rows, self.model.catalogue.texts
        recent = history.rows[-len(RECENCY_WEIGHTS) :]
        weights, seen = RECENCY_WEIGHTS[-len(recent) :], np.sort(history.rows)
        return [
            texts.take(rows) @ ((weights / weights.sum()) @ texts.take(recent)),
            np.log2(1 + seen.searchsorted(rows, "right") - seen.searchsorted(rows)),
            np.log(self._counts.affinity(recent, weights, rows) + 0.03),
            self._counts.log_counts.take(rows, mode="clip"),
            *np.log(self._counts.trends(history.moment, rows) + 0.5),
        ]
