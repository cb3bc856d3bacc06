"""A query, checked and translated into the catalogue's rows."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from tigon_models.arrays import NO_INTS, Floats, Ints
from tigon_models.bundle.manifest import modes_of
from tigon_models.catalogue.filters import parse_filter
from tigon_models.catalogue.live import NO_ROW
from tigon_models.errors import RequestError
from tigon_models.kinds import Kind
from tigon_models.query import Mode, Query, Selection
from tigon_models.ranking.cart import cart_history
from tigon_models.ranking.continuation import Continuation
from tigon_models.ranking.history import History, kinds_of_types, read_history
from tigon_models.ranking.model import Model
from tigon_models.ranking.rules import Rules, read_rules
from tigon_models.search.eligible import Eligible
from tigon_models.timestamps import DAY

FIRST_TIER, TIER_GROWTH = 10, 5  # in positions of the list
DIVERSITY_POOL = 4  # candidates per position in the list
NO_DENSE_HEAD = "this model has no dense head, so it can't rank cold items or compare items"
NO_PURCHASES = (
    "exclude_bought_days: nothing tells purchases from other events; send them with their "
    "`event_type` or `order_id`, or use exclude_seen"
)


@dataclass(slots=True, kw_only=True)
class Constraints:
    """Which rows a list may hold, and the tier of candidates that it has come to.

    Tiers have fixed sizes, and each is retrieved only once the one before is used up. So neither
    k nor the offset changes what fills a position.
    """

    selection: Selection
    eligible: Eligible
    rules: Rules
    is_given: bool  # whether the request names the items to rank, so that all are candidates
    positions: int  # of the list, that this tier is to fill
    backfills: bool  # whether a mode may go beyond its own candidates, as they are too few
    seen: Ints = field(default_factory=lambda: NO_INTS)  # the user's own items
    bought: Ints = field(default_factory=lambda: NO_INTS)  # those that they bought and kept
    max_seen: int | None = None
    continuation: Continuation | None = None  # then `selection` is that of its open positions

    @property
    def pool(self) -> int:
        """How many of the nearest warm items, and of the nearest cold ones, are needed."""
        return self.positions * DIVERSITY_POOL if self.selection.diversity else self.positions

    def next_tier(self, found: int) -> None:
        if found < self.positions and not self.backfills:
            self.backfills = True
        else:
            self.positions *= TIER_GROWTH


@dataclass(slots=True)
class Request:
    history: History
    constraints: Constraints
    mode: Mode
    beam: int
    predict: int | None = None  # an event type's number
    # Where `history` holds the items that a list is about: the user's own, and its unit vector.
    user: History | None = None
    taste: Floats | None = None


def read_request(query: Query, model: Model) -> Request:
    network, defaults = model.manifest.network, model.manifest.defaults
    mode = query.mode or defaults.mode
    if mode not in (modes := modes_of(network)):
        cause = "this model can't serve it" if network.dense_head else NO_DENSE_HEAD
        raise RequestError(f"mode: {cause}; use {' or '.join(modes)}", code="unsupported_mode")
    if query.beam is not None and query.beam < 1:
        raise RequestError("beam: must be at least 1")
    predict = None if query.predict is None else model.types.get(query.predict.casefold())
    if predict is None and query.predict is not None:
        known = ", ".join(list(model.types)[:10]) or "none"
        raise RequestError(f"predict: not an event type of the model's log, which had: {known}")
    history = read_history(query, model)
    constraints = _read_constraints(query, model, history)
    return Request(history, constraints, mode, query.beam or defaults.beam, predict)


def request_about(item_id: str, selection: Selection, model: Model) -> Request:
    """Return the request for the items like one item, which is its history."""
    if not model.manifest.network.dense_head:
        raise RequestError(f"item_id: {NO_DENSE_HEAD}", code="unsupported_mode")
    rows = model.catalogue.rows_of([item_id])
    if rows[0] == NO_ROW:
        raise RequestError("item_id: no such item; register it first", code="unknown_item")
    zero = np.zeros_like(rows)
    history = History(rows=rows, timestamps=zero, visits=zero, types=zero)
    return _request_for_items(history, selection, model)


def request_for_cart(item_ids: Sequence[str], selection: Selection, model: Model) -> Request:
    """Return the request for what goes with some items, which are its history."""
    if isinstance(item_ids, str) or not item_ids:
        raise RequestError("item_ids: needs a list of at least one item")
    rows = model.catalogue.rows_of(item_ids)
    if not len(known := _known(rows)):
        raise RequestError("item_ids: no such item; register it first", code="unknown_item")
    history = cart_history(known, model)
    history.unknown_items = list(dict.fromkeys(compress(item_ids, rows == NO_ROW)))
    return _request_for_items(history, selection, model)


def _request_for_items(items: History, selection: Selection, model: Model) -> Request:
    """A selection that is a query brings its user's history."""
    user = None
    if isinstance(selection, Query) and len(selection.item_ids):
        user = read_history(selection, model)
    own = model.catalogue.with_variants(items.rows)
    return Request(items, _read_constraints(selection, model, user, own), "dense", 1, user=user)


