"""What dislikes and ratings say: the user's own, and everyone's in the training log."""

import numpy as np

from tigon_models.kinds import Kind
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.ranking.model import Model

EVENTS = 200  # the newest


class Ratings(Feature):
    """All zero where a log has no dislikes and no ratings, so its re-ranker leaves them out."""

    names = ("item_rating", "dislike_share", "like_disliked", "like_disliked_best")

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._ratings = model.bundle.array("ratings")  # [items, then zero for any other]

    def __call__(self, table: Candidates) -> Columns:
        history, vectors = table.request.history, self.model.catalogue.unit_vectors
        ratings = self._ratings.take(table.numbers, mode="clip")
        rows, disliked = history.rows[-EVENTS:], history.kinds[-EVENTS:] == Kind.DISLIKE
        if not disliked.any():
            return [ratings, 0, 0, 0]
        cosines = vectors.take(rows) @ vectors.take(table.rows).T
        # Against all of the history, which likes and dislikes both resemble.
        nearer = cosines[disliked].mean(axis=0) - cosines.mean(axis=0)
        return [ratings, np.mean(disliked), nearer, cosines[disliked].max(axis=0)]
