"""Fills a list one position at a time.

No choice looks at how long the list will be, which makes pages slices of one list.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import orjson

from tigon_models.arrays import Floats
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.kernels.containers import best_first
from tigon_models.query import RankedItem, Reason, Source
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.request import Constraints, Request, cold_bounds
from tigon_models.ranking.select.caps import caps_for
from tigon_models.ranking.select.reasons import Explainer


class Listing:
    """A list from its first position to the end of the page that a request asks for."""

    def __init__(self, request: Request, catalogue: LiveCatalogue, explain: Explainer) -> None:
        self._catalogue, self._constraints = catalogue, request.constraints
        self._selection = selection = request.constraints.selection
        self._explain = explain
        self._length = selection.offset + selection.k
        self._items: list[RankedItem] = []
        self._rows: list[int] = []
        self._taken: set[int] = set()
        self._pins = dict(request.constraints.rules.pins)  # those that are still to be placed
        self._caps = caps_for(request.constraints, catalogue)
        for cap in self._caps:
            for row in self._pins.values():
                cap.count(row)
        self._ceiling = np.inf  # a later tier may hold a higher score, but scores never rise
        if (continuation := request.constraints.continuation) is not None:
            self._rows, self._ceiling = continuation.rows.tolist(), continuation.ceiling
            self._taken.update(self._rows)
            for cap, row in product(self._caps, self._rows):
                cap.count(row)
        self._room = [self._length, self._length]  # on this page, for warm and for cold items
        self._share_out()

    def extend(self, table: Candidates, reach: int) -> bool:
        """List items from a tier's best `reach` candidates. Return whether the list is done."""
        selection, items, shown = self._selection, self._items, {}
        if self._pins:
            self._place_pins(float(table.scores.max()) if len(table) else 0.0)
        picks = self._pick if selection.diversity or selection.has_share else _by_score
        rows, scores = table.rows, table.scores
        for position in picks(table, reach):
            if len(items) == self._length:
                break
            if (row := rows.item(position)) in self._taken or (self._caps and not self._admit(row)):
                continue
            if len(items) >= selection.offset:
                shown[position] = len(items)
            self._room[row >= self._catalogue.warm_count] -= 1
            self._append(row, scores.item(position), table.source(position))
            if self._pins:
                self._place_pins(items[-1].score)
        if selection.explain and shown:
            reasons = self._explain(table, np.array(list(shown)))
            for index, reason in zip(shown.values(), reasons, strict=True):
                items[index].reason = reason
        return len(items) == self._length or not self._can_go_on()

    def page(self) -> list[RankedItem]:
        # Where the list ends before a pin's position, the pin ends the list.
        for position in sorted(self._pins)[: self._length - len(self._items)]:
            self._append_pin(position, self._items[-1].score if self._items else 0.0)
        return self._items[self._selection.offset :]

    def _admit(self, row: int) -> bool:
        """Count an item in, if every cap has room for it."""
        if not all(cap.has_room(row) for cap in self._caps):
            return False
        for cap in self._caps:
            cap.count(row)
        return True

    def _append(self, row: int, score: float, source: Source) -> None:
        if not self._selection.diversity:
            score = self._ceiling = min(score, self._ceiling)
        source = "new" if row >= self._catalogue.warm_count else source
        self._items.append(RankedItem(self._catalogue.item_ids[row], score, source))
        self._rows.append(row)
        self._taken.add(row)
        if self._selection.has_share:
            self._share_out()

    def _place_pins(self, score: float) -> None:
        while len(self._items) in self._pins and len(self._items) < self._length:
            self._append_pin(len(self._items), score)

    def _append_pin(self, position: int, score: float) -> None:
        self._append(self._pins.pop(position), score, "pinned")
        if self._selection.explain:
            self._items[-1].reason = Reason("pinned")

    def _can_go_on(self) -> bool:
        for cap in self._caps:
            cap.rule_out(self._constraints.eligible)
        warm, cold = self._left()
        if not warm or not cold:  # a full page matters more than the share
            self._room = [self._length, self._length]
        return bool(warm or cold)

    def _left(self) -> tuple[int, int]:
        """Count the warm and the cold items that could still be listed."""
        eligible, first_cold = self._constraints.eligible, self._catalogue.warm_count
        are_cold = [row >= first_cold for row in self._taken if row in eligible]
        return eligible.warm - are_cold.count(False), eligible.cold - are_cold.count(True)

    def _share_out(self) -> None:
        """At the start of each page, give it its own share of cold items, pinned ones included."""
        selection, start = self._selection, len(self._items)
        short = (selection.offset - start) % selection.k
        if not selection.has_share or start == self._length or (start and short):
            return
        size = short or selection.k
        pinned = [row for position, row in self._pins.items() if position < start + size]
        pinned_cold = sum(row >= self._catalogue.warm_count for row in pinned)
        fewest, most = (max(each - pinned_cold, 0) for each in cold_bounds(selection, size))
        warm, cold = self._left()
        size = min(size - len(pinned), warm + cold)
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
        if self._constraints.continuation is not None:
            passed |= np.isin(table.rows, self._constraints.continuation.rows)
        value: Floats = table.scores
        if diversity:
            vectors, likeness = unit_vectors.take(table.rows), np.full(len(table), -1.0)
            relevance = (value - value.min()) / max(float(np.ptp(value)), 1e-9)
        compared = 0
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
            position = int(np.where(wanted & ~passed, value, -np.inf).argmax())
            passed[position] = True
            yield position


def finish_page(
    items: list[RankedItem], constraints: Constraints, catalogue: LiveCatalogue
) -> list[RankedItem]:
    """Add what the user was given of this page before, and any attributes."""
    if constraints.continuation is not None:
        items = constraints.continuation.fill(items)
    if constraints.selection.include_attributes:
        for item in items:
            text = catalogue.attribute_json(item.item_id) or b"{}"
            if constraints.selection.parses_attributes:
                item.attributes = orjson.loads(text)
            else:
                item.attribute_json = text
    return items


def _by_score(table: Candidates, reach: int) -> list[int]:
    positions: list[int] = best_first(table.scores, reach).tolist()
    return positions
