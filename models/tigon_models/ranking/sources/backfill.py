"""More candidates for the papers' modes, where their own are too few for a list."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import NO_INTS, Ints
from tigon_models.engines.base import LOWEST_LOG_PROBABILITY, Encoding
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.model import Model
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.pipeline import CandidateSource
from tigon_models.ranking.request import cold_bounds
from tigon_models.ranking.sources.retrieval import Beam, Cold

WIDEST_RETRY = 1024


class WideningBeam(Beam):
    """The beam, run again wider where exclusions left it short."""

    def prepare(self, tables: Sequence[Candidates], encoding: Encoding) -> None:
        super().prepare(tables, encoding)
        for table in tables:
            request, constraints = table.request, table.request.constraints
            if not constraints.backfills or constraints.is_given or table.beam is None:
                continue
            rows, scores = table.beam
            found = np.count_nonzero(constraints.eligible[rows[scores > LOWEST_LOG_PROBABILITY]])
            if found < constraints.positions and request.beam < WIDEST_RETRY:
                alone = self.model.engine.encode(network_input([request.history], self.model))
                wider = min(4 * max(request.beam, constraints.positions), WIDEST_RETRY)
                self.generate([table], alone, wider)
                super().prepare([table], alone)


class ColdBackfill(Cold):
    """The cold items, for a mode that lists them only after every warm one."""

    def applies(self, table: Candidates) -> bool:
        return table.request.constraints.backfills


class DenseBackfill(CandidateSource):
    """Just enough of the nearest warm items to fill a list that beam and cold items can't."""

    label = "dense"

    def applies(self, table: Candidates) -> bool:
        return table.request.constraints.backfills

    def find(self, table: Candidates) -> Ints:
        constraints = table.request.constraints
        most_cold = cold_bounds(constraints.selection, constraints.positions)[1]
        missing = constraints.positions - len(table) - min(constraints.eligible.cold, most_cold)
        if missing <= 0:
            return NO_INTS
        nearest = _nearest(table, self.model)
        return nearest[~np.isin(nearest, table.rows)][:missing]


class GenerativeBackfill(CandidateSource):
    """More for the generator to score where its beam is short: given, near or popular items."""

    label = "generated"

    def applies(self, table: Candidates) -> bool:
        return table.request.constraints.backfills or table.request.constraints.is_given

    def find(self, table: Candidates) -> Ints:
        constraints, model = table.request.constraints, self.model
        if constraints.is_given:
            return constraints.eligible.rows()[: constraints.eligible.warm]
        if len(table) >= constraints.positions:
            return NO_INTS
        if model.manifest.network.dense_head:
            return _nearest(table, model)
        return model.popularity.best(constraints.eligible, max(constraints.positions, WIDEST_RETRY))


def _nearest(table: Candidates, model: Model) -> Ints:
    constraints = table.request.constraints
    return model.catalogue.warm_index.nearest(table.query, constraints.pool, constraints.eligible)