def _read_constraints(
    selection: Selection, model: Model, user: History | None, without: Ints = NO_INTS
) -> Constraints:
    k, catalogue, ranks_cold = selection.k, model.catalogue, model.manifest.network.dense_head
    if k < 1:
        raise RequestError("k: must be at least 1")
    if selection.offset < 0:
        raise RequestError("offset: must be at least 0")
    if not 0 <= selection.min_new_share <= selection.max_new_share <= 1:
        raise RequestError("new_item_share: needs 0 <= min <= max <= 1")
    if not 0 <= selection.diversity <= 1:
        raise RequestError("diversity: must be between 0 and 1")
    if not ranks_cold and (selection.min_new_share or selection.diversity):
        field = "new_item_share" if selection.min_new_share else "diversity"
        raise RequestError(f"{field}: {NO_DENSE_HEAD}", code="unsupported_mode")

    query = selection if isinstance(selection, Query) else None
    now = int(time.time()) if query is None or query.now is None else query.now
    wanted = selection.filter
    eligible = catalogue.eligible(parse_filter(wanted, catalogue.kinds, now) if wanted else ())
    eligible.exclude(without)
    if user is not None:
        eligible.exclude(user.standing.ruled_out)
    continuation = Continuation(selection, catalogue, eligible) if selection.given else None
    only = None
    if query is not None:
        _check_history_rules(query)
    if query is not None and user is not None:
        for rows in _excluded_for(query, user, model, now):
            eligible.exclude(rows)
        if query.only_seen:
            only = user.standing.bought if _tells_purchases(query, model) else user.standing.seen
    named = None if selection.candidates is None else catalogue.rows_of(selection.candidates)
    for listed in (named, only):
        if listed is not None:
            eligible.keep_only(listed)
    if selection.exclude:
        eligible.exclude(catalogue.rows_of(selection.exclude))
    if not ranks_cold or selection.max_new_share == 0:
        eligible.exclude_cold()
    by_page = selection.has_share  # a share depends on k anyway
    constraints = Constraints(
        selection=selection,
        eligible=eligible,
        rules=read_rules(selection, eligible, catalogue, now, only),
        is_given=named is not None or only is not None,
        positions=k if by_page else FIRST_TIER,
        backfills=by_page,
    )
    if query is not None and user is not None:
        constraints.seen, constraints.bought = user.standing.seen, user.standing.bought
        constraints.max_seen = query.max_seen
        if query.exclude_bought_days and len(user.rows) and not _tells_purchases(query, model):
            constraints.rules.warnings.append(NO_PURCHASES)
    if continuation is not None:
        constraints.continuation = continuation
        constraints.selection = continuation.open_selection(selection)
        constraints.rules.pins = continuation.open_pins(constraints.rules.pins)
    return constraints


def _check_history_rules(query: Query) -> None:
    if query.only_seen and (query.exclude_seen or query.max_seen == 0):
        other = "exclude_seen" if query.exclude_seen else "a max_seen of 0"
        raise RequestError(f"only_seen: can't go with {other}, which would leave nothing")
    for name in ("max_seen", "exclude_bought_days"):
        if not 0 <= (getattr(query, name) or 0) < math.inf:
            raise RequestError(f"{name}: must be at least 0")


def _excluded_for(query: Query, user: History, model: Model, now: int) -> Iterator[Ints]:
    standing, excludes_seen = user.standing, query.exclude_seen
    if excludes_seen is None:
        excludes_seen = model.manifest.defaults.exclude_seen and not query.only_seen
    if excludes_seen or query.max_seen == 0:
        yield standing.seen
    if query.exclude_bought_days:
        yield standing.bought[standing.bought_at > now - query.exclude_bought_days * DAY]


def _tells_purchases(query: Query, model: Model) -> bool:
    """Whether the history, or else the model's log, tells purchases from other interest."""
    events = model.manifest.events
    if (kinds_of_types(query, events.kinds) == Kind.PURCHASE).any():
        return True
    # Items and times alone, sent to a model of purchases alone, may well be purchases.
    has_others = {Kind.VIEW.label, Kind.INTENT.label}.intersection(events.log_kinds)
    return Kind.PURCHASE.label in events.log_kinds and bool(
        has_others or any(query.event_types or ())
    )


def cold_bounds(selection: Selection, size: int) -> tuple[int, int]:
    """Return the fewest and the most cold items among so many."""
    most = math.floor(round(selection.max_new_share * size, 9))
    return min(math.ceil(round(selection.min_new_share * size, 9)), most), most


def _known(rows: Ints) -> Ints:
    known: Ints = rows[rows != NO_ROW]
    return known
