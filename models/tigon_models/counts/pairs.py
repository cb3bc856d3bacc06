"""Co-occurrence: for each item, the items that most often come just after or before it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.counts.events import ANONYMOUS, NO_ITEM, WINDOW, CountedEvents

DISTANCE_WEIGHTS = 0.8 ** np.arange(WINDOW)
AFTER, BEFORE, NEXT = KINDS = range(3)  # a neighbour came after, before, or straight after
SEVERAL = ANONYMOUS  # anonymous events may be anyone's


class Pairs:
    """An item with pairs has a slot, whose weights are as of its last event. Slot 0 is empty.

    A table that fades is live, and there a pair is read only once a second person has made it.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self.half_life = float(arrays["half_life"])
        self._slots = GrowingArray(arrays["slots"])  # [items]
        # These stay mapped, and so shared between workers, until an event changes them.
        self._neighbours = GrowingArray(arrays["neighbours"], copy=False)  # [slots, width]
        self._weights = GrowingArray(arrays["weights"], copy=False)  # [slots, width, kind]
        self._times = GrowingArray(arrays["times"], copy=False)
        # [slots, width]: the one person who made each pair, or SEVERAL.
        shape = len(arrays["times"]), arrays["neighbours"].shape[1] * (self.half_life < np.inf)
        self._people = GrowingArray(arrays.get("people", np.zeros(shape, np.uint16)), copy=False)

    @staticmethod
    def empty(width: int, half_life: float) -> dict[str, NDArray[Any]]:
        return {
            "half_life": np.array(half_life),
            "slots": np.zeros(0, np.int32),
            "neighbours": np.zeros((1, width), np.int32),  # a weight of zero marks a free cell
            "weights": np.zeros((1, width, len(KINDS)), np.float32),
            "times": np.zeros(1, np.int64),
        }

    def arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "half_life": np.array(self.half_life),
            "slots": self._slots.values,
            "neighbours": self._neighbours.values,
            "weights": self._weights.values,
            "times": self._times.values,
            "people": self._people.values,
        }

    def take(self, items: Ints) -> dict[str, NDArray[Any]]:
        slots = self._slots.values[items]
        paired, slots = slots > 0, slots[slots > 0]
        return {
            "paired": paired,
            "neighbours": self._neighbours.values[slots],
            "weights": self._weights.values[slots],
            "times": self._times.values[slots],
            "people": self._people.values[slots],
        }

    def put(self, items: Ints, taken: Mapping[str, NDArray[Any]], renumbered: Ints) -> None:
        slots = self._own_slots(items[taken["paired"]])
        self._neighbours.values[slots] = renumbered[taken["neighbours"]]
        self._weights.values[slots], self._times.values[slots] = taken["weights"], taken["times"]
        self._people.values[slots] = taken.get("people", SEVERAL)

    def grow_to(self, item_count: int) -> None:
        self._slots.grow_to(item_count)

    def read(self, items: Ints, moment: int) -> tuple[NDArray[np.int32], Floats]:
        """Return neighbours [items, width], strongest first, and weights [items, width, kind]."""
        slots = self._slots.values.take(items)
        weights = self._weights.values.take(slots, axis=0)
        if self.half_life < np.inf:
            weights *= self._decay(moment - self._times.values.take(slots))[:, None, None]
            weights[self._people.values.take(slots, axis=0) != SEVERAL] = 0
        return self._neighbours.values.take(slots, axis=0), weights

    def update(self, events: CountedEvents) -> None:
        """Add each event's pairs. An item keeps its strongest neighbours and forgets the rest."""
        later, distances = np.nonzero(
            (events.earlier != NO_ITEM) & (events.earlier != events.items[:, None])
        )
        if not len(later):
            return
        first, second = events.earlier[later, distances], events.items[later]
        items, owners = np.unique(np.append(first, second), return_inverse=True)
        slots, times = self._own_slots(items), np.tile(events.timestamps[later], 2)
        latest = self._times.values[slots]
        np.maximum.at(latest, owners, times)
        added = np.tile(DISTANCE_WEIGHTS[distances], 2) * self._decay(latest[owners] - times)
        directed = np.zeros((len(added), len(KINDS)), dtype=np.float32)
        directed[: len(later), AFTER], directed[len(later) :, BEFORE] = np.split(added, 2)
        directed[: len(later), NEXT] = directed[: len(later), AFTER] * (distances == 0)

        kept = self._weights.values[slots]
        kept *= self._decay(latest - self._times.values[slots])[:, None, None]
        used = kept[:, :, AFTER] + kept[:, :, BEFORE] > 1e-6
        self._times.values[slots] = latest
        cells, pairs, order = self._keep_strongest(
            slots,
            np.append(used.nonzero()[0], owners),
            np.concatenate([self._neighbours.values[slots][used], second, first]),
            np.concatenate([kept[used], directed]),
        )
        if self.half_life < np.inf:
            people = np.append(self._people.values[slots][used], np.tile(events.people[later], 2))
            self._people.values[cells] = _sole_people(pairs, people)[order]

    def _keep_strongest(
        self, slots: Ints, owners: Ints, others: Ints, weights: Floats
    ) -> tuple[tuple[Ints, Ints], Ints, Ints]:
        """Sum the weights of each (position in `slots`, neighbour), and rewrite those slots.

        Returns the cells written, the pair of each weight, and the pair of each cell.
        """
        keys, pairs = np.unique((owners << 32) + others, return_inverse=True)
        sums = np.stack([np.bincount(pairs, each) for each in weights.T], axis=1, dtype=np.float32)
        owners = keys >> 32
        # Positive floats sort as their bits do, so one sort orders by owner and by strength.
        strengths = (sums[:, AFTER] + sums[:, BEFORE]).view(np.int32)
        order = ((owners << 32) - strengths).argsort(kind="stable")
        ranks = np.arange(len(keys)) - owners.searchsorted(np.arange(len(slots)))[owners]
        fits = ranks < self._neighbours.values.shape[1]
        order, cells = order[fits], (slots[owners[fits]], ranks[fits])
        self._weights.values[slots] = 0
        self._weights.values[cells] = sums[order]
        self._neighbours.values[cells] = keys[order] & 0xFFFFFFFF
        return cells, pairs, order

    def _own_slots(self, items: Ints) -> Ints:
        slots, used = self._slots.values, len(self._times.values)
        new = items[slots[items] == 0]
        slots[new] = used + np.arange(len(new))
        for table in (self._neighbours, self._weights, self._times, self._people):
            table.own()
            table.grow_to(used + len(new))
        return slots[items].astype(np.int64)

    def _decay(self, seconds: Ints) -> Floats:
        left: Floats = np.exp2(np.maximum(seconds / -self.half_life, -60), dtype=np.float32)
        return left


def _sole_people(pairs: Ints, people: Ints) -> Ints:
    """Return for each pair the one person behind all of its weights, or else SEVERAL."""
    sole = np.empty(pairs.max() + 1, dtype=np.int64)
    sole[pairs] = people
    sole[pairs[people != sole[pairs]]] = SEVERAL
    return sole
