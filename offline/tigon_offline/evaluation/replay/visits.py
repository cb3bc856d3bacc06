"""A log's visits, as things to predict."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.query import Query
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.queries import query_of


@dataclass(frozen=True)
class Visits:
    """A visit is named by its first event."""

    dataset: Dataset

    @cached_property
    def item_ids(self) -> list[str]:
        return self.dataset.catalogue.item_ids.to_list()

    def among(self, events: Mask | Ints) -> Ints:
        """Return those events' visits that hold a target, by time."""
        log = self.dataset.log
        chosen = np.zeros(len(log), dtype=np.bool_)
        chosen[events] = True
        visits = np.unique(log.visit_starts[chosen & log.is_target])
        return visits[log.timestamps[visits].argsort(kind="stable")]

    def user(self, visit: int) -> int:
        return int(self.dataset.log.offsets.searchsorted(visit, "right")) - 1

    def history(self, visit: int) -> slice:
        return slice(int(self.dataset.log.offsets[self.user(visit)]), visit)

    def events(self, visit: int) -> Ints:
        """Return a visit's targets."""
        log = self.dataset.log
        events = np.arange(visit, log.visit_offsets[log.visit_offsets.searchsorted(visit, "right")])
        return events[log.is_target[events]]

    def query(self, visit: int, *, gives_now: bool = True, **fields: Any) -> Query:
        log = self.dataset.log
        now = int(log.timestamps[visit]) if gives_now else None
        fields.setdefault("context", log.context_of(visit))
        return query_of(log, self.item_ids, self.history(visit), now=now, **fields)
