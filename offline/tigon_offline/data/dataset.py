"""A log and its catalogue, in the form that training and evaluation read."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, repeat
from typing import Any, TypeAlias

import numpy as np
import orjson
import polars as pl
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.attributes import Attributes, value_at
from tigon_models.bundle.manifest import EventScheme
from tigon_models.cells import CatalogueReading
from tigon_models.counts.visits import Ties
from tigon_models.kinds import EventKinds, Kind, Kinds, is_interest
from tigon_models.ranking.standing import settle

EVENT_ARRAYS = (
    *("items", "timestamps", "visits", "types"),
    *("quantities", "values", "ratings", "kinds", "contexts"),
)
MIDDLING_GAIN = 0.3
PART_EVENTS = 500_000
# Integers as narrow as their values allow. Widen them before they are multiplied or shifted.
Indices: TypeAlias = NDArray[Any]


@dataclass(frozen=True)
class Log:
    """Events grouped by user, each user's in time order. A visit's events are together."""

    user_ids: pl.Series  # [users], strings
    offsets: Ints  # [users + 1]; user u owns the events offsets[u]:offsets[u + 1]
    items: Ints  # [events], rows of the catalogue
    timestamps: Ints  # [events], Unix seconds
    # The other columns are [events] too, and None where the log has no such thing.
    visits: Indices | None = None  # rising labels; without them, each event is a visit
    types: Indices | None = None  # positions in `type_names`
    quantities: Floats | None = None  # negative for a return; NaN where not given
    values: Floats | None = None  # NaN where not given
    ratings: Floats | None = None  # NaN where not given
    kinds: Kinds | None = None  # without them, each event is a view
    contexts: Indices | None = None  # positions in `context_values`; -1 where not given
    context_values: tuple[dict[str, str], ...] = ()
    event_kinds: EventKinds = field(default_factory=EventKinds)  # what gave `kinds`
    type_names: tuple[str, ...] = ()  # case-folded, the commonest first
    ties: Ties = "sequence"

    def __len__(self) -> int:
        return len(self.items)

    @property
    def lengths(self) -> Ints:
        """Each user's number of events: [users]."""
        return np.diff(self.offsets)

    @property
    def users(self) -> Ints:
        """Each event's user: [events]."""
        return np.repeat(np.arange(len(self.user_ids)), self.lengths)

    def users_of(self, events: Ints) -> Ints:
        return self.offsets.searchsorted(events, "right") - 1

    @property
    def positions(self) -> Ints:
        """How many of its user's events precede each event: [events]."""
        return np.arange(len(self)) - np.repeat(self.offsets[:-1], self.lengths)

    @cached_property
    def visit_offsets(self) -> Ints:
        """Visit v is the events visit_offsets[v]:visit_offsets[v + 1]: [visits + 1]."""
        if self.visits is None:
            return np.arange(len(self) + 1)
        return np.flatnonzero(np.diff(self.visits, prepend=-1, append=-1))

    @cached_property
    def visit_starts(self) -> Ints:
        """The first event of each event's visit, at which its history stops: [events]."""
        if self.visits is None:
            return self.visit_offsets[:-1]
        return np.repeat(self.visit_offsets[:-1], np.diff(self.visit_offsets))

    @property
    def has_history(self) -> Mask:
        """Whether an earlier visit of its user precedes each event: [events]."""
        return self.by_parts(lambda log: log.visit_starts > log.offsets[:-1].repeat(log.lengths))

    @cached_property
    def each_kind(self) -> Kinds:
        """Each event's kind, whether or not the log has `kinds`: [events]."""
        if self.kinds is not None:
            return self.kinds
        return self.event_kinds.with_amounts(np.zeros(len(self), np.int8), self.quantities, None)

    @property
    def each_type(self) -> Ints:
        """Each event's type, whether or not the log has `types`: [events]."""
        return np.zeros(len(self), np.int64) if self.types is None else self.types

    @property
    def returns(self) -> Mask:
        """Which events give an item back: [events]."""
        return np.asarray(self.each_kind == Kind.RETURN)

    @cached_property
    def is_interest(self) -> Mask:
        """Which events make a trend, a pair or a baseline's count: [events]."""
        return is_interest(self.each_kind)

    @cached_property
    def is_kept(self) -> Mask:
        """Which events are interest, and no purchase that was returned in full: [events]."""
        if not self.returns.any():
            return self.is_interest
        pairs, kinds = self.users << 32 | self.items, self.each_kind
        cancelled = settle(pairs, self.timestamps, kinds, self.quantities).cancelled
        return np.asarray(self.is_interest & ~(cancelled & (kinds == Kind.PURCHASE)))

    @cached_property
    def is_target(self) -> Mask:
        """Which events are worth predicting from their user's earlier visits: [events].

        A view of what the user has bought is not, so that only repurchases teach repeats.
        """
        return self.by_parts(Log._targets)

    def _targets(self) -> Mask:
        targets = self.has_history & self.is_kept
        views, bought = (np.flatnonzero(self.each_kind == k) for k in (Kind.VIEW, Kind.PURCHASE))
        if len(views) and len(bought := bought[self.is_kept[bought]]):
            pairs = self.users << 32 | self.items
            owned, firsts = np.unique(pairs[bought], return_index=True)
            found = np.minimum(owned.searchsorted(pairs[views]), len(owned) - 1)
            targets[views[(owned[found] == pairs[views]) & (bought[firsts[found]] < views)]] = False
        return targets

    @property
    def top_rating(self) -> float | None:
        """The highest rating; None if there is none, or if ratings are not read."""
        if self.ratings is None or self.event_kinds.dislike_below is None:
            return None
        return None if np.isnan(self.ratings).all() else float(np.nanmax(self.ratings))

    @property
    def scheme(self) -> EventScheme:
        """How a model of this log reads events."""
        return EventScheme(
            types=self.type_names,
            ties=self.ties,
            kinds=self.event_kinds.knowing(self.type_names),
            log_kinds=[Kind(kind).label for kind in np.unique(self.each_kind)],
            top_rating=self.top_rating,
        )

    @cached_property
    def gains(self) -> Floats:
        """How much each event is worth as a target. A middling rating is faint praise: [events]."""
        gains = np.ones(len(self), dtype=np.float32)
        if self.ratings is not None:
            gains[self.scheme.is_middling(self.ratings)] = MIDDLING_GAIN
        return gains

    def context_of(self, event: int) -> dict[str, str] | None:
        code = -1 if self.contexts is None else self.contexts.item(event)
        return None if code < 0 else self.context_values[code]

    def liked(self, history: slice) -> tuple[Ints, Ints]:
        """Return a history's events whose interest stands at its end, and the items ruled out."""
        items, kinds = self.items[history], self.each_kind[history]
        quantities = None if self.quantities is None else self.quantities[history]
        cancelled, ruled_out = settle(items, self.timestamps[history], kinds, quantities)
        liked = np.flatnonzero(is_interest(kinds) & ~cancelled & ~ruled_out)
        return history.start + liked, items[ruled_out]

    def interest(self) -> "Log":
        """Return the log of the events that are interest."""
        return self.keep(self.is_interest)

    def parts(self) -> Iterator["Log"]:
        """Yield the logs of some users at a time, so that work on each user takes little memory."""
        cuts = self.offsets.searchsorted(np.arange(0, len(self), PART_EVENTS))
        if len(cuts) <= 1:
            yield self
            return
        for first, last in pairwise(np.union1d(cuts, len(self.user_ids)).tolist()):
            offsets = self.offsets[first : last + 1]
            yield replace(
                self,
                user_ids=self.user_ids[first:last],
                offsets=offsets - offsets[0],
                **self._columns(slice(offsets[0], offsets[-1])),
            )

    def by_parts(self, values: Callable[["Log"], NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(list(map(values, self.parts())))

    def renumbered(self, rows: Ints) -> "Log":
        """Give each item its own new row. What was worked out from the events is shared."""
        log = copy(self)
        object.__setattr__(log, "items", rows[self.items])
        return log

    def keep(self, events: Mask) -> "Log":
        """Return the log of the chosen events. Users left with none are dropped."""
        if events.all() and self.lengths.all():
            return self
        counts = np.diff(np.flatnonzero(events).searchsorted(self.offsets))
        offsets = np.concatenate([[0], np.cumsum(counts[counts > 0])])
        columns = self._columns(events)
        return replace(self, user_ids=self.user_ids.filter(counts > 0), offsets=offsets, **columns)

    def _columns(self, events: Mask | slice) -> dict[str, Any]:
        columns = {name: getattr(self, name) for name in EVENT_ARRAYS}
        return {name: column[events] for name, column in columns.items() if column is not None}


@dataclass(frozen=True)
class Catalogue:
    """Every item of the catalogue file, in file order, then those that only the log names."""

    item_ids: pl.Series  # [items], strings
    attributes: pl.DataFrame  # [items, columns], JSON-like types; may have no columns
    text_columns: tuple[str, ...] = ()
    field_columns: tuple[str, ...] = ()
    group_column: str | None = None  # items with the same value there are variants of one product
    embeddings: Floats | None = None  # [items, width]; zeros for an item that was given none
    # [items]; where not null, the item's attributes as JSON, in place of its row. A store's values
    # need not fit a column's type.
    exact: pl.Series | None = None
    reading: CatalogueReading = field(default_factory=CatalogueReading)
    added: Mapping[str, int] = field(default_factory=dict)  # by ID, for items that Tigon has met

    def __len__(self) -> int:
        return len(self.item_ids)

    def take(self, rows: Ints) -> "Catalogue":
        return replace(
            self,
            item_ids=self.item_ids.gather(rows),
            attributes=self.attributes[rows] if self.attributes.width else self.attributes,
            embeddings=None if self.embeddings is None else self.embeddings[rows],
            exact=None if self.exact is None else self.exact.gather(rows),
        )

    def padded(self, item_ids: pl.Series) -> "Catalogue":
        """Add items without attributes. `item_ids` starts with the present ones."""
        count, frame = len(item_ids) - len(self), self.attributes
        return replace(
            self,
            item_ids=item_ids,
            attributes=pl.concat([frame, frame.clear(count)]) if frame.width else pl.DataFrame(),
            exact=None if self.exact is None else self.exact.extend_constant(None, count),
        )

    def iter_attributes(self) -> Iterator[Attributes]:
        """Yield each item's attributes, without the empty ones."""
        frame = self.attributes
        rows: Iterable[Attributes] = (
            frame.iter_rows(named=True) if frame.width else repeat({}, len(self))
        )
        for row, exact in zip(
            rows, repeat(None) if self.exact is None else self.exact, strict=False
        ):
            if exact is None:
                yield {name: value for name, value in row.items() if value is not None}
            else:
                yield orjson.loads(exact)

    def values(self, name: str) -> list[Any]:
        """Return each item's value of an attribute, whose name may be dotted."""
        if self.exact is None and name in self.attributes:
            return self.attributes[name].to_list()
        return [value_at(attributes, name) for attributes in self.iter_attributes()]


@dataclass(frozen=True)
class Dataset:
    log: Log
    catalogue: Catalogue
    shown: pl.DataFrame | None = None  # lists, in time order: see `shown.SCHEMA`
