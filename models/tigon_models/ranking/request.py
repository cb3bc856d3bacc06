"""A query, checked and translated into the catalogue's rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tigon_models.arrays import NO_INTS, Ints, Mask
from tigon_models.bundle.manifest import modes_of
from tigon_models.catalogue.filters import parse_filter
from tigon_models.catalogue.live import NO_ROW
from tigon_models.errors import RequestError
from tigon_models.query import Mode, Query, Selection
from tigon_models.ranking.cart import cart_history
from tigon_models.ranking.history import History, read_history
from tigon_models.ranking.model import Model
from tigon_models.ranking.rules import Rules, read_rules

FIRST_TIER, TIER_GROWTH = 10, 5  # in places of the list
DIVERSITY_POOL = 4  # candidates per place in the list
NO_DENSE_HEAD = "this model has no dense head, so it can't rank cold items or compare items"


@dataclass(slots=True, kw_only=True)
class Constraints:
    """Which rows a list may hold, and the tier of candidates that it has come to.

    Tiers have fixed sizes, and each is retrieved only once the one before is used up. So neither
    k nor the offset changes what fills a place.
    """

    selection: Selection
    eligible: Mask
    rules: Rules
    is_given: bool  # whether the request names the items to rank, so that all are candidates
    places: int  # of the list, that this tier is to fill
    tops_up: bool  # whether a mode may go beyond its own candidates, as they are too few

    @property
    def pool(self) -> int:
        """How many of the nearest warm items, and of the nearest cold ones, are needed."""
        return self.places * DIVERSITY_POOL if self.selection.diversity else self.places

    def next_tier(self, found: int) -> None:
        if found < self.places and not self.tops_up:
            self.tops_up = True
        else:
            self.places *= TIER_GROWTH


@dataclass(slots=True)
class Request:
    history: History
    constraints: Constraints
    mode: Mode
    beam: int
    predict: int | None = None  # an event type's number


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
    if query.only_seen and query.exclude_seen:
        raise RequestError("only_seen: can't go with exclude_seen, which would leave nothing")
    history = read_history(query, model)
    if query.only_seen:
        constraints = _read_constraints(query, model, only=history.rows)
    else:
        excludes = defaults.exclude_seen if query.exclude_seen is None else query.exclude_seen
        constraints = _read_constraints(query, model, history.rows if excludes else NO_INTS)
    return Request(history, constraints, mode, query.beam or defaults.beam, predict)


def request_about(item_id: str, selection: Selection, model: Model) -> Request:
    """Return the request for the items like one item, which is its history."""
    if not model.manifest.network.dense_head:
        raise RequestError(f"item_id: {NO_DENSE_HEAD}", code="unsupported_mode")
    rows = model.catalogue.rows_of([item_id])
    if rows[0] == NO_ROW:
        raise RequestError("item_id: no such item; register it first", code="unknown_item")
    constraints = _read_constraints(selection, model, rows)
    zero = np.zeros_like(rows)
    history = History(rows=rows, timestamps=zero, visits=zero, types=zero)
    return Request(history, constraints, "dense", 1)


def request_for_cart(item_ids: Sequence[str], selection: Selection, model: Model) -> Request:
    """Return the request for what goes with some items, which are its history."""
    if isinstance(item_ids, str) or not item_ids:
        raise RequestError("item_ids: needs a list of at least one item")
    rows = model.catalogue.rows_of(item_ids)
    if not len(known := _known(rows)):
        raise RequestError("item_ids: no such item; register it first", code="unknown_item")
    constraints = _read_constraints(selection, model, known)
    history = cart_history(known, model)
    history.unknown_items = list(dict.fromkeys(compress(item_ids, rows == NO_ROW)))
    return Request(history, constraints, "dense", 1)


def _read_constraints(
    selection: Selection, model: Model, without: Ints = NO_INTS, *, only: Ints | None = None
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

    eligible = catalogue.eligible(parse_filter(selection.filter) if selection.filter else ())
    eligible[without] = False
    named = None if selection.candidates is None else catalogue.rows_of(selection.candidates)
    for rows in (named, only):
        if rows is not None:
            allowed = np.zeros_like(eligible)
            allowed[_known(rows)] = True
            eligible &= allowed
    if selection.exclude:
        eligible[_known(catalogue.rows_of(selection.exclude))] = False
    if not ranks_cold or selection.max_new_share == 0:
        eligible[catalogue.warm_count :] = False
    # A share depends on k anyway, and format 1's lists must stay what they were.
    by_page = selection.has_share or model.manifest.is_format_1
    return Constraints(
        selection=selection,
        eligible=eligible,
        rules=read_rules(selection, eligible, catalogue),
        is_given=named is not None or only is not None,
        places=k if by_page else FIRST_TIER,
        tops_up=by_page,
    )


def cold_bounds(selection: Selection, size: int) -> tuple[int, int]:
    """Return the fewest and the most cold items among so many."""
    most = math.floor(round(selection.max_new_share * size, 9))
    return min(math.ceil(round(selection.min_new_share * size, 9)), most), most


def _known(rows: Ints) -> Ints:
    known: Ints = rows[rows != NO_ROW]
    return known
