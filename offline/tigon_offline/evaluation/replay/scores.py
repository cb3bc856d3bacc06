"""Lists scored against visits, which may hold several items."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.timestamps import MONTH
from tigon_offline.data.dataset import Log
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.intervals import Estimate, Values, mean_interval, paired_bootstrap
from tigon_offline.evaluation.results import ReplayScores
from tigon_offline.evaluation.scores import MODEL, OTHER

EMPTY = -1  # a position that a short list leaves open
NDCG, RECALL, PRECISION = (f"{name}@{K}" for name in ("ndcg", "recall", "precision"))
DEAD_STOCK = "dead_stock"
DEAD_SHARE = 0.1  # of the log's span, or a month if that is shorter
DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


@dataclass(frozen=True)
class VisitScores:
    """One group's figures for each visit, in time order, for comparisons in pairs."""

    visits: Ints
    users: Ints
    lists: dict[str, Ints]  # by system: [visits, K], rows of the log's catalogue
    values: dict[str, dict[str, Values]]  # by system, then metric: [visits]

    @property
    def best_baseline(self) -> str | None:
        names = (name for name in self.values if name not in (MODEL, OTHER))
        return max(names, key=lambda name: self.values[name][NDCG].mean(), default=None)

    def ratio_to(self, system: str | None) -> Estimate | None:
        if system is None or system not in self.values:
            return None
        return ratio(self.values[MODEL][NDCG], self.values[system][NDCG], self.users)

    def summary(self, item_count: int) -> ReplayScores:
        return ReplayScores(
            visits=len(self.visits),
            users=len(np.unique(self.users)),
            systems={
                system: {name: mean_interval(each, self.users) for name, each in metrics.items()}
                for system, metrics in self.values.items()
            },
            coverage={
                system: len(np.unique(rows[rows != EMPTY])) / item_count
                for system, rows in self.lists.items()
            },
            best_baseline=self.best_baseline,
            ratio=self.ratio_to(self.best_baseline),
            ratio_to_other=self.ratio_to(OTHER),
        )


def ratio(first: Values, second: Values, users: Ints) -> Estimate | None:
    """Return mean(first) / mean(second), or None if the second has too few hits to divide by."""
    gain = paired_bootstrap(first, second, users).relative
    return gain and Estimate(1 + gain.value, 1 + gain.low, 1 + gain.high)


def as_tables(lists: Sequence[Mapping[str, list[int]]]) -> dict[str, Ints]:
    """Turn each visit's lists, by system, into each system's [visits, K]."""
    return {
        system: np.array([(each[system] + [EMPTY] * K)[:K] for each in lists], dtype=np.int64)
        for system in lists[0]
    }


def accuracy(lists: Ints, targets: Sequence[Ints]) -> dict[str, Values]:
    """Return each list's NDCG, recall and precision. A list's targets are distinct rows."""
    sizes, numbers = np.array([len(each) for each in targets]), np.arange(len(lists)) << 32
    hits = np.isin(numbers[:, None] + lists, np.repeat(numbers, sizes) + np.concatenate(targets))
    ideal = DISCOUNTS.cumsum()[np.minimum(sizes, K) - 1]
    return {
        NDCG: np.minimum(hits @ DISCOUNTS / ideal, 1),
        RECALL: hits.sum(axis=1) / sizes,
        PRECISION: hits.sum(axis=1) / K,
    }


class DeadStock:
    """An item is dead at a moment if it had events before it, but none for some time."""

    def __init__(self, log: Log) -> None:
        self.seconds = min(MONTH, int(DEAD_SHARE * np.ptp(log.timestamps)))
        sold = log.is_interest
        self._origin, self._span = log.timestamps.min(), np.ptp(log.timestamps) + 1
        self._keys = np.sort(self._key(log.items[sold], log.timestamps[sold]))

    def share(self, lists: Ints, times: Ints) -> Values:
        """Return the share of each list's items that were dead at its time."""
        keys = self._key(lists, times[:, None])
        before = self._keys.searchsorted(keys) - 1
        last = self._keys[before]
        dead: Mask = (before >= 0) & (last // self._span == lists) & (keys - last > self.seconds)
        return np.asarray(dead.sum(axis=1) / np.maximum((lists != EMPTY).sum(axis=1), 1))

    def _key(self, rows: Ints, times: Ints) -> Ints:
        return np.asarray(rows * self._span + (times - self._origin))
