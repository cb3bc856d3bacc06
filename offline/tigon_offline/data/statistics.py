"""Counts over a training log: popularity, trends, repeats and co-occurrence."""

import numpy as np
from scipy import sparse

from tigon_models.arrays import Floats, Ints
from tigon_models.kinds import Kind
from tigon_models.timestamps import DAY
from tigon_offline.data.dataset import Dataset, Log
from tigon_offline.data.windows import NO_EVENT, Windows

RECENT_SHARE = 0.1  # popularity's half-life is the time that the newest tenth of the events took
WINDOW = 5  # events this close in a history co-occur
MAX_PAIRED_EVENTS = 2_000_000  # the newest; more would take gigabytes and add little


def repeat_share(log: Log) -> float:
    """Return the share of predictable events whose item the user had met before."""
    repeats, predictable = 0, 0
    for part in map(Log.interest, log.parts()):
        pairs = np.sort(part.users << 32 | part.items)
        repeats += int((pairs[1:] == pairs[:-1]).sum())
        predictable += len(part) - len(part.user_ids)
    return repeats / max(predictable, 1)


def count_impressions(dataset: Dataset, until: int) -> Ints:
    """Count the users to whom each item was shown."""
    log, item_count = dataset.log, len(dataset.catalogue)
    shown = np.flatnonzero((log.each_kind == Kind.IMPRESSION) & (log.timestamps <= until))
    pairs = np.unique(log.users_of(shown) << 32 | log.items[shown])
    return np.bincount(pairs & 0xFFFFFFFF, None, item_count)


def recent_half_life(timestamps: Ints) -> float:
    return max(float(np.quantile(timestamps.max() - timestamps, RECENT_SHARE)), DAY)


def recent_popularity(log: Log, item_count: int) -> Floats:
    """Count each item's events, halving their weight as they age."""
    ages = log.timestamps.max() - log.timestamps
    weights = np.exp2(-np.minimum(ages / recent_half_life(log.timestamps), 60))
    return np.bincount(log.items, weights, item_count).astype(np.float32)


def co_occurrence(log: Log, item_count: int) -> sparse.csr_array:
    """Count how often an item comes near another, and doubly when after it: [items, items]."""
    if len(log) > MAX_PAIRED_EVENTS:
        log = log.keep(
            log.timestamps >= np.partition(log.timestamps, -MAX_PAIRED_EVENTS)[-MAX_PAIRED_EVENTS]
        )
    events, items = np.flatnonzero(log.is_interest), log.items.astype(np.int32)
    windows = Windows(log.users, log.is_interest).before(events, WINDOW)
    pairs = sparse.csr_array((item_count, item_count), dtype=np.float32)
    for between, earlier in enumerate(windows.T):
        paired = earlier != NO_EVENT
        weights = np.full(paired.sum(), 0.8**between, dtype=np.float32)
        cells = items[earlier[paired]], items[events[paired]]
        pairs += sparse.csr_array((weights, cells), pairs.shape)
    return pairs + 0.5 * pairs.T
