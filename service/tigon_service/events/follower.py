"""Keeps one ranker's counts in step with the stream."""

import logging
import math
import time
import zlib
from bisect import bisect_left
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain, compress
from typing import TypeVar

import numpy as np

from tigon_models.catalogue.growing import GrowingArray
from tigon_models.counts.events import NO_ITEM, WINDOW, CountedEvents
from tigon_models.ranker import Ranker
from tigon_service.events.list_follower import ListFollower
from tigon_service.events.snapshots import (
    MARKS_NAME,
    CountsSnapshot,
    Mark,
    decode_marks,
    snapshot_name,
)
from tigon_service.events.stores.base import (
    EventStore,
    StreamBatch,
    StreamEntry,
    StreamLost,
    StreamPosition,
)

logger = logging.getLogger(__name__)

T = TypeVar("T")

# Entries read at once, and counted at once. Ranking waits while a slice is counted.
_WHILE_SERVING, _BEFORE_SERVING = (1_000, 128), (5_000, 5_000)
_MARK_SPACING, _MARKS_KEPT = 10_000, 256


class Follower:
    """The counts are the bundle's, and every later event of the stream once. Not thread-safe.

    An event whose item has never been in the catalogue waits for it, in a bounded queue. So
    made-up IDs take no number, and no place among the trends or an item's neighbours.
    """

    def __init__(self, store: EventStore, ranker: Ranker, *, max_waiting: int) -> None:
        self.ranker = ranker
        self.name = snapshot_name(ranker.bundle)
        self.marks: list[Mark] = []  # oldest first
        self.counted = 0  # events, beyond the bundle's
        self.saved_sequence = 0  # where the next follower would start
        self.is_serving = False
        self.on_gap: Callable[[str], None] = lambda reason: None  # "lost" or "trimmed"
        self.on_left_out: Callable[[str, int], None] = lambda reason, events: None
        self.unreachable = 0  # partitions of the stream, at the last read
        self._store, self._lists = store, ListFollower(store.shown, ranker)
        self._since = ranker.model.counts.log_end  # the model has the events up to this time
        self._mark: Mark | None = None  # until the store has answered
        self._waiting: deque[StreamEntry] = deque(maxlen=max_waiting)
        self._items_tried = 0
        self._changed = GrowingArray(np.zeros(0, dtype=np.bool_))  # by item index

    @property
    def sequence(self) -> int:
        """How far into the stream the counts are."""
        return mark.sequence if (mark := self._mark) else 0

    @property
    def _slice_size(self) -> int:
        return (_WHILE_SERVING if self.is_serving else _BEFORE_SERVING)[1]

    def catch_up(self, seconds: float = math.inf) -> bool:
        """Count what is new, and return whether the end was reached in time. Raises StoreError."""
        deadline = time.monotonic() + seconds
        while True:
            mark, batch = self._read()
            self.unreachable = batch.unreachable
            self._count_registered()
            stamps = (entry.stamp for entry in batch.entries)
            until = max(stamps, default=1) if batch.remaining else None
            has_more = self._lists.read(until, at_once=not self.is_serving) or batch.remaining
            newest = max((entry.timestamp for entry in batch.entries), default=-1)
            self._mark = Mark(batch.position, max(mark.newest, newest))
            self._count([entry for entry in batch.entries if entry.timestamp > self._since])
            self._lists.count_until(math.inf, self._slice_size)
            if self.sequence >= (self.marks[-1].sequence if self.marks else 0) + _MARK_SPACING:
                self.marks = [*self.marks[1 - _MARKS_KEPT :], self._mark]
            if not has_more or time.monotonic() > deadline:
                return not has_more

    def snapshot(self) -> CountsSnapshot:
        assert self._mark is not None
        with self.ranker.catalogue.lock:
            counts, added = self.ranker.model.counts, list(self.ranker.catalogue.item_indexes.added)
        # Only the follower changes the counts, so ranking needn't wait for the copy.
        return CountsSnapshot(
            mark=self._mark,
            counted=self.counted,
            added_items=added,
            waiting=list(self._waiting),
            list_position=self._lists.position,
            arrays=counts.take(np.flatnonzero(self._changed.values)),
        )

    def _read(self) -> tuple[Mark, StreamBatch]:
        limit, _ = _WHILE_SERVING if self.is_serving else _BEFORE_SERVING
        while True:
            mark = self._mark or self._start(self._load_snapshot())
            try:
                batch = self._read_batch(mark.position, limit)
            except StreamLost:
                # What it lost may be sent again, so it must leave the counts too.
                logger.error(
                    "The store at %s has lost events, and is counted anew. Send the latest "
                    "events, merges and erasures again",
                    self._store.name,
                )
                self.on_gap("lost")
                self._mark = None
                continue
            if batch.missed:
                if self.is_serving:
                    self.on_gap("trimmed")
                if (snapshot := self._load_snapshot()) and snapshot.mark.sequence > mark.sequence:
                    self._start(snapshot)
                    continue
                if not batch.entries or batch.entries[0].timestamp > self._since:
                    logger.warning(
                        "%d events left the stream before they were read. Those after the "
                        "model's log are not counted until `tigon train --store`",
                        batch.missed,
                    )
            return mark, batch

    def _read_batch(self, position: StreamPosition, limit: int) -> StreamBatch:
        """A store gives each partition a share of the limit. Read on in a busier one, so that its
        events are counted in order with the others'."""
        batch = self._store.read(position, limit)
        while batch.remaining and 0 < len(batch.entries) < limit // 2:
            more = self._store.read(batch.position, limit)
            batch = replace(
                more, entries=batch.entries + more.entries, missed=batch.missed + more.missed
            )
        return batch

    def _start(self, snapshot: CountsSnapshot | None) -> Mark:
        """Set the counts to a snapshot's, or else to the bundle's."""
        marks = self.marks or self._load(MARKS_NAME, decode_marks) or []
        while marks and not self._is_in_stream(marks[-1]):
            marks = marks[: len(marks) // 2]
        self._since, trained_until = self._trained_on()
        skippable = [Mark(), *(mark for mark in marks if mark.newest <= self._since)]
        self.marks, self._mark = (
            marks,
            snapshot.mark if snapshot else trained_until or skippable[-1],
        )
        self.saved_sequence = self.sequence
        if snapshot or self.counted or self._lists.counted:
            self._restore(snapshot)
        self._lists.start(snapshot.list_position if snapshot else ())
        self._waiting = deque(snapshot.waiting if snapshot else (), self._waiting.maxlen)
        self.counted, self._items_tried = snapshot.counted if snapshot else 0, 0
        return self._mark

    def _trained_on(self) -> tuple[int, Mark | None]:
        """Return the time up to which the model has events wherever they are, and its place.

        A model that was trained from this store has what the stream held then. It lacks an event
        that came later, however old, unless its files may have had it. Of any other model, only
        the time of its last event is known.
        """
        log_end = self.ranker.model.counts.log_end
        if trained := self.ranker.bundle.manifest.trained_on.get("store"):
            mark = Mark(trained["position"], log_end)
            if mark.sequence and self._is_in_stream(mark):
                return trained["files_end"] or -1, mark
        return log_end, None

    def _restore(self, snapshot: CountsSnapshot | None) -> None:
        model, catalogue = self.ranker.model, self.ranker.catalogue
        counts, changed = model.bundled_counts(), np.zeros(0, dtype=np.bool_)
        if snapshot is not None:
            with catalogue.lock:
                renumbered = catalogue.item_indexes.adopt(snapshot.added_items)
            counts.grow_to(len(catalogue.item_indexes))
            counts.put(snapshot.arrays, renumbered)
            changed = np.bincount(renumbered[snapshot.arrays["items"]["numbers"]]) > 0
            logger.info("Counts start from a snapshot of %d events", snapshot.counted)
        with catalogue.lock:
            model.counts = counts
        self._changed = GrowingArray(changed)

    def _load_snapshot(self) -> CountsSnapshot | None:
        snapshot = self._load(self.name, CountsSnapshot.decode)
        return snapshot if snapshot and self._is_in_stream(snapshot.mark) else None

    def _load(self, name: str, decode: Callable[[bytes], T]) -> T | None:
        blob = self._store.load_blob(name)
        try:
            return None if blob is None else decode(blob)
        except zlib.error:
            logger.warning("The stored %s is damaged; reading the stream instead", name)
            return None

    def _is_in_stream(self, mark: Mark) -> bool:
        try:
            self._store.read(mark.position, 1)
        except StreamLost:
            return False
        return True

    def _count_registered(self) -> None:
        indexes = self.ranker.catalogue.item_indexes
        if self._waiting and (items := len(indexes)) != self._items_tried:
            known = indexes.find([entry.item_id for entry in self._waiting]) != NO_ITEM
            self._items_tried = items
            if known.any():
                ready = list(compress(self._waiting, known))
                self._waiting = deque(compress(self._waiting, ~known), self._waiting.maxlen)
                self._count(ready)

    def _count(self, entries: Sequence[StreamEntry]) -> None:
        # Which events count depends on their order, and a batch comes partition by partition.
        entries = sorted(entries, key=lambda entry: entry.timestamp)
        times, size, stop = [entry.timestamp for entry in entries], self._slice_size, 0
        while (start := stop) < len(entries):
            next_lists = self._lists.count_until(times[start], size)
            stop = min(bisect_left(times, next_lists, start), start + size)
            part = entries[start:stop]
            events = self._numbered(part)
            if (unknown := events.items == NO_ITEM).any():
                room = (self._waiting.maxlen or 0) - len(self._waiting)
                self.on_left_out("unknown_item", max(int(unknown.sum()) - room, 0))
                self._waiting.extend(compress(part, unknown))
                events = events[~unknown]
            if len(events):
                self.ranker.count(events)
                self.counted += len(events)
                items = np.append(events.items, events.earlier[events.earlier != NO_ITEM])
                self._changed.grow_to(int(items.max()) + 1)
                self._changed.values[items] = True

    def _numbered(self, entries: Sequence[StreamEntry]) -> CountedEvents:
        _, negative, timestamps, item_ids, types, windows, in_session, *rest = zip(
            *entries, strict=True
        )
        people, is_order, ratings, contexts = rest
        table, named = (
            self.ranker.bundle.manifest.events.kinds,
            list(zip(types, is_order, strict=True)),
        )
        by_name = {each: table.of_type(each[0], is_order=each[1]) for each in set(named)}
        kinds = np.array([by_name[each] for each in named], dtype=np.int8)
        kinds = table.with_amounts(kinds, np.negative(negative), np.array(ratings, dtype=float))
        indexes = self.ranker.catalogue.item_indexes
        earlier = np.full((len(entries), WINDOW), NO_ITEM, dtype=np.int64)
        filled = np.arange(WINDOW) < np.array(list(map(len, windows)))[:, None]
        earlier[filled] = indexes.find(chain.from_iterable(windows))
        return CountedEvents(
            items=indexes.find(item_ids),
            timestamps=np.array(timestamps, dtype=np.int64),
            types=self.ranker.model.event_types.numbers(types, kinds),
            kinds=kinds,
            people=np.array(people, dtype=np.int64),
            earlier=earlier,
            in_session=np.array(in_session, dtype=np.bool_),
            contexts=np.array(contexts, dtype=object) if any(contexts) else None,
        )
