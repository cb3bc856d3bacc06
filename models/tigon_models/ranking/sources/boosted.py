"""Candidates that a boost favours, which the mode's own sources may have missed."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import NO_INTS, Ints, Mask, best_first
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.sources.base import CandidateSource

FEW = 256  # so many rows are quicker to compare than to search
PER_PLACE = 2


class Boosted(CandidateSource):
    """The favoured items that lead by cosine and boost. It comes last in any mode."""

    label = "boosted"

    def find(self, table: Candidates) -> Ints:
        constraints, catalogue = table.request.constraints, self.model.catalogue
        if not (boosts := constraints.rules.boosts):
            return NO_INTS
        # A factor below 1 favours all the other items.
        favoured = [constraints.eligible & (each.matches == (each.lift > 0)) for each in boosts]
        has_query = self.model.manifest.network.dense_head and len(table.query) > 0
        found = np.fromiter(table.sources, np.int64, len(table))
        short = [each for each in favoured if np.count_nonzero(each[found]) < constraints.pool]
        if not short:
            return NO_INTS
        shortlist = self._nearest(table, short) if has_query else self._popular(table, short)
        missed = np.zeros_like(constraints.eligible)  # far quicker than `setdiff1d`
        missed[np.concatenate(shortlist)] = True
        missed[found] = False
        rows = missed.nonzero()[0]
        if has_query:
            temperature = np.float32(self.model.manifest.network.temperature)
            scores = catalogue.unit_vectors.take(rows) @ table.query / temperature
        else:
            scores = np.log1p(self.model.popularity.of(rows))
        scores = scores + constraints.rules.lifts(rows)
        return rows[best_first(scores, PER_PLACE * constraints.pool)]

    def _nearest(self, table: Candidates, masks: Sequence[Mask]) -> list[Ints]:
        catalogue, pool = self.model.catalogue, table.request.constraints.pool
        sizes = list(map(np.count_nonzero, masks))
        shortlist = [
            mask.nonzero()[0] for mask, size in zip(masks, sizes, strict=True) if size <= FEW
        ]
        if wide := [mask for mask, size in zip(masks, sizes, strict=True) if size > FEW]:
            queries = np.tile(table.query, (len(wide), 1))
            for index in (catalogue.warm_index, *catalogue.cold_indexes):
                if len(index.vectors):
                    shortlist += index.nearest(queries, [pool] * len(wide), wide)
        return shortlist

    def _popular(self, table: Candidates, masks: Sequence[Mask]) -> list[Ints]:
        first, pool = self.model.catalogue.warm_count, table.request.constraints.pool
        newest = [mask[first:].nonzero()[0][-pool:] + first for mask in masks]
        return [self.model.popularity.best(mask, pool) for mask in masks] + newest
