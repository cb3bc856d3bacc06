"""Candidates that a boost favours, which the mode's own sources may have missed."""

import numpy as np

from tigon_models.arrays import NO_INTS, Ints, Mask
from tigon_models.kernels.containers import best_first, positions_in
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.pipeline import CandidateSource
from tigon_models.search.eligible import Eligible

FEW = 256  # so many rows are quicker to compare than to search
PER_PLACE = 2


class Boosted(CandidateSource):
    """The favoured items that lead by cosine and boost. It comes last in any mode."""

    label = "boosted"

    def applies(self, table: Candidates) -> bool:
        return bool(table.request.constraints.rules.boosts)

    def find(self, table: Candidates) -> Ints:
        constraints, catalogue = table.request.constraints, self.model.catalogue
        has_query = self.model.manifest.network.dense_head and len(table.query) > 0
        eligible, found, shortlist = constraints.eligible.mask(), table.rows, [NO_INTS]
        for boost in constraints.rules.boosts:
            # A factor below 1 favours all the other items.
            if np.count_nonzero(boost.matches[found] == (boost.lift > 0)) < constraints.pool:
                favoured = eligible & (boost.matches == (boost.lift > 0))
                shortlist += self._leaders(table, favoured, has_query)
        rows = np.unique(np.concatenate(shortlist))
        rows = rows[positions_in(rows, found) < 0]
        if has_query:
            temperature = np.float32(self.model.manifest.network.temperature)
            scores = catalogue.unit_vectors.take(rows) @ table.query / temperature
        else:
            scores = np.log1p(self.model.popularity.of(rows))
        scores = scores + constraints.rules.lifts(rows)
        return rows[best_first(scores, PER_PLACE * constraints.pool)]

    def _leaders(self, table: Candidates, mask: Mask, has_query: bool) -> list[Ints]:
        catalogue, pool = self.model.catalogue, table.request.constraints.pool
        favoured = Eligible(mask, catalogue.warm_count)
        if not has_query:
            return [self.model.popularity.best(favoured, pool), favoured.newest(pool)]
        if favoured.warm + favoured.cold <= FEW:
            return [mask.nonzero()[0]]
        indexes = catalogue.warm_index, *catalogue.cold_indexes
        return [index.nearest(table.query, pool, favoured) for index in indexes]
