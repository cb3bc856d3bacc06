"""What a candidate source is."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import ClassVar

from tigon_models.arrays import Ints
from tigon_models.query import Source
from tigon_models.ranking.candidates import Batch, Candidates
from tigon_models.ranking.model import Model


class CandidateSource(ABC):
    label: ClassVar[Source]  # an answer's `source`, for the items that this one found first
    stage: ClassVar[str] = "search"  # where its time shows in the metrics

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, batch: Batch) -> None:
        for table, rows in zip(batch.tables, self.find_all(batch), strict=True):
            table.add(rows, self.label)

    def find_all(self, batch: Batch) -> Iterable[Ints]:
        """Override this where a batch is quicker than its requests one by one."""
        return map(self.find, batch.tables)

    @abstractmethod
    def find(self, table: Candidates) -> Ints:
        """Return rows that `table.request.constraints.eligible` allows."""
