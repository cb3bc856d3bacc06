from typing import Protocol

from tigon_models.arrays import Floats, Ints
from tigon_models.search.eligible import Eligible

class _Shortlister(Protocol):
    def shortlist(self, query: Floats, count: int, *, effort: int = 1) -> Ints: ...

class VectorIndex:
    vectors: Floats
    approximate: _Shortlister | None
    unindexed: Ints  # the vectors that changed since `approximate` was built
    @property
    def first_row(self) -> int: ...
    def __init__(
        self, first_row: int, vectors: Floats, approximate: _Shortlister | None = None
    ) -> None: ...
    def quantise(self) -> None:
        """Speed exact search up with a copy in 8 bits, which is a quarter as much to read."""
    def nearest(self, query: Floats, count: int, eligible: Eligible) -> Ints:
        """Return the nearest eligible rows, nearest first."""
