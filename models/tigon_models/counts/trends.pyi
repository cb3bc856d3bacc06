from typing import NamedTuple

from tigon_models.arrays import Arrays, Floats, Ints, Mask

HALF_LIVES: dict[str, float]
RATES: Floats
LEADERS: int
TIME_BITS: int

class Trend(NamedTuple):
    counts: Floats  # [half-lives, items]
    totals: Floats  # [half-lives, 1], over all items
    ages: Ints  # [items], the seconds since each one's last event

class TrendReader:
    def read(self, items: Ints, moment: int | None = None) -> Trend:
        """Live counts are as of their latest event by default."""

class Trends(TrendReader):
    def __init__(self, arrays: Arrays, *, keeps_leaders: bool = True) -> None: ...
    @staticmethod
    def empty() -> Arrays: ...
    def arrays(self) -> Arrays: ...
    def take(self, items: Ints) -> Arrays: ...
    def put(self, items: Ints, taken: Arrays) -> None: ...
    @property
    def latest(self) -> int: ...
    def grow_to(self, item_count: int) -> None: ...
    def has_events(self, items: Ints) -> Mask: ...
    def leaders(self) -> Ints:
        """Return the items with the highest counts, highest first: [half-lives, up to LEADERS]."""
    def log_counts(self, items: Ints, span: int) -> Floats:
        """Return the counts of one half-life as logarithms, which never fade to a tie."""
    def update(self, items: Ints, timestamps: Ints) -> None:
        """Count events, in any order."""

class Timeline(TrendReader):
    def __init__(self, arrays: Arrays) -> None: ...
    @staticmethod
    def empty() -> Arrays: ...
