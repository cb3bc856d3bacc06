"""The baselines' own counts. They share no code with the model's, so no fault can lower both."""

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import NO_INTS, Ints, Mask
from tigon_offline.data.dataset import Log

Scores = NDArray[np.float64]

LEADERS = 128  # a trend keeps so many in order, and sorts again when a history holds most of them
OFFSETS = np.array([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5])
OFFSET_WEIGHTS = 0.8 ** (np.abs(OFFSETS) - 1) * np.where(OFFSETS > 0, 1, 0.5)
MAX_OCCURRENCES = 2000  # read for one list, shared between the history's items


def highest(rows: Ints, scores: Scores, count: int) -> Ints:
    """Return the rows with the highest scores, the highest first; a tie goes to the lower row."""
    if len(rows) > 4 * count:
        few = scores >= np.partition(scores, -count)[-count]
        rows, scores = rows[few], scores[few]
    return rows[np.lexsort((rows, -scores))[:count]]


class Trend:
    """Forward decay: newer events weigh more, so scores only rise and the leaders stay exact."""

    def __init__(self, items: Ints, timestamps: Ints, item_count: int, half_life: float) -> None:
        """The events are in time order."""
        self._items, self._timestamps, self._half_life = items, timestamps, half_life
        self._logs = np.full(item_count, -np.inf)  # to base 2, as the weights would overflow
        self._leaders, self._counted, self._newest = NO_INTS, 0, 0.0

    def count_to(self, stop: int) -> None:
        if stop <= self._counted:
            return
        events, self._counted = slice(self._counted, stop), stop
        weights = (self._timestamps[events] - self._timestamps[0]) / self._half_life
        np.logaddexp2.at(self._logs, self._items[events], weights)
        self._newest = float(weights[-1])
        rows = np.sort(np.concatenate([self._leaders, self._items[events]]))
        rows = rows[np.append(True, rows[1:] != rows[:-1])]
        self._leaders = highest(rows, self._logs[rows], LEADERS)

    def counts(self, rows: Ints) -> Scores:
        """Return the rows' decayed counts, as of the last event counted."""
        return np.asarray(np.exp2(self._logs[rows] - self._newest))

    def top(self, count: int, allowed: Mask) -> Ints:
        rows: Ints = self._leaders[allowed[self._leaders]]
        if len(rows) >= count or len(self._leaders) < LEADERS:
            return rows[:count]
        rows = np.flatnonzero(allowed & np.isfinite(self._logs))
        return highest(rows, self._logs[rows], count)


class CoOccurrence:
    """Reads the events around an item's newest occurrences, so no table of pairs is built."""

    def __init__(self, log: Log, stream: Ints, item_count: int) -> None:
        """`stream` has the log's events in the order in which they are counted."""
        self._items, self._stream = log.items, stream
        # Padded, so that an offset past either end reads an event that is never counted.
        self._counted_users = np.full(len(log) + OFFSETS.max(), -1, np.int32)
        self._users, self._counted = log.users.astype(np.int32), 0
        self._by_item = stream[log.items[stream].argsort(kind="stable")]
        sizes = np.bincount(log.items[stream], minlength=item_count)
        self._starts, self._counts = sizes.cumsum() - sizes, np.zeros_like(sizes)
        self._slots = np.zeros_like(sizes)

    def count_to(self, stop: int) -> None:
        events, self._counted = self._stream[self._counted : stop], stop
        self._counted_users[events] = self._users[events]
        np.add.at(self._counts, self._items[events], 1)

    def votes(self, rows: Ints, weights: Scores) -> tuple[Ints, Scores]:
        """Return the rows' neighbours, and their pair counts normalised by both items' counts."""
        counts = self._counts[rows]
        taken = np.minimum(counts, max(MAX_OCCURRENCES // len(rows), 1))
        shifts = self._starts[rows] + counts - taken.cumsum()
        events = self._by_item[np.repeat(shifts, taken) + np.arange(taken.sum())]
        near = events[:, None] + OFFSETS
        paired = self._counted_users[near] == self._users[events, None]
        shares = np.repeat(weights * np.sqrt(counts) / np.maximum(taken, 1), taken)
        neighbours, votes = self._items[near[paired]], np.outer(shares, OFFSET_WEIGHTS)[paired]
        # Each neighbour's votes go to one of its places, which spares a sort.
        self._slots[neighbours] = np.arange(len(neighbours))
        totals = np.bincount(self._slots[neighbours], votes)
        places = np.flatnonzero(totals > 0)
        found = neighbours[places]
        return found, totals[places] / np.sqrt(np.sqrt(self._counts[found]))
