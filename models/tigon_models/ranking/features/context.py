"""How a candidate does in the request's context, beside the whole shop."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.pipeline import Feature


class ContextCounts(Feature):
    names = ("context_lift", "context_count")

    def __call__(self, table: Candidates) -> tuple[Floats | float, Floats | float]:
        counts, context = self.model.counts, table.request.constraints.selection.context
        if not context or table.request.history.moment < counts.log_end:
            return 0.0, 0.0  # they can't be read as of a moment in the training log
        lifts, smallest = counts.contexts.lifts(context, table.items, counts.trends)
        return lifts, np.log1p(smallest)
