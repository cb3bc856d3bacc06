"""What the SID head says about each candidate, whether or not the beam found it."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.pipeline import Feature

SCORED_AT_ONCE = 1024


class LogProbability(Feature):
    """The SID head's score of each warm row, decoded again for those that the beam missed."""

    names = ("log_probability",)

    def __call__(self, table: Candidates) -> list[Floats]:
        model, generated = self.model, len(table.beam_log_probabilities)
        scores = np.zeros(len(table), dtype=np.float32)
        scores[:generated] = table.beam_log_probabilities
        missed = np.flatnonzero(table.rows < model.catalogue.warm_count)[generated:]
        if len(missed):
            encoding = model.engine.encode(network_input([table.request.history], model))
            for block in np.split(missed, range(SCORED_AT_ONCE, len(missed), SCORED_AT_ONCE)):
                scores[block] = model.engine.score(encoding, table.rows[None, block])[0]
        return [scores]
