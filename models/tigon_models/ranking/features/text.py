"""What an item's text says about it."""

import numpy as np

from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature

ENOUGH_DISLIKES, ENOUGH_IMPRESSIONS = 2, 20  # to show that a new item is not wanted


class TextLikeness(Feature):
    """Cosines with the texts of the recent items."""

    names = ("text_last", "text_recent", "text_older", "text_best")

    def __call__(self, table: Candidates) -> Columns:
        texts, recent = self.model.catalogue.texts, table.request.history.recent
        cosines = texts.take(recent.rows) @ texts.take(table.rows).T
        return np.concatenate([recent.weights @ cosines, cosines.max(axis=0, keepdims=True)])


class NoEvents(Feature):
    """Marks the items that have no interest yet, and those of them that get no start by their
    text: they have none, or people have disliked or ignored them."""

    names = ("has_no_events", "has_no_start")

    def __call__(self, table: Candidates) -> Columns:
        model = self.model
        no_events = ~model.counts.trends.has_events(table.numbers)
        if not np.count_nonzero(no_events):
            return [0, 0]
        own = model.catalogue.numbers.of_rows(table.request.history.rows)
        no_events &= model.positions(table.numbers, own) == 0
        no_start = np.zeros_like(no_events)
        no_start[no_events] = ~model.catalogue.texts.take(table.rows[no_events]).any(axis=1)
        dislikes, impressions = model.counts.rejections(table.numbers)
        no_start |= no_events & (dislikes / ENOUGH_DISLIKES + impressions / ENOUGH_IMPRESSIONS >= 1)
        return [no_events, no_start]
