"""Scores a tier, and multiplies the odds of the items that a boost matches."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.scorers import Scorer


def boosted_scores(table: Candidates, scorer: Scorer, reach: int) -> Floats:
    """What a boost brought in changes no other score, and starts no higher than the last of the
    tier's `reach` places. So it never displaces an item that the same boost matches."""
    scores, rules = scorer(table), table.request.constraints.rules
    if not rules.boosts:
        return scores
    scores = scores.copy()  # it may be a feature's own column
    if 0 < (retrieved := table.retrieved) < len(table):
        scores[:retrieved] = plain = scorer(table.first(retrieved))
        floor = np.sort(plain)[-min(reach, retrieved)]
        scores[retrieved:] = np.minimum(scores[retrieved:], floor)
    return scores + rules.lifts(table.rows)
