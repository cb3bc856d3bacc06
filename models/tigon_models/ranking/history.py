"""The first stage: a query's events, as columns in time order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.catalogue.live import NO_ROW
from tigon_models.counts.visits import NO_ORDER, basket_numbers, group_visits
from tigon_models.errors import RequestError
from tigon_models.query import Query
from tigon_models.ranking.model import Model
from tigon_models.timestamps import MINUTE

CLOCK_SKEW = 15 * MINUTE
RECENT_VISITS, RECENT_EVENTS = 16, 96
# By how many visits ago: the last visit alone, then a quick and a slow decay.
RECENCY = (np.array([[0.0], [0.7], [0.95]]) ** np.arange(RECENT_VISITS)).astype(np.float32)


class RecentItems(NamedTuple):
    rows: Ints
    weights: Floats  # [RECENCY, rows], each summing to one


class HistoryPairs(NamedTuple):
    """Each recent item's neighbours in the live table, and then in the training log's."""

    neighbours: Ints  # [recent items, width]
    weights: Floats  # [recent items, width, kinds]
    live_width: int
    tables: Floats  # [width, 2], with a one for each column's table


@dataclass(kw_only=True)
class History:
    """The events of known items, oldest first. A basket's lines are in one fixed order."""

    rows: Ints
    timestamps: Ints
    visits: Ints  # each event's, counting up from 0
    types: Ints  # places in the manifest's `events.types`
    quantities: Floats | None = None  # negative for a return; NaN where not given
    values: Floats | None = None
    now: int | None = None
    unknown_items: list[str] = field(default_factory=list)
    pairs: HistoryPairs | None = field(default=None, init=False)  # once they have been read

    @property
    def moment(self) -> int:
        """The time that counts are read as of."""
        return int(self.timestamps[-1]) if self.now is None else self.now

    @cached_property
    def recent(self) -> RecentItems:
        """The items of the newest visits, whose texts and neighbours count."""
        visits = self.visits[-RECENT_EVENTS:]
        last = visits.item(-1)
        ago = last - visits[visits.searchsorted(last - RECENT_VISITS, "right") :]
        weights = RECENCY.take(ago, axis=1)
        if self.quantities is not None:  # what was sent back is no guide
            weights[:, self.quantities[-len(ago) :] < 0] *= 1e-3
        return RecentItems(self.rows[-len(ago) :], weights / weights.sum(axis=1, keepdims=True))


def read_history(query: Query, model: Model) -> History:
    rows = model.catalogue.rows_of(query.item_ids)
    timestamps = np.array(query.timestamps, dtype=np.int64)
    order = timestamps.argsort(kind="stable")
    if query.now is not None and len(order):
        ahead = int(timestamps[order[-1]]) - query.now
        # A log of whole days may date an event in a zone that is already in tomorrow.
        if ahead > max(CLOCK_SKEW, model.manifest.gaps.resolution):
            raise RequestError(
                f"now: the history's newest timestamp is {ahead} seconds after it; "
                'correct one of them, or send "unknown"'
            )
    unknown_items = []
    if NO_ROW in rows.tolist():
        unknown_items = list(dict.fromkeys(compress(query.item_ids, rows == NO_ROW)))
        order = order[rows[order] != NO_ROW]

    types = model.type_numbers(query.event_types, len(rows))
    quantities, values = (
        None if column is None else np.array(column, dtype=np.float32)
        for column in (query.quantities, query.values)
    )
    timestamps, visits = timestamps[order], np.arange(len(order))
    ties = model.manifest.events.ties
    if query.order_ids is not None or ties == "basket":
        orders = _number_orders(query.order_ids, types, quantities)
        moved, timestamps, visits = group_visits(
            np.zeros_like(order), timestamps, None if orders is None else orders[order], ties
        )
        order = order[moved]
        if len(visits) and visits[-1] < len(visits) - 1:
            columns = [each for each in (values, quantities, types, rows) if each is not None]
            order = order[np.lexsort([*(column[order] for column in columns), visits])]
    return History(
        rows=rows[order],
        timestamps=timestamps,
        visits=visits,
        types=types[order],
        quantities=None if quantities is None else quantities[order],
        values=None if values is None else values[order],
        now=query.now,
        unknown_items=unknown_items,
    )


def _number_orders(
    order_ids: Sequence[str | None] | None, types: Ints, quantities: Floats | None
) -> Ints | None:
    if order_ids is None:
        return None
    numbers: dict[str | None, int] = {None: NO_ORDER}
    orders = np.array([numbers.setdefault(each, len(numbers)) for each in order_ids], np.int64)
    return basket_numbers(orders, types, quantities)
