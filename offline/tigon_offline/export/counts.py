"""Writes what a log's events say about its items."""

import time
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Arrays, Floats, Ints, Mask
from tigon_models.bundle.files import BundleWriter
from tigon_models.context import MAX_CONTEXT_VALUES
from tigon_models.counts.live import IMPRESSIONS, Counts
from tigon_models.counts.people import People
from tigon_models.counts.trends import HALF_LIVES, Timeline
from tigon_models.kinds import is_interest
from tigon_models.timestamps import DAY, HOUR
from tigon_offline.data.baskets import count_basket_pairs, find_baskets
from tigon_offline.data.dataset import Log
from tigon_offline.data.statistics import MAX_PAIRED_EVENTS, recent_popularity
from tigon_offline.data.stream import EventStream
from tigon_offline.export.contexts import count_contexts
from tigon_offline.export.timeline import build_timeline

PAIR_WIDTH, RECENT_WIDTH = 128, 48  # neighbours kept for each item
PAIR_CELLS = 20_000_000  # a larger catalogue keeps fewer, since its items have fewer events
# Recent pairs are sparser than trends, so they halve this many times more slowly, but within the
# time that the log's newest share of events took.
PAIR_PATIENCE, RECENT_SHARE = 12, 0.1
HALF_LIFE_CHECKS = 500
MAX_RECENT_EVENTS = 200_000
PRIOR_RATINGS = 10  # how many of the mean rating are added to each item's own
PRIOR_VISITS = 5  # how many of the average item's repeats are added to each item's own


class LogCounts:
    """The counts of some of a log's visits. The log's items are the bundle's rows."""

    def __init__(
        self, log: Log, chosen: Mask, item_ids: Sequence[str], admitted: Mask | None = None
    ) -> None:
        """`admitted`, from `admit`, spares that work."""
        self._log, self._item_ids, item_count = log, item_ids, len(item_ids)
        self._admitted = admit(log, item_ids) if admitted is None else admitted
        self._counted = _without_misdated(log, chosen)
        self._uncounted = self._admitted  # of those, the ones that the pairs and trends lack
        sold = self._sold()
        self._timeline: Arrays | None = build_timeline(sold.items, sold.timestamps)
        self.best_half_life = _best_half_life(Timeline(self._timeline), sold, item_count)
        times = np.sort(sold.timestamps)
        recent = int(min(RECENT_SHARE * len(times), MAX_RECENT_EVENTS / 4))
        half_life = min(
            PAIR_PATIENCE * HALF_LIVES[self.best_half_life],
            max(times[-1] - times[-1 - recent], HOUR),
        )
        width = _pair_width(item_count)
        empty = Counts.empty(width, min(RECENT_WIDTH, width), half_life)
        self._counts = Counts(empty.__getitem__)
        self._counts.grow_to(item_count)

    def extend(self, chosen: Mask) -> None:
        """Count the chosen visits that are not counted yet. The half-lives stay as they were."""
        self._count()
        self._counted, self._timeline = _without_misdated(self._log, chosen | self._counted), None

    def write(
        self,
        writer: BundleWriter,
        warm_count: int,
        impressions: Ints,
        context_values: int = MAX_CONTEXT_VALUES,
    ) -> None:
        """`impressions` has each item's, since the log comes without them."""
        sold, item_count = self._sold(), len(self._item_ids)
        writer.array("popularity", recent_popularity(sold, item_count)[:warm_count])
        writer.arrays(
            "counts/timeline", self._timeline or build_timeline(sold.items, sold.timestamps)
        )
        # The timeline is the largest thing that a run holds, so it goes before the rest is counted.
        self._timeline = None
        del sold
        self._count()
        groups = self._counts.arrays() | {"pairs": self._counts.pairs.arrays()}
        groups["items"]["rejections"][:, IMPRESSIONS] = impressions
        for name, arrays in groups.items():
            writer.arrays(f"counts/{name}", arrays)
        log = self._log.keep(self._counted)
        writer.arrays("counts/contexts", count_contexts(log.interest(), context_values))
        writer.array("habits", _habits(log.interest(), item_count))
        writer.array("ratings", _mean_ratings(log, item_count))

    def _sold(self) -> Log:
        return self._log.keep(self._counted & self._admitted & self._log.is_interest)

    def _count(self) -> None:
        if not (added := self._uncounted[self._counted]).any():
            return
        self._uncounted = self._admitted & ~self._counted
        stream = _stream(self._log.keep(self._counted), self._item_ids).only(added)
        counts, times = self._counts, stream.timestamps
        faded = int(times.searchsorted(times[-1] - 8 * counts.recent_pairs.half_life))
        first_recent = max(faded, len(times) - MAX_RECENT_EVENTS)
        for events in stream.blocks(0, first_recent):
            counts.add(events, pairs=False)
        for events in stream.blocks(first_recent):
            counts.add(events)
        for events in stream.blocks(max(len(times) - MAX_PAIRED_EVENTS, 0)):
            counts.pairs.update(events[is_interest(events.kinds)])


