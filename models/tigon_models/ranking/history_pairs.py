"""The pairs of a history's recent items, which sources, features and reasons all read."""

from functools import cache

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.counts.pairs import KINDS
from tigon_models.ranking.history import History, HistoryPairs
from tigon_models.ranking.model import Model

TABLES = ("recent_pairs", "pairs")  # the live table, and the training log's
EVIDENCE = ("after", "before", "next", "share")
_ALL_KINDS = np.ones(len(KINDS), dtype=np.float32)


def read_pairs(history: History, model: Model) -> HistoryPairs:
    if history.pairs is None:
        counts, items = model.counts, model.catalogue.numbers.of_rows(history.recent.rows)
        read = [counts.pairs.read(items, counts.trends.latest)]
        if not counts.is_past(history.moment):  # the live table can't be read as of then
            read.insert(0, counts.recent_pairs.read(items, counts.trends.latest))
        neighbours = np.concatenate([each for each, _ in read], axis=1, dtype=np.int64)
        weights = np.concatenate([each for _, each in read], axis=1)
        live_width = neighbours.shape[1] - (width := read[-1][0].shape[1])
        history.pairs = HistoryPairs(neighbours, weights, live_width, _tables(live_width, width))
    return history.pairs


def pair_evidence(history: History, numbers: Ints, model: Model) -> Floats:
    """Return what each recent item says for each of some items: [EVIDENCE, recent, TABLES, items].

    That is PCTM's log count of each kind, and the pair's share of the recent item's pairs.
    """
    neighbours, weights, live_width, tables = read_pairs(history, model)
    recent, width = neighbours.shape
    weights = weights.reshape(-1, len(KINDS))
    sums = weights @ _ALL_KINDS
    totals = sums.reshape(recent, width) @ tables + 10
    positions = model.positions(neighbours, numbers).ravel()
    hits = np.logical_and(positions, sums).nonzero()[0]
    owners, columns = np.divmod(hits, width)
    owners = owners * len(TABLES) + (columns >= live_width)
    cells = owners * len(numbers) + (positions.take(hits) - 1)
    evidence = np.zeros((len(EVIDENCE), totals.size * len(numbers)), dtype=np.float32)
    evidence[:-1, cells] = np.log1p(weights.take(hits, axis=0).T)
    evidence[-1][cells] = sums.take(hits) / totals.take(owners)
    return evidence.reshape(len(EVIDENCE), recent, len(TABLES), len(numbers))


@cache
def _tables(*widths: int) -> Floats:
    return np.eye(len(widths), dtype=np.float32).repeat(widths, axis=0)
