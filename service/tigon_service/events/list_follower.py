"""Keeps one ranker's counts of shows in step with the stream of lists."""

import math
from collections import deque
from collections.abc import Sequence

from tigon_models.counts.events import CountedList
from tigon_models.ranker import Ranker
from tigon_models.shown import CLICK_WINDOW
from tigon_service.events.stores.shown import ShownLists

_READ_AT_ONCE = 1_000


class ListFollower:
    """Not thread-safe.

    The counts join a click to its person's last showing of the item. So a backlog of lists is
    counted in turns with the events, one CLICK_WINDOW of each at a time.
    """

    def __init__(self, store: ShownLists, ranker: Ranker) -> None:
        self.position: Sequence[int] = ()
        self.counted = 0
        self._store, self._ranker = store, ranker
        self._uncounted: deque[CountedList] = deque()
        # Where the model has the events, a list would be counted without its clicks.
        self._since = max(ranker.model.counts.log_end, ranker.model.counts.shows.log_end)

    def start(self, position: Sequence[int]) -> None:
        self.position, self.counted = position, 0

    def read(self, until: int | None, *, at_once: bool) -> bool:
        """Read the lists that came up to a stamp, or else some. Return whether any are left."""
        lists, position, has_more = [], self.position, True
        while has_more:
            entries, position, has_more = self._store.read(position, _READ_AT_ONCE, until)
            lists += [CountedList(*each[1:]) for each in entries if each.timestamp > self._since]
            if not at_once:
                break
        self.position = position
        self._uncounted = deque(sorted(lists, key=lambda each: each.timestamp))
        return has_more

    def count_until(self, timestamp: float, size: int) -> float:
        """Count the lists of a time's window and before. Return when the next one's starts."""
        end = (timestamp // CLICK_WINDOW + 1) * CLICK_WINDOW if timestamp < math.inf else math.inf
        due = []
        while self._uncounted and self._uncounted[0].timestamp < end:
            due.append(self._uncounted.popleft())
        for start in range(0, len(due), size):
            self._ranker.count_shown(due[start : start + size])
        self.counted += len(due)
        if not self._uncounted:
            return math.inf
        return self._uncounted[0].timestamp // CLICK_WINDOW * CLICK_WINDOW
