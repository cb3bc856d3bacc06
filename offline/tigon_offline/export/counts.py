"""Writes what a log's events say about its items."""

import time
from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.bundle.files import BundleWriter
from tigon_models.counts.live import Counts
from tigon_models.counts.trends import HALF_LIVES, Timeline
from tigon_models.timestamps import DAY, HOUR
from tigon_offline.data.baskets import count_basket_pairs, find_baskets
from tigon_offline.data.dataset import Log
from tigon_offline.data.statistics import MAX_PAIRED_EVENTS, recent_popularity
from tigon_offline.data.stream import EventStream

PAIR_WIDTH, RECENT_WIDTH = 128, 48  # neighbours kept for each item
PAIR_CELLS = 20_000_000  # a larger catalogue keeps fewer, since its items have fewer events
# Recent pairs are sparser than trends, so they halve this many times more slowly, but within the
# time that the log's newest share of events took.
PAIR_PATIENCE, RECENT_SHARE = 12, 0.1
HALF_LIFE_CHECKS = 500
MAX_RECENT_EVENTS = 200_000
PRIOR_VISITS = 5  # how many of the average item's repeats are added to each item's own


def write_counts(writer: BundleWriter, log: Log, item_ids: Sequence[str], warm_count: int) -> str:
    """Return the half-life that suits the log best. Its items are the bundle's rows."""
    item_count, log = len(item_ids), _without_misdated(log)
    sold = log.keep(~log.returns)
    timeline = Timeline.build(sold.items, sold.timestamps)
    best = _best_half_life(Timeline(timeline), sold, item_count)
    stream = EventStream(log, item_ids, np.arange(item_count), np.arange(len(log.type_names)))
    times = stream.timestamps
    recent = int(min(RECENT_SHARE * len(times), MAX_RECENT_EVENTS / 4))
    half_life = min(PAIR_PATIENCE * HALF_LIVES[best], max(times[-1] - times[-1 - recent], HOUR))
    width = int(np.clip(PAIR_CELLS // item_count, 16, PAIR_WIDTH))
    counts = Counts(Counts.empty(width, min(RECENT_WIDTH, width), half_life).__getitem__)
    counts.grow_to(item_count)

    first_recent = max(
        int(times.searchsorted(times[-1] - 8 * half_life)), len(times) - MAX_RECENT_EVENTS
    )
    for events in stream.blocks(0, first_recent):
        counts.update(events, pairs=False)
    for events in stream.blocks(first_recent):
        counts.update(events)
    for events in stream.blocks(max(len(times) - MAX_PAIRED_EVENTS, 0)):
        counts.pairs.update(events[~events.returns])

    baskets = count_basket_pairs(find_baskets(log, item_count), 2 * width)
    fixed = {"pairs": counts.pairs.arrays(), "baskets": baskets, "timeline": timeline}
    for name, arrays in (counts.arrays() | fixed).items():
        writer.arrays(f"counts/{name}", arrays)
    writer.array("habits", _habits(sold, item_count))
    writer.array("popularity", recent_popularity(sold, item_count)[:warm_count])
    return best


def _best_half_life(timeline: Timeline, log: Log, item_count: int) -> str:
    """Return the half-life at which earlier counts best foretell the newest events."""
    events = np.flatnonzero(log.timestamps >= np.quantile(log.timestamps, 1 - RECENT_SHARE))
    likelihoods = np.zeros(len(HALF_LIVES))
    for event in events[:: len(events) // HALF_LIFE_CHECKS + 1].tolist():
        trend = timeline.read(log.items[event, None], int(log.timestamps[event]) - 1)
        likelihoods += np.log(trend.counts / (trend.totals + 1) + 1 / item_count)[:, 0]
    return list(HALF_LIVES)[int(likelihoods.argmax())]


def _without_misdated(log: Log) -> Log:
    """A few events dated in the future would make every present moment the past."""
    future = log.timestamps > time.time() + DAY
    return log.keep(~future) if 0 < future.mean() < 0.01 else log


def _habits(log: Log, item_count: int) -> Floats:
    """Return each item's rate of repeats and their log interval, then those of any other item."""
    keys = log.users * item_count + log.items
    order = keys.argsort(kind="stable")
    waits = np.diff(log.timestamps[order])
    repeats = (np.diff(keys[order]) == 0) & (waits > 0)
    items, intervals = log.items[order[1:][repeats]], np.log(waits[repeats])
    events, counts, sums = (
        np.bincount(chosen, weights, item_count + 1)
        for chosen, weights in ((log.items, None), (items, None), (items, intervals))
    )
    rate, interval = len(items) / len(log), intervals.sum() / max(len(items), 1)
    columns = (
        np.sqrt((counts + PRIOR_VISITS * rate) / (events + PRIOR_VISITS)),
        (sums + PRIOR_VISITS * interval) / (counts + PRIOR_VISITS),
    )
    return np.stack(columns, axis=1, dtype=np.float32)
