"""Each item's events, counted with several half-lives."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.timestamps import DAY, HOUR, MINUTE

HALF_LIVES = {
    "4m": 4 * MINUTE,
    "15m": 15 * MINUTE,
    "3h": 3 * HOUR,
    "1d": DAY,
    "7d": 7 * DAY,
    "45d": 45 * DAY,
    "all": np.inf,
}
RATES = np.array([1 / seconds for seconds in HALF_LIVES.values()], dtype=np.float32)
LEADERS = 256  # kept in order for each half-life
MOST_HALVINGS = 100  # smaller numbers than that are slow to work with
_NEGATIVE_RATES, _ALL_ITEMS = -RATES[:, None], np.array([-1])


class Trend(NamedTuple):
    counts: Floats  # [half-lives, items]
    totals: Floats  # [half-lives, 1], over all items
    ages: Ints  # [items], the seconds since each one's last event


def decay(seconds: Ints) -> Floats:
    """Return what is left of an event after so long: [n] -> [half-lives, n]."""
    left: Floats = _NEGATIVE_RATES * seconds.astype(np.float32)
    return np.exp2(np.maximum(left, -MOST_HALVINGS, out=left), out=left)


def slots_of(items: Ints) -> Ints:
    return np.concatenate((_ALL_ITEMS, items)) + 1


class Trends:
    """Slot 0 counts all items together, and slot n + 1 is item n. Each is as of its last event."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._counts = GrowingArray(arrays["counts"])  # [slots, half-lives]
        self._times = GrowingArray(arrays["times"])
        self._leaders = np.zeros((len(RATES), 0), dtype=np.int64)
        self._changed = [np.flatnonzero(arrays["counts"][1:, -1])]

    @staticmethod
    def empty() -> dict[str, NDArray[Any]]:
        return {"counts": np.zeros((1, len(RATES)), np.float32), "times": np.zeros(1, np.int64)}

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {"counts": self._counts.values, "times": self._times.values}

    def take(self, items: Ints) -> dict[str, NDArray[Any]]:
        slots = slots_of(items)
        return {"counts": self._counts.values[slots], "times": self._times.values[slots]}

    def put(self, items: Ints, taken: Mapping[str, NDArray[Any]]) -> None:
        slots = slots_of(items)
        self._counts.values[slots], self._times.values[slots] = taken["counts"], taken["times"]
        self._changed.append(items)

    @property
    def latest(self) -> int:
        return int(self._times.values[0])

    def grow_to(self, item_count: int) -> None:
        self._counts.grow_to(item_count + 1)
        self._times.grow_to(item_count + 1)

    def update(self, items: Ints, timestamps: Ints) -> None:
        """Count events, in any order."""
        counts, times = self._counts.values, self._times.values
        slots, positions = np.unique(
            np.append(items + 1, np.zeros_like(items)), return_inverse=True
        )
        timestamps, latest = np.tile(timestamps, 2), times[slots]
        np.maximum.at(latest, positions, timestamps)
        left = decay(latest[positions] - timestamps)
        added = np.array([np.bincount(positions, each) for each in left])
        counts[slots] = (counts[slots].T * decay(latest - times[slots]) + added).T
        times[slots] = latest
        self._changed.append(slots[1:] - 1)
        if len(self._changed) > LEADERS:  # nobody has asked for a while
            self.leaders()

    def read(self, items: Ints, moment: int | None = None) -> Trend:
        """Return the counts as of the latest event, or of a later moment."""
        slots = slots_of(items)
        ages = (moment or self.latest) - self._times.values.take(slots)
        return decayed(self._counts.values.take(slots, axis=0), ages)

    def has_events(self, items: Ints) -> NDArray[np.bool_]:
        return np.asarray(self._times.values.take(items + 1) > 0)

    def leaders(self) -> Ints:
        """Return the items with the highest counts, highest first: [half-lives, up to LEADERS]."""
        if self._changed:
            # All counts fade alike, so only an item with a new event can overtake another.
            items = np.unique(np.concatenate([self._leaders.ravel(), *self._changed]))
            self._leaders, self._changed = self.ranked(items)[:, :LEADERS], []
        return self._leaders

    def ranked(self, items: Ints) -> Ints:
        """Sort items by each half-life's count, and those without events last."""
        ages = self.latest - self._times.values[items + 1]
        counts = np.maximum(self._counts.values[items + 1], 1e-30)
        ranked: Ints = items[(ages[:, None] * RATES - np.log2(counts)).T.argsort(kind="stable")]
        return ranked


def decayed(counts: Floats, ages: Ints) -> Trend:
    left = decay(ages)
    left *= counts.T
    return Trend(left[:, 1:], left[:, :1], ages[1:])
