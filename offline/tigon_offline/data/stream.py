"""A log as the stream of events that the counts follow."""

from collections.abc import Iterator, Sequence
from zlib import crc32

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.counts.events import NO_ITEM, SESSION_GAP, WINDOW, CountedEvents, line_order
from tigon_offline.data.dataset import Log

BLOCK = 400_000  # events at a time, which bounds the memory that their pairs take


class EventStream:
    def __init__(
        self,
        log: Log,
        item_ids: Sequence[str],
        numbers: Ints,
        types: Ints,
        only: Mask | None = None,
    ) -> None:
        """`numbers` and `types` give the model's number for each of the log's rows and types.

        With `only`, which marks whole visits, the other events are just their context.
        """
        lines = np.arange(len(log))
        if len(log.visit_offsets) <= len(log):
            checksums = np.array([crc32(each.encode()) for each in item_ids], dtype=np.int64)
            keys = line_order(checksums[log.items], log.timestamps)
            lines = ((log.visit_starts << 31) + keys).argsort(kind="stable")
        self._items, self._returns = numbers[log.items[lines]], log.returns[lines]
        self._types = np.zeros_like(lines) if log.types is None else types[log.types[lines]]
        self._positions = log.positions
        gaps = np.diff(log.timestamps, prepend=0)
        self._in_session = (gaps <= SESSION_GAP) & (log.positions > 0)
        self._order = log.timestamps.argsort(kind="stable")
        if only is not None:
            self._order = self._order[only[self._order]]
        self.timestamps = log.timestamps[self._order]

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[CountedEvents]:
        """Yield the events between two places in `timestamps`."""
        stop = len(self._order) if stop is None else stop
        for first in range(start, stop, BLOCK):
            span = slice(first, min(first + BLOCK, stop))
            events, back = self._order[span], np.arange(1, WINDOW + 1)
            before = np.maximum(events[:, None] - back, 0)
            pairs = (back <= self._positions[events, None]) & ~self._returns[before]
            yield CountedEvents(
                self._items[events],
                self.timestamps[span],
                self._types[events],
                self._returns[events],
                np.where(pairs, self._items[before], NO_ITEM),
                self._in_session[events],
            )
