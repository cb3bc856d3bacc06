"""A cart, as the history of a request for what goes with it."""

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.kernels.containers import best_first
from tigon_models.ranking.history import History, RecentItems
from tigon_models.ranking.history_columns import RECENCY, RECENT_EVENTS
from tigon_models.ranking.model import Model

ENOUGH_BASKETS = 3.0  # an item with fewer borrows from its neighbours
SHORTLIST, TEXT_NEIGHBOURS = 50, 5


def cart_history(rows: Ints, model: Model) -> History:
    """Return a cart as one visit, made just now. An item with few baskets of its own is joined by
    those whose texts are most like its text."""
    zeros = np.zeros_like(rows := np.unique(rows))
    history = History(
        rows=rows, timestamps=zeros + model.counts.trends.latest, visits=zeros, types=zeros
    )
    rows = rows[-RECENT_EVENTS:]
    own = model.counts.baskets.totals(model.catalogue.item_indexes.of_rows(rows))[:, 0]
    joined, weights = [rows], [np.ones(len(rows), dtype=np.float32)]
    if model.manifest.network.dense_head and len(poor := np.flatnonzero(own < ENOUGH_BASKETS)):
        for position, neighbours in zip(poor, _text_neighbours(rows[poor], model), strict=True):
            lacking = 1 - own[position] / ENOUGH_BASKETS
            joined.append(neighbours)
            weights.append(np.full(len(neighbours), lacking / max(len(neighbours), 1), np.float32))
    shares = np.concatenate(weights)
    history.recent = RecentItems(
        np.concatenate(joined), np.tile(shares / shares.sum(), (len(RECENCY), 1))
    )
    return history


def _text_neighbours(rows: Ints, model: Model) -> list[Ints]:
    catalogue = model.catalogue
    others = catalogue.eligible()
    others.exclude(rows)
    neighbours = []
    texts, vectors = catalogue.texts.take(rows), catalogue.unit_vectors.take(rows)
    for text, vector in zip(texts, vectors, strict=True):
        shortlist = catalogue.warm_index.nearest(vector, SHORTLIST, others)
        cosines = catalogue.texts.take(shortlist) @ text
        best = best_first(cosines, TEXT_NEIGHBOURS)
        neighbours.append(shortlist[best[cosines[best] > cosines.max(initial=0) / 2]])
    return neighbours
