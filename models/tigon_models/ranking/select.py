"""The last stage: a list from scored candidates, one place at a time.

No choice looks at how long the list will be, which makes pages slices of one list.
"""

from collections.abc import Iterator

import numpy as np

from tigon_models.arrays import Floats, best_first
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.query import RankedItem
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.request import Request, cold_bounds


class Listing:
    """A list from its first place to the end of the page that a request asks for."""

    def __init__(self, request: Request, catalogue: LiveCatalogue) -> None:
        self._catalogue, self._constraints = catalogue, request.constraints
        self._selection = selection = request.constraints.selection
        self._length = selection.offset + selection.k
        self._items: list[RankedItem] = []
        self._rows: list[int] = []
        self._taken: set[int] = set()
        self._ceiling = np.inf  # a later tier may hold a higher score, but scores never rise
        self._room = [self._length, self._length]  # on this page, for warm and for cold items
        self._next_place()

    def extend(self, table: Candidates, reach: int) -> bool:
        """List items from a tier's best `reach` candidates. Return whether the list is done."""
        picks = self._pick if self._selection.diversity or self._selection.has_share else _by_score
        for place in picks(table, reach):
            if (row := int(table.rows[place])) in self._taken:
                continue
            score = float(table.scores[place])
            if not self._selection.diversity:
                score = self._ceiling = min(score, self._ceiling)
            is_cold = row >= self._catalogue.warm_count
            source = "new" if is_cold else table.sources[row]
            self._items.append(RankedItem(self._catalogue.item_ids[row], score, source))
            self._rows.append(row)
            self._taken.add(row)
            self._room[is_cold] -= 1
            self._next_place()
            if len(self._items) == self._length:
                return True
        return not any(self._left())

    def page(self) -> list[RankedItem]:
        items = self._items[self._selection.offset :]
        if self._selection.include_attributes:
            for ranked in items:
                item = self._catalogue.get(ranked.item_id)
                ranked.attributes = item.attributes if item else {}
        return items

    def _left(self) -> tuple[int, int]:
        """Count the warm and the cold items that could still be listed."""
        left, warm = self._constraints.eligible.copy(), self._catalogue.warm_count
        left[list(self._taken)] = False
        return int(np.count_nonzero(left[:warm])), int(np.count_nonzero(left[warm:]))

    def _next_place(self) -> None:
        """Each page has its own share of cold items. A full page matters more than the share."""
        selection, start = self._selection, len(self._items)
        short = (selection.offset - start) % selection.k
        if not selection.has_share or start == self._length or (start and short):
            return
        fewest, most = cold_bounds(selection, short or selection.k)
        warm, cold = self._left()
        size = min(short or selection.k, warm + cold)
        self._room = [size - min(fewest, cold), max(most, size - warm)]
        self._ceiling = np.inf

    def _pick(self, table: Candidates, reach: int) -> Iterator[int]:
        """Yield the best candidate of a kind that has room, again and again.

        With diversity this is maximal marginal relevance: each pick trades its score against its
        likeness to the list.
        """
        if not len(table):
            return
        diversity, unit_vectors = self._selection.diversity, self._catalogue.unit_vectors
        is_cold = table.rows >= self._catalogue.warm_count
        passed = np.zeros(len(table), dtype=np.bool_)
        value: Floats = table.scores
        if diversity:
            vectors, likeness, compared = (
                unit_vectors.take(table.rows),
                np.full(len(table), -1.0),
                0,
            )
            relevance = (value - value.min()) / max(float(np.ptp(value)), 1e-9)
        while True:
            wanted = np.where(is_cold, self._room[1] > 0, self._room[0] > 0)
            if np.count_nonzero(wanted & passed) >= min(reach, int(np.count_nonzero(wanted))):
                return
            if diversity:
                for vector in unit_vectors.take(np.array(self._rows[compared:], dtype=np.int64)):
                    likeness = np.maximum(likeness, vectors @ vector)
                compared = len(self._rows)
                # Even at full diversity, relevance picks the first item and breaks ties.
                value = max(1 - diversity, 1e-6) * relevance - diversity * likeness
            place = int(np.where(wanted & ~passed, value, -np.inf).argmax())
            passed[place] = True
            yield place


def _by_score(table: Candidates, reach: int) -> list[int]:
    places: list[int] = best_first(table.scores, reach).tolist()
    return places
