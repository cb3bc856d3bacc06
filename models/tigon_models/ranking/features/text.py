"""What an item's text says about it."""

import numpy as np

from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature


class TextLikeness(Feature):
    """Cosines with the texts of the recent items."""

    names = ("text_last", "text_recent", "text_older", "text_best")

    def __call__(self, table: Candidates) -> Columns:
        texts, recent = self.model.catalogue.texts, table.request.history.recent
        cosines = texts.take(recent.rows) @ texts.take(table.rows).T
        return np.concatenate([recent.weights @ cosines, cosines.max(axis=0, keepdims=True)])


class Untried(Feature):
    """Marks the items that no event speaks for, and those of them that have no text either."""

    names = ("untried", "blank")

    def __call__(self, table: Candidates) -> Columns:
        model = self.model
        untried = ~model.counts.trends.has_events(table.numbers)
        if not np.count_nonzero(untried):
            return [0, 0]
        own = model.catalogue.numbers.of_rows(table.request.history.rows)
        untried &= model.places(table.numbers, own) == 0
        blank = np.zeros_like(untried)
        blank[untried] = ~model.catalogue.texts.take(table.rows[untried]).any(axis=1)
        return [untried, blank]
