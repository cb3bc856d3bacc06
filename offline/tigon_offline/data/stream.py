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
from tigon_offline.data.dataset import Log
from tigon_offline.data.windows import NO_EVENT, Windows

BLOCK = 400_000  # events at a time, which bounds the memory that their pairs take


def renumbered_types(log: Log, types: EventTypes) -> Ints:
    """Return a model's number for each event's type."""
    names = log.type_names or (None,)
    by_kind = [types.numbers(names, np.full(len(names), kind, np.int8)) for kind in Kind]
    return np.asarray(np.array(by_kind)[log.each_kind, log.each_type])


class EventStream:
    def __init__(self, log: Log, item_ids: Sequence[str], indexes: Ints, types: Ints) -> None:
        """`indexes` has the model's index of each of the log's items, and `types` each event's."""
        lines = np.arange(len(log))
        if len(log.visit_offsets) <= len(log):
            checksums = np.array([crc32(each.encode()) for each in item_ids], dtype=np.int64)
            keys = line_order(checksums[log.items], log.timestamps)
            lines = ((log.visit_starts << 31) + keys).argsort(kind="stable")
        # A line moves only within its visit, so its user and its time stay where they are.
        self._lines, self._times = lines, log.timestamps
        self._items, self._types = indexes[log.items[lines]], types[lines]
        self._kinds = log.each_kind[lines]
        self._contexts = None
        if log.contexts is not None:
            self._contexts = np.array([*log.context_values, None], object)[log.contexts[lines]]
        self._people = np.repeat(np.fromiter(map(person_tag, log.user_ids), np.int64), log.lengths)
        self._windows = Windows(log.users, log.is_interest[lines])
        self._order = log.timestamps.argsort(kind="stable")

    @property
    def events(self) -> Ints:
        """The log's events, in the stream's order."""
        return self._lines[self._order]

    @property
    def timestamps(self) -> Ints:
        return self._times[self._order]

    def only(self, events: Mask) -> "EventStream":
        """Return the stream of some of the log's events. The others are just their context."""
        stream = copy(self)
        stream._order = self._order[events[self.events]]
        return stream

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[CountedEvents]:
        """Yield the events between two positions in `timestamps`."""
        stop = len(self._order) if stop is None else stop
        for first in range(start, stop, BLOCK):
            events = self._order[first : min(first + BLOCK, stop)]
            earlier, times = self._windows.before(events, WINDOW), self._times[events]
            waits = times - self._times[earlier[:, 0]]
            yield CountedEvents(
                items=self._items[events],
                timestamps=times,
                types=self._types[events],
                kinds=self._kinds[events],
                people=self._people[events],
                earlier=np.where(earlier == NO_EVENT, NO_ITEM, self._items[earlier]),
                in_session=(earlier[:, 0] != NO_EVENT) & (waits <= SESSION_GAP),
                contexts=None if self._contexts is None else self._contexts[events],
            )
