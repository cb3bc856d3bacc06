"""Targets as the queries that a client would send."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.query import Query
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.queries import MAX_HISTORY, query_of


@dataclass(frozen=True)
class Cases:
    """Events to predict, each from all that its user did before its visit."""

    dataset: Dataset
    targets: Ints  # events of the log

    def __len__(self) -> int:
        return len(self.targets)

    @cached_property
    def item_ids(self) -> list[str]:
        """The catalogue's IDs, by row."""
        return self.dataset.catalogue.item_ids.to_list()

    @cached_property
    def users(self) -> Ints:
        return self.dataset.log.offsets.searchsorted(self.targets, "right") - 1

    @property
    def target_ids(self) -> list[str]:
        return [self.item_ids[row] for row in self.dataset.log.items[self.targets]]

    def sample(self, count: int) -> "Cases":
        """Return at most `count` of the cases, in a random order that is always the same."""
        return Cases(self.dataset, np.random.default_rng(0).permutation(self.targets)[:count])

    def histories(self) -> Iterator[slice]:
        """Yield the events of each case's history."""
        log = self.dataset.log
        stops = log.visit_starts[self.targets]
        starts = np.maximum(log.offsets[self.users], stops - MAX_HISTORY)
        return map(slice, starts.tolist(), stops.tolist())

    def queries(self, *, gives_now: bool = False, **fields: Any) -> Iterator[Query]:
        """With `gives_now`, a query knows when its target happened."""
        log = self.dataset.log
        for events in self.histories():
            now = int(log.timestamps[events.stop]) if gives_now else None
            yield query_of(log, self.item_ids, events, now=now, **fields)
