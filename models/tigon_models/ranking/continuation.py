"""A page of a list that the user has been given other pages of.

Given items keep their positions, and count for the caps. Only the open positions are ranked, as
if they were a list of their own.
"""

from bisect import bisect_left
from dataclasses import replace
from typing import TypeVar

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.catalogue.live import NO_ROW, LiveCatalogue
from tigon_models.query import Pin, RankedItem, Reason, Selection
from tigon_models.search.eligible import Eligible

S = TypeVar("S", bound=Selection)


class Continuation:
    def __init__(self, selection: Selection, catalogue: LiveCatalogue, allowed: Eligible) -> None:
        """`allowed` has the rows that may stay on their page, though the user has clicked them."""
        self._selection = selection
        self._page = range(selection.offset, selection.offset + selection.k)
        item_ids = list(dict.fromkeys(item.item_id for _, item in selection.given))
        rows = catalogue.rows_of(item_ids)
        self.rows: Ints = rows[rows != NO_ROW]
        stays = allowed[rows]
        if selection.candidates_ranked:  # such a list may hold items that the catalogue never had
            stays |= [not catalogue.has_met(item_id) for item_id in item_ids]
        staying = {item_id for item_id, it in zip(item_ids, stays.tolist(), strict=True) if it}
        self._unlisted = [item_ids[each] for each in np.flatnonzero(rows == NO_ROW)]
        self._items = {
            position: item
            for position, item in dict(selection.given).items()  # the newest at each position
            if position not in self._page or item.item_id in staying
        }
        self._positions = sorted(self._items)
        earlier = (item.score for at, item in self._items.items() if at < selection.offset)
        self.ceiling = min(earlier, default=np.inf)

    def open_selection(self, selection: S) -> S:
        """Return the request for the page's open positions."""
        start, stop = self._open_before(self._page.start), self._open_before(self._page.stop)
        exclude = [*selection.exclude, *self._unlisted]
        pins = [Pin(it.item_id, self._open_before(it.position - 1) + 1) for it in selection.pin]
        return replace(selection, offset=start, k=max(stop - start, 1), exclude=exclude, pin=pins)

    def open_pins(self, pins: dict[int, int]) -> dict[int, int]:
        """Return the pins that are still to be placed, by their open positions."""
        given = set(self.rows.tolist())
        return {
            self._open_before(position): row
            for position, row in pins.items()
            if position not in self._items and row not in given
        }

    def fill(self, ranked: list[RankedItem]) -> list[RankedItem]:
        """Return the page, given the items for its open positions."""
        new, page = iter(ranked), []
        for position in self._page:
            if (item := self._items.get(position)) is not None:
                reason = item.reason or Reason("pinned" if item.source == "pinned" else "suggested")
                page.append(replace(item, reason=reason if self._selection.explain else None))
            elif (item := next(new, None)) is not None:
                page.append(item)
        return page

    def _open_before(self, position: int) -> int:
        return position - bisect_left(self._positions, position)
