"""Counts over a training log: popularity, trends, repeats and co-occurrence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tigon_models.arrays import Floats, Ints
from tigon_models.counts.trends import DAYS_PER_ROW, TREND_DAYS
from tigon_models.timestamps import DAY
from tigon_offline.data.dataset import Log

RECENT_SHARE = 0.1  # popularity's half-life is the time that the newest tenth of the events took
WINDOW = 5  # events this close in a history co-occur
MAX_PAIRED_EVENTS = 2_000_000  # the newest; more would take gigabytes and add little
NEIGHBOURS = 48


def repeat_share(log: Log) -> float:
    """Return the share of predictable events whose item the user had met before."""
    pairs = np.sort(log.users * (int(log.items.max()) + 1) + log.items)
    return float((pairs[1:] == pairs[:-1]).sum() / max(len(log) - len(log.user_ids), 1))


def recent_popularity(log: Log, item_count: int) -> Floats:
    """Count each item's events, halving their weight as they age."""
    ages = log.timestamps.max() - log.timestamps
    half_life = max(float(np.quantile(ages, RECENT_SHARE)), DAY)
    weights = np.exp2(-np.minimum(ages / half_life, 60))
    return np.bincount(log.items, weights, item_count).astype(np.float32)


def co_occurrence(log: Log, item_count: int) -> sparse.csr_array:
    """Count how often an item comes near another, and doubly when after it: [items, items]."""
    if len(log) > MAX_PAIRED_EVENTS:
        log = log.keep(
            log.timestamps >= np.partition(log.timestamps, -MAX_PAIRED_EVENTS)[-MAX_PAIRED_EVENTS]
        )
    positions, items = log.positions, log.items.astype(np.int32)
    pairs = sparse.csr_array((item_count, item_count), dtype=np.float32)
    for distance in range(1, WINDOW + 1):
        later = np.flatnonzero(positions >= distance)
        weights = np.full(len(later), 0.8 ** (distance - 1), dtype=np.float32)
        pairs += sparse.csr_array((weights, (items[later - distance], items[later])), pairs.shape)
    return pairs + 0.5 * pairs.T


def signal_tables(log: Log, warm_count: int) -> dict[str, NDArray[Any]]:
    """Return what `Signals` reads, from a log of warm items."""
    counts = np.bincount(log.items, minlength=warm_count)
    neighbours, affinities = _strongest(co_occurrence(log, warm_count))
    affinities /= counts[:, None] + 5
    return {
        "neighbours": neighbours,
        "affinities": affinities,
        "log_counts": np.log(np.maximum(counts, 1)).astype(np.float32),
        "last_day": np.array(log.timestamps.max() // DAY),
        **_trends(log.items * DAYS_PER_ROW + log.timestamps // DAY),
    }


def _strongest(pairs: sparse.csr_array) -> tuple[NDArray[np.int32], Floats]:
    lengths = np.diff(pairs.indptr)
    rows = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    order = np.lexsort((-pairs.data, rows))
    ranks = np.arange(len(rows), dtype=np.int32) - pairs.indptr[rows]
    kept = ranks < NEIGHBOURS
    neighbours = np.full((len(lengths), NEIGHBOURS), -1, dtype=np.int32)
    affinities = np.zeros(neighbours.shape, dtype=np.float32)
    neighbours[rows[kept], ranks[kept]] = pairs.indices[order[kept]]
    affinities[rows[kept], ranks[kept]] = pairs.data[order[kept]]
    return neighbours, affinities


def _trends(event_keys: Ints) -> dict[str, NDArray[Any]]:
    keys, counts = np.unique(event_keys, return_counts=True)
    keys, counts = np.insert(keys, 0, -DAYS_PER_ROW), np.insert(counts, 0, 0)
    trends = np.tile(counts.astype(np.float32), (len(TREND_DAYS), 1))
    continues = np.append(keys[1:] // DAYS_PER_ROW == keys[:-1] // DAYS_PER_ROW, False)
    # One pass adds every item's first day to its second, the next its second to its third, ...
    entries = np.flatnonzero(continues & ~np.roll(continues, 1))
    while len(entries):
        days = keys[entries + 1] - keys[entries]
        trends[:, entries + 1] += trends[:, entries] * np.exp(-days / TREND_DAYS)
        entries = entries[continues[entries + 1]] + 1
    return {"trend_keys": keys, "trends": trends}
