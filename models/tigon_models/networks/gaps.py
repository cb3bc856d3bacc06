"""Gap tokens: the time between events, as one of a few bins."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.timestamps import DAY, HOUR, MINUTE, MONTH, WEEK

PAPER_EDGES = (HOUR, DAY, WEEK, MONTH)

START = 0  # before a history's first event
UNKNOWN = 0  # as the request's token, which has a table of its own: the time is withheld


@dataclass(frozen=True)
class GapScheme:
    """The bins of one model, fitted to the log that it trained on."""

    edges: Sequence[int]
    resolution: int  # the log's times are `phase` plus a multiple of this, in seconds
    phase: int
    bin_tokens: Sequence[int]  # a bin that training never saw has its nearest neighbour's token

    @classmethod
    def fit(cls, edges: Sequence[int], gaps: Ints, any_timestamp: int) -> "GapScheme":
        resolution = next(unit for unit in (DAY, HOUR, MINUTE, 1) if not (gaps % unit).any())
        trained = np.unique(np.searchsorted(edges, gaps, side="right"))
        distances = np.abs(np.arange(len(edges) + 1)[:, None] - trained)
        tokens = trained[distances.argmin(axis=1)] + 1
        return cls(list(edges), resolution, any_timestamp % resolution, tokens.tolist())

    @property
    def token_count(self) -> int:
        return len(self.edges) + 2

    @cached_property
    def tables(self) -> tuple[Ints, Ints]:
        # A gap is rounded down to the resolution, which is the same as rounding the edges up.
        edges = -(-np.array(self.edges, dtype=np.int64) // self.resolution) * self.resolution
        return edges, np.array(self.bin_tokens, dtype=np.int64)

    def between(self, earlier: Ints, later: Ints) -> Ints:
        """Return the token of each gap. A gap equal to an edge falls in the longer bin."""
        edges, tokens = self.tables
        if self.resolution > 1:
            earlier = earlier - (earlier - self.phase) % self.resolution
        return tokens.take(edges.searchsorted(later - earlier, side="right"))
