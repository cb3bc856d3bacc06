"""Decide which of a log's events are baskets, and put each basket's lines in one order."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tigon_models.arrays import Ints, Mask
from tigon_models.counts.visits import NO_ORDER, Ties, basket_numbers, group_visits
from tigon_models.errors import InputError
from tigon_models.timestamps import DAY, HOUR
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Log
from tigon_offline.data.reading.findings import Findings, optional
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.grouping.ordering import order_events
from tigon_offline.data.reading.roles.names import ORDER, listing
from tigon_offline.data.reading.typing.details import number_orders

_SAMPLE = 1_000


def choose_ties(timestamps: Ints, options: InputOptions, findings: Findings) -> Ties:
    ties, reason = options.ties, "as set"
    if ties is None:
        days = _whole_days(timestamps[:_SAMPLE]) and _whole_days(timestamps)
        ties = "sequence" if days else "basket"
        reason = f"since the times are {'whole days' if days else 'finer than a day'}"
    meaning = "are a basket" if ties == "basket" else "keep file order"
    findings.notes.append(f"ties: a user's events at one time {meaning}, {reason} (--ties)")
    return ties


def _whole_days(timestamps: Ints) -> bool:
    """Whether each day has one time, the same every day but for daylight saving."""
    times = pl.Series(timestamps).unique().sort().to_numpy()
    clocks = np.unique(times % DAY)
    shifted = len(clocks) == 2 and clocks[1] - clocks[0] in (HOUR, DAY - HOUR)
    return len(clocks) == 1 or bool(shifted and np.diff(times).min() >= DAY - HOUR)


def find_baskets(
    log: Log, orders: Ints, order_ids: pl.Series, options: InputOptions, findings: Findings
) -> Ints | None:
    """Number the baskets that order IDs make; None if they aren't really order IDs: [events].

    `orders` are places in `order_ids`. Customers may each count their orders from 1, but an ID
    that many use at scattered times is a placeholder, a constant or a sort order.
    """
    lines = np.flatnonzero(orders != NO_ORDER)
    if not len(lines):
        return None
    users, ids = log.users[lines], orders[lines]
    numbers = np.full(len(log), NO_ORDER)
    _, firsts, numbers[lines] = np.unique(
        users * len(order_ids) + ids, return_index=True, return_inverse=True
    )
    shared = np.bincount(ids[firsts], minlength=len(order_ids)) > 1
    types = np.zeros_like(numbers) if log.types is None else log.types
    numbers = basket_numbers(numbers, types, log.quantities)

    _, firsts, baskets = np.unique(numbers[lines], return_index=True, return_inverse=True)
    lags = log.timestamps[lines] - log.timestamps[lines[firsts]][baskets]
    further = np.bincount(ids, minlength=len(shared)) - np.bincount(ids[firsts], None, len(shared))
    scattered = shared & (np.bincount(ids, lags > 0, len(shared)) > further / 2)
    lasting = ~shared & (np.bincount(ids, lags > DAY + HOUR, len(shared)) > 0)
    most = np.count_nonzero(further) / 2
    with optional(ORDER, options.order_column, findings):
        if scattered.sum() > most:
            raise InputError(
                f"the order IDs ({_examples(order_ids, scattered)}) recur among users and times, "
                "like a constant or a sort order"
            )
        if (scattered | lasting).sum() > most:
            doubt = f"most orders ({_examples(order_ids, lasting)}) would last over a day"
            if options.order_column is None:
                raise InputError(f"{doubt}; if they do, name their column with {ORDER.flag}")
            findings.warnings.append(f"{doubt}; each is one basket, at its first line's time")
        if scattered.any():
            findings.warnings.append(
                "order IDs that recur among users and times were read as none "
                f"({_examples(order_ids, scattered)})"
            )
            numbers[lines[scattered[ids]]] = NO_ORDER
        return numbers
    return None


def real_order_ids(
    order_ids: pl.Series,
    users: Coded,
    seconds: Ints,
    details: Mapping[str, NDArray[Any]],
    options: InputOptions,
    findings: Findings,
) -> pl.Series | None:
    """Blank the IDs that `find_baskets` rejects. A store would take their events for purchases."""
    user_ids, numbers = users.ranks()
    offsets, rows, timestamps = order_events(numbers, np.arange(len(numbers)), seconds)
    types = details["types"][rows] + 1 if "types" in details else None  # untyped is -1
    quantities = details["quantities"][rows] if "quantities" in details else None
    log = Log(user_ids, offsets, rows, timestamps, types=types, quantities=quantities)
    distinct, orders = number_orders(order_ids)
    if (baskets := find_baskets(log, orders[rows], distinct, options, findings)) is None:
        return None
    return order_ids.clone().scatter(np.sort(rows[baskets == NO_ORDER]), None)


def _examples(order_ids: pl.Series, chosen: Mask) -> str:
    return listing(order_ids.filter(chosen).sort().head(4).to_list(), 3)


def with_visits(log: Log, baskets: Ints | None) -> Log:
    """Group a log's events into visits, and sort a basket by item, then by its other columns.

    The log's arrays are reused, since copies would be a large part of reading a plain file.
    """
    columns: dict[str, Any] = {
        name: column
        for name in ("kinds", "ratings", "values", "quantities", "types", "items")
        if (column := getattr(log, name)) is not None
    }
    timestamps, opens = log.timestamps, np.ones(len(log) + 1, dtype=np.bool_)
    if baskets is not None:
        order, timestamps, visits = group_visits(log.users, timestamps, baskets, log.ties)
        columns = {name: column.take(order) for name, column in columns.items()}
        opens[1:-1] = visits[1:] != visits[:-1]
    elif log.ties == "basket":  # what `group_visits` finds, without a column of users
        opens[1:-1] = timestamps[1:] != timestamps[:-1]
        opens[log.offsets] = True
    if opens.all():
        return log
    visits = opens[:-1].astype(np.int64)
    visits[0] = 0
    visits.cumsum(out=visits)
    alone = opens[:-1] & opens[1:]
    lines = np.flatnonzero(~alone) if np.count_nonzero(alone) > len(log) / 2 else slice(None)
    keys = visits[lines] << 32
    keys |= columns["items"][lines]
    if len(columns) == 1:
        keys.sort()
        keys &= 2**32 - 1
        columns["items"][lines] = keys
    else:
        order = np.lexsort([*(each[lines] for each in list(columns.values())[:-1]), keys])
        for column in columns.values():
            column[lines] = column[lines][order]
    return replace(log, timestamps=timestamps, visits=visits, **columns)
