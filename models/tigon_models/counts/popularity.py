"""How many training events each warm item has."""

from tigon_models.arrays import Floats, Ints, Mask


class Popularity:
    def __init__(self, recent: Floats) -> None:
        self.recent = recent  # counts, decayed by age
        self._order = (-recent).argsort(kind="stable")

    def best(self, eligible: Mask, count: int) -> Ints:
        leaders = self._order[: 4 * count + 256]
        if len(rows := leaders[eligible[leaders]]) < count:
            rows = self._order[eligible[self._order]]
        return rows[:count]
