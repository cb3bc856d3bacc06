"""How many training events each warm item has."""

from tigon_models.arrays import Floats, Ints
from tigon_models.search.eligible import Eligible


class Popularity:
    def __init__(self, recent: Floats) -> None:
        self.recent = recent  # counts, decayed by age
        self.total, self.highest = float(recent.sum()) or 1.0, float(recent.max(initial=0)) or 1.0
        self._order = (-recent).argsort(kind="stable")

    def of(self, rows: Ints) -> Floats:
        """Return each row's count; a cold item's is zero."""
        counts: Floats = self.recent.take(rows, mode="clip") * (rows < len(self.recent))
        return counts

    def best(self, eligible: Eligible, count: int) -> Ints:
        leaders = self._order[: 4 * count + 256]
        if len(rows := leaders[eligible[leaders]]) < min(count, eligible.warm):
            rows = self._order[eligible[self._order]]
        return rows[:count]
