"""A log as the stream of events that the counts follow."""

from collections.abc import Iterator, Sequence
from copy import copy
from zlib import crc32

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.counts.events import (
    NO_ITEM,
    SESSION_GAP,
    WINDOW,
    CountedEvents,
    line_order,
    person_tag,
)
from tigon_models.kinds import Kind
from tigon_models.ranking.event_types import EventTypes
from tigon_offline.data.dataset import Indices, Log
from tigon_offline.data.windows import NO_EVENT, Windows

BLOCK = 400_000  # events at a time, which bounds the memory that their pairs take


def renumbered_types(log: Log, types: EventTypes) -> Indices:
    """Return a model's number for each event's type."""
    names = log.type_names or (None,)
    by_kind = [types.numbers(names, np.full(len(names), kind, np.int8)) for kind in Kind]
    return np.asarray(np.array(by_kind, np.int32)[log.each_kind, log.each_type])


class EventStream:
    def __init__(self, log: Log, item_ids: Sequence[str], indexes: Ints, types: Indices) -> None:
        """`indexes` has the model's index of each of the log's items, and `types` each event's."""
        lines = np.arange(len(log), dtype=np.int32)
        if len(log.visit_offsets) <= len(log):
            checksums = np.array([crc32(each.encode()) for each in item_ids], dtype=np.int64)
            start = 0
            for part in log.parts():
                keys = (part.visit_starts << 31) + line_order(
                    checksums[part.items], part.timestamps
                )
                lines[start : start + len(part)] = start + keys.argsort(kind="stable")
                start += len(part)
        # A line moves only within its visit, so its user and its time stay where they are.
        self._log, self._lines, self._indexes, self._types = log, lines, indexes, types
        self._contexts = np.array([*log.context_values, None], object)
        self._people = np.fromiter(map(person_tag, log.user_ids), np.int64)
        self._users = np.arange(len(log.user_ids), dtype=np.int32).repeat(log.lengths)
        self._windows = Windows(self._users, log.is_interest[lines])
        self._order = log.timestamps.argsort(kind="stable").astype(np.int32)

    @property
    def events(self) -> Indices:
        """The log's events, in the stream's order."""
        return self._lines[self._order]

    @property
    def timestamps(self) -> Ints:
        return self._log.timestamps[self._order]

    def only(self, events: Mask) -> "EventStream":
        """Return the stream of some of the log's events. The others are just their context."""
        stream = copy(self)
        stream._order = self._order[events[self.events]]
        return stream

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[CountedEvents]:
        """Yield the events between two positions in `timestamps`."""
        log, stop = self._log, len(self._order) if stop is None else stop
        for first in range(start, stop, BLOCK):
            events = self._order[first : min(first + BLOCK, stop)]
            earlier, times = self._windows.before(events, WINDOW), log.timestamps[events]
            waits, lines = times - log.timestamps[earlier[:, 0]], self._lines[events]
            earlier_items = self._indexes[log.items[self._lines[earlier]]]
            yield CountedEvents(
                items=self._indexes[log.items[lines]],
                timestamps=times,
                types=self._types[lines].astype(np.int64),
                kinds=log.each_kind[lines],
                people=self._people[self._users[events]],
                earlier=np.where(earlier == NO_EVENT, NO_ITEM, earlier_items),
                in_session=(earlier[:, 0] != NO_EVENT) & (waits <= SESSION_GAP),
                contexts=None if log.contexts is None else self._contexts[log.contexts[lines]],
            )
