"""Adds to a tier's scores what a request's boosts and its user's taste give."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import Scorer

TASTE = 0.25  # of the dense head's logit, so that the asked items still decide


def boosted_scores(table: Candidates, scorer: Scorer, reach: int) -> Floats:
    """What a boost brought in changes no other score, and starts no higher than the last of the
    tier's `reach` positions. So it never displaces an item that the same boost matches."""
    scores, rules = table.scores, table.request.constraints.rules
    if not rules.boosts:
        return scores
    if 0 < (retrieved := table.retrieved) < len(table):
        scores[:retrieved] = plain = scorer.rescore(table, table.features.values[:, :retrieved])
        floor = np.sort(plain)[-min(reach, retrieved)]
        scores[retrieved:] = np.minimum(scores[retrieved:], floor)
    return scores + rules.lifts(table.rows)


def taste_scores(table: Candidates, taste: Floats, model: Model) -> Floats:
    cosines: Floats = model.catalogue.unit_vectors.take(table.rows) @ taste
    return cosines * np.float32(TASTE / model.manifest.network.temperature)
