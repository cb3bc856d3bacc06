"""The first stage: a query's events, as columns in time order."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, groupby, repeat
from typing import NamedTuple

import numpy as np

from tigon_models.arrays import NO_INTS, Floats, Ints, Mask
from tigon_models.catalogue.live import NO_ROW
from tigon_models.errors import RequestError
from tigon_models.kinds import EventKinds, Kind, Kinds, is_interest, normal_name
from tigon_models.query import Query
from tigon_models.ranking.history_columns import group_lines, recent_items, seen_and_bought
from tigon_models.ranking.model import Model
from tigon_models.ranking.standing import Standing, settle
from tigon_models.shown import ShownList, encode_lists
from tigon_models.timestamps import LATEST, MINUTE

CLOCK_SKEW = 15 * MINUTE
_INTEREST = bytes(range(Kind.PURCHASE + 1))
NO_KINDS: Kinds = np.zeros(0, dtype=np.int8)


class RecentItems(NamedTuple):
    rows: Ints
    weights: Floats  # [RECENCY, rows], each summing to one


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
    impressions: bytes = b""  # as shown lists
    now: int | None = None
    unknown_items: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if self.kinds is NO_KINDS:
            self.kinds = np.zeros(len(self.rows), dtype=np.int8)

    @property
    def moment(self) -> int:
        """The time that counts are read as of."""
        if self.now is not None:
            return self.now
        return self.timestamps.item(-1) if len(self.timestamps) else LATEST

    @cached_property
    def recent(self) -> RecentItems:
        """The liked items of the newest visits, whose texts and neighbours count."""
        return RecentItems(*recent_items(self.rows, self.visits, self.liked))


def read_history(query: Query, model: Model) -> History:
    rows = model.catalogue.rows_of(query.item_ids)
    timestamps = np.array(query.timestamps, dtype=np.int64)
    order = timestamps.argsort(kind="stable")
    if query.now is not None and len(order):
        ahead = timestamps.item(order.item(-1)) - query.now
        # A log of whole days may date an event in a zone that is already in tomorrow.
        if ahead > max(CLOCK_SKEW, model.manifest.gaps.resolution):
            raise RequestError(
                f"now: the history's newest timestamp is {ahead} seconds after it; "
                'correct one of them, or send "unknown"'
            )
    unknown_items = []
    if np.count_nonzero(rows == NO_ROW):
        unknown_items = list(dict.fromkeys(compress(query.item_ids, rows == NO_ROW)))
        order = order[rows[order] != NO_ROW]

    amounts = _floats(query.quantities), _floats(query.values), _floats(query.ratings)
    quantities, values, ratings = amounts
    scheme = model.manifest.events
    kinds = scheme.kinds.with_amounts(kinds_of_types(query, scheme.kinds), quantities, ratings)
    types = model.event_types.numbers(query.event_types, kinds)

    liked, stands, ruled_out, impressions = None, order, NO_INTS, b""
    if kinds.tobytes().strip(_INTEREST):  # some event is no interest
        impressions = _as_lists(query, order[kinds[order] == Kind.IMPRESSION])
        outcomes = settle(rows[order], timestamps[order], kinds[order], _take(quantities, order))
        stands = order[is_interest(kinds[order]) & ~outcomes.cancelled]
        ruled_out = np.unique(rows[order[outcomes.ruled_out]])
        liked = np.zeros(len(rows), dtype=np.bool_)
        liked[stands], liked[order[outcomes.ruled_out]] = True, False
        order = order[_are_read(rows[order], kinds[order], liked[order], model)]
    standing = Standing(*seen_and_bought(rows, timestamps, kinds, stands), ruled_out)

    order, timestamps, visits = group_lines(
        order, rows, timestamps, types, kinds, query.order_ids, amounts, scheme.ties == "basket"
    )
    return History(
        rows=rows[order],
        timestamps=timestamps,
        visits=visits,
        types=types[order],
        kinds=kinds[order],
        quantities=_take(quantities, order),
        values=_take(values, order),
        ratings=_take(ratings, order),
        liked=None if liked is None or liked[order].all() else liked[order],
        standing=standing,
        impressions=impressions,
        now=query.now,
        unknown_items=unknown_items,
    )


def kinds_of_types(query: Query, table: EventKinds) -> Kinds:
    """Return each event's kind by its type, before its quantity and its rating are read."""
    names = query.event_types
    if names is None or not len(names):
        names, kinds = None, np.zeros(len(query.item_ids), dtype=np.int8)  # views
        untyped: set[str | None] = {None}
    else:
        by_name = {name: int(table.of_type(name)) for name in set(names)}
        kinds = np.fromiter(map(by_name.__getitem__, names), np.int8, len(names))
        untyped = {name for name in by_name if not normal_name(name or "")}
    for column in (query.order_ids, query.values) if untyped else ():
        if column is not None:
            cells = zip(names or repeat(None), column, strict=False)
            kinds[[cell is not None and name in untyped for name, cell in cells]] = Kind.PURCHASE
    return kinds


def _as_lists(query: Query, impressions: Ints) -> bytes:
    """The impressions of one second are one list."""
    return encode_lists(
        ShownList(timestamp, [query.item_ids[event] for event in events])
        for timestamp, events in groupby(impressions.tolist(), query.timestamps.__getitem__)
    )


def _are_read(rows: Ints, kinds: Kinds, liked: Mask, model: Model) -> Mask:
    """Choose the events that the network and the features read.

    A model that never met a return, a dislike or a removal would take one for interest. It reads
    neither that event, nor the interest that the event undid.
    """
    if liked.all() or not liked.any():
        return liked
    understood = ~is_interest(kinds) & model.event_types.learned[kinds]
    read: Mask = liked | understood | (is_interest(kinds) & np.isin(rows, rows[understood]))
    return read


def _floats(column: Sequence[float | None] | None) -> Floats | None:
    return None if column is None else np.array(column, dtype=np.float32)


def _take(column: Floats | None, events: Ints) -> Floats | None:
    return None if column is None else column[events]
