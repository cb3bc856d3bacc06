"""The table that passes from stage to stage, with a row for each candidate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from operator import countOf
from typing import Any, TypeVar

import numpy as np

from tigon_models.arrays import NO_FLOATS, NO_INTS, Floats, Ints
from tigon_models.catalogue.numbers import ItemNumbers
from tigon_models.engines.base import Encoding
from tigon_models.query import Source
from tigon_models.ranking.model import Model
from tigon_models.ranking.request import Request

T = TypeVar("T")


@dataclass(slots=True)
class FeatureTable:
    columns: Mapping[str, int]
    values: Floats  # [features, candidates]

    def __getitem__(self, name: str) -> Floats:
        values: Floats = self.values[self.columns[name]]
        return values


NO_FEATURES = FeatureTable({}, NO_FLOATS)


@dataclass(slots=True)
class Candidates:
    """Distinct eligible items for one request, in the order in which they were found."""

    request: Request
    query: Floats  # the network's unit vector for the history
    sources: dict[int, Source] = field(default_factory=dict)  # the first to find each row
    beam_rows: Ints | None = None  # once the beam has run
    beam_log_probabilities: Floats = field(default_factory=lambda: NO_FLOATS)  # of the first rows
    beam_floor: float = 0.0  # the log-probability of the beam's last item
    rows: Ints = field(default_factory=lambda: NO_INTS)  # once every source has run
    numbers: Ints = field(default_factory=lambda: NO_INTS)  # of those items, in the counts
    features: FeatureTable = field(default_factory=lambda: NO_FEATURES)
    scores: Floats = field(default_factory=lambda: NO_FLOATS)
    _read: dict[object, Any] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.sources)

    @property
    def retrieved(self) -> int:
        """How many rows the mode's own sources found. Those that a boost brought in follow."""
        return len(self) - countOf(self.sources.values(), "boosted")

    def add(self, rows: Ints, source: Source) -> None:
        """An earlier row keeps its place and its source."""
        keep = self.sources.setdefault
        for row in rows.tolist():
            keep(row, source)

    def once(self, read: Callable[["Candidates", Model], T], model: Model) -> T:
        """Return what several features need of a closed table, reading it only once."""
        if read not in self._read:
            self._read[read] = read(self, model)
        found: T = self._read[read]
        return found

    def first(self, count: int) -> "Candidates":
        """Return the table as it would be without its later rows."""
        return replace(
            self,
            sources=dict(islice(self.sources.items(), count)),
            rows=self.rows[:count],
            numbers=self.numbers[:count],
            features=FeatureTable(self.features.columns, self.features.values[:, :count]),
        )

    def next_tier(self) -> "Candidates":
        """Return an empty table for the same request, which keeps what the beam found."""
        constraints = self.request.constraints
        constraints.next_tier(self.retrieved)
        table = Candidates(self.request, self.query, beam_floor=self.beam_floor)
        if self.beam_rows is not None:
            kept = constraints.eligible[self.beam_rows]
            table.beam_rows = self.beam_rows[kept]
            table.beam_log_probabilities = self.beam_log_probabilities[kept]
        return table

    def close(self, numbers: ItemNumbers) -> None:
        self.rows = np.fromiter(self.sources, np.int64, len(self.sources))
        self.numbers = numbers.of_rows(self.rows)


@dataclass(slots=True)
class Batch:
    """Requests that share a mode and a beam, so that the network runs once for all."""

    tables: list[Candidates]
    encoding: Encoding