def _stream(log: Log, item_ids: Sequence[str]) -> EventStream:
    return EventStream(log, item_ids, np.arange(len(item_ids)), log.each_type)


def admit(log: Log, item_ids: Sequence[str]) -> Mask:
    """Mark the events that count. However quiet a log is, it is all that there is to go by."""
    people, stream, admitted = People(), _stream(log, item_ids), np.empty(len(log), np.bool_)
    people.grow_to(len(item_ids))
    parts = [people.admit(events, always_busy=True) for events in stream.blocks()]
    admitted[stream.events] = np.concatenate(parts)
    return admitted


def write_baskets(writer: BundleWriter, log: Log, chosen: Mask, item_count: int) -> None:
    """They are slow to count, and only `/together` reads them."""
    baskets = find_baskets(log.keep(_without_misdated(log, chosen)), item_count)
    writer.arrays("counts/baskets", count_basket_pairs(baskets, 2 * _pair_width(item_count)))


def _pair_width(item_count: int) -> int:
    return int(np.clip(PAIR_CELLS // item_count, 16, PAIR_WIDTH))


def _best_half_life(timeline: Timeline, log: Log, item_count: int) -> str:
    """Return the half-life at which earlier counts best foretell the newest events."""
    events = np.flatnonzero(log.timestamps >= np.quantile(log.timestamps, 1 - RECENT_SHARE))
    likelihoods = np.zeros(len(HALF_LIVES))
    for event in events[:: len(events) // HALF_LIFE_CHECKS + 1].tolist():
        trend = timeline.read(log.items[event, None], int(log.timestamps[event]) - 1)
        likelihoods += np.log(trend.counts / (trend.totals + 1) + 1 / item_count)[:, 0]
    return list(HALF_LIVES)[int(likelihoods.argmax())]


def _without_misdated(log: Log, chosen: Mask) -> Mask:
    """A few events dated in the future would make every present moment the past."""
    future = log.timestamps > time.time() + DAY
    return chosen & ~future if future[chosen].mean() < 0.01 else chosen


def _habits(log: Log, item_count: int) -> Floats:
    """Return each item's rate of repeats and their log interval, then those of any other item."""
    items, intervals = map(np.concatenate, zip(*map(_repeats, log.parts()), strict=True))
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


def _repeats(log: Log) -> tuple[Ints, NDArray[np.float64]]:
    keys = log.users << 32 | log.items
    order = keys.argsort(kind="stable")
    waits = np.diff(log.timestamps[order])
    repeats = (np.diff(keys[order]) == 0) & (waits > 0)
    return log.items[order[1:][repeats]], np.log(waits[repeats])


def _mean_ratings(log: Log, item_count: int) -> Floats:
    """Return each item's smoothed mean rating in standard deviations, then zero for any other."""
    if log.top_rating is None or log.ratings is None:
        return np.zeros(1, dtype=np.float32)
    items, ratings = log.items[rated := ~np.isnan(log.ratings)], log.ratings[rated]
    sums = np.bincount(items, (ratings - ratings.mean()) / (ratings.std() or 1), item_count + 1)
    return (sums / (np.bincount(items, None, item_count + 1) + PRIOR_RATINGS)).astype(np.float32)
