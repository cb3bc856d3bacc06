"""The first stage: a query's events, as columns in time order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import NamedTuple, TypeVar

import numpy as np

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.catalogue.live import NO_ROW
from tigon_models.counts.visits import NO_ORDER, basket_numbers, group_visits
from tigon_models.errors import RequestError
from tigon_models.kinds import EventKinds, Kind, Kinds, is_interest, normal_name
from tigon_models.query import Query
from tigon_models.ranking.model import Model
from tigon_models.ranking.standing import Standing, read_standing, settle
from tigon_models.timestamps import MINUTE

Column = TypeVar("Column", Floats, Ints)

CLOCK_SKEW = 15 * MINUTE
NO_KINDS: Kinds = np.zeros(0, dtype=np.int8)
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
    """The events of known items, oldest first. A basket's lines are in one fixed order.

    It has no events if the user has no interest that still stands.
    """

    rows: Ints
    timestamps: Ints
    visits: Ints  # each event's, counting up from 0
    types: Ints  # positions in the manifest's `events.types`
    kinds: Kinds = field(default_factory=lambda: NO_KINDS)  # left out, all are views
    quantities: Floats | None = None  # NaN where not given
    values: Floats | None = None
    ratings: Floats | None = None
    liked: Mask | None = None  # the events whose interest still stands; None is all of them
    standing: Standing = field(default_factory=Standing)  # after all of the query's events
    now: int | None = None
    unknown_items: list[str] = field(default_factory=list)
    pairs: HistoryPairs | None = field(default=None, init=False)  # once they have been read

    def __post_init__(self) -> None:
        if self.kinds is NO_KINDS:
            self.kinds = np.zeros(len(self.rows), dtype=np.int8)

    @property
    def moment(self) -> int:
        """The time that counts are read as of."""
        return int(self.timestamps[-1]) if self.now is None else self.now

    @cached_property
    def recent(self) -> RecentItems:
        """The liked items of the newest visits, whose texts and neighbours count."""
        rows, visits = self.rows, self.visits
        if self.liked is not None:
            rows, visits = rows[self.liked], np.unique(visits[self.liked], return_inverse=True)[1]
        visits = visits[-RECENT_EVENTS:]
        last = visits.item(-1)
        ago = last - visits[visits.searchsorted(last - RECENT_VISITS, "right") :]
        weights = RECENCY.take(ago, axis=1)
        return RecentItems(rows[-len(ago) :], weights / weights.sum(axis=1, keepdims=True))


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

    quantities, values, ratings = (
        None if column is None else np.array(column, dtype=np.float32)
        for column in (query.quantities, query.values, query.ratings)
    )
    scheme = model.manifest.events
    kinds = scheme.kinds.with_amounts(kinds_of_types(query, scheme.kinds), quantities, ratings)
    types = model.event_types.numbers(query.event_types, kinds)

    events = rows[order], timestamps[order], kinds[order]
    outcomes = settle(*events, _take(quantities, order))
    standing = read_standing(*events, outcomes)
    liked = np.zeros(len(rows), dtype=np.bool_)
    liked[order] = is_interest(kinds[order]) & ~outcomes.cancelled & ~outcomes.ruled_out
    order = order[_are_read(rows[order], kinds[order], liked[order], model)]

    timestamps, visits = timestamps[order], np.arange(len(order))
    if query.order_ids is not None or scheme.ties == "basket":
        orders = _number_orders(query.order_ids, types, kinds)
        moved, timestamps, visits = group_visits(
            np.zeros_like(order), timestamps, _take(orders, order), scheme.ties
        )
        order = order[moved]
        if len(visits) and visits[-1] < len(visits) - 1:
            keys = (ratings, values, quantities, kinds, types, rows)
            order = order[np.lexsort([*(key[order] for key in keys if key is not None), visits])]
    return History(
        rows=rows[order],
        timestamps=timestamps,
        visits=visits,
        types=types[order],
        kinds=kinds[order],
        quantities=_take(quantities, order),
        values=_take(values, order),
        ratings=_take(ratings, order),
        liked=None if liked[order].all() else liked[order],
        standing=standing,
        now=query.now,
        unknown_items=unknown_items,
    )


def kinds_of_types(query: Query, table: EventKinds) -> Kinds:
    """Return each event's kind by its type, before its quantity and its rating are read."""
    names = query.event_types or [None] * len(query.item_ids)
    by_name = {name: table.of_type(name) for name in set(names)}
    kinds = np.fromiter(map(by_name.__getitem__, names), np.int8, len(names))
    if untyped := {name for name in by_name if not normal_name(name or "")}:
        for column in (query.order_ids, query.values):
            for event, cell in enumerate(column or ()):
                if cell is not None and names[event] in untyped:
                    kinds[event] = Kind.PURCHASE
    return kinds


def _are_read(rows: Ints, kinds: Kinds, liked: Mask, model: Model) -> Mask:
    """Choose the events that the network and the features read.

    A model that never met a return, a dislike or a removal would take one for interest. It reads
    neither that event, nor the interest that the event undid.
    """
    if liked.all() or not liked.any():
        return liked
    understood = ~is_interest(kinds) & model.event_types.learned[kinds]
    return liked | understood | (is_interest(kinds) & np.isin(rows, rows[understood]))


def _take(column: Column | None, events: Ints) -> Column | None:
    return None if column is None else column.take(events)


def _number_orders(
    order_ids: Sequence[str | None] | None, types: Ints, kinds: Kinds
) -> Ints | None:
    if order_ids is None:
        return None
    numbers: dict[str | None, int] = {None: NO_ORDER}
    orders = np.array([numbers.setdefault(each, len(numbers)) for each in order_ids], np.int64)
    return basket_numbers(orders, types * 2 + (kinds == Kind.RETURN), None)
