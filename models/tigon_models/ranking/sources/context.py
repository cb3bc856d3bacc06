"""The bestsellers of a request's context."""

import numpy as np

from tigon_models.arrays import NO_INTS, Ints
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.pipeline import CandidateSource

MARGIN = 20  # for each field, beyond the positions to fill


class ContextLeaders(CandidateSource):
    label = "popular"

    def applies(self, table: Candidates) -> bool:
        request = table.request
        has_context = bool(request.constraints.selection.context)
        return has_context and request.history.moment >= self.model.counts.log_end

    def find(self, table: Candidates) -> Ints:
        constraints, found = table.request.constraints, [NO_INTS]
        for items in self.model.counts.contexts.leaders(constraints.selection.context or {}):
            rows = self.model.catalogue.item_indexes.rows(items)
            found.append(rows[constraints.eligible[rows]][: constraints.pool + MARGIN])
        return np.concatenate(found)
