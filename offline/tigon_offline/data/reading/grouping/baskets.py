"""Decide which of a log's events are baskets, and put each basket's lines in one order."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from tigon_models.arrays import Ints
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
from tigon_offline.data.reading.typing.times.microseconds import MICROSECONDS
from tigon_offline.data.rows import Rows

_SAMPLE, _EXAMPLES = 1_000, 4
_SECOND, _ORDER = pl.col("timestamp") // MICROSECONDS, pl.col("order_id")


def choose_ties(rows: Rows, options: InputOptions, findings: Findings) -> Ties:
    ties, reason = options.ties, "as set"
    if ties is None:
        days = _whole_days(Rows.held(rows.head(_SAMPLE, pl.col("timestamp")))) and _whole_days(rows)
        ties = "sequence" if days else "basket"
        reason = f"since the times are {'whole days' if days else 'finer than a day'}"
    meaning = "are a basket" if ties == "basket" else "keep file order"
    findings.notes.append(f"ties: a user's events at one time {meaning}, {reason} (--ties)")
    return ties


def _whole_days(rows: Rows) -> bool:
    """Whether each day has one time, the same every day but for daylight saving."""
    clocks = rows.distinct(_SECOND % DAY).sort()
    if len(clocks) == 2 and clocks[1] - clocks[0] in (HOUR, DAY - HOUR):
        return bool(np.diff(rows.distinct(_SECOND).sort()).min() >= DAY - HOUR)
    return len(clocks) == 1


@dataclass
class _OrderCheck:
    """Customers may each count their orders from 1, but an ID that many use at scattered times is
    a placeholder, a constant or a sort order."""

    with_further_lines: int = 0
    lasting: int = 0
    lasting_examples: list[str] = field(default_factory=list)
    scattered: list[str] = field(default_factory=list)

    def add(self, log: Log, orders: Ints, order_ids: pl.Series) -> Ints:
        """Take all the lines of some orders, and number their baskets: [events]."""
        lines = np.flatnonzero(orders != NO_ORDER)
        users, ids = log.users_of(lines), orders[lines]
        _, firsts, own = np.unique(
            users * len(order_ids) + ids, return_index=True, return_inverse=True
        )
        shared = np.bincount(ids[firsts], minlength=len(order_ids)) > 1
        quantities = None if log.quantities is None else log.quantities[lines]
        own = basket_numbers(own, log.each_type[lines].astype(np.int64), quantities)

        _, firsts, baskets = np.unique(own, return_index=True, return_inverse=True)
        lags = log.timestamps[lines] - log.timestamps[lines[firsts]][baskets]
        further = np.bincount(ids, None, len(shared)) - np.bincount(ids[firsts], None, len(shared))
        scattered = shared & (np.bincount(ids, lags > 0, len(shared)) > further / 2)
        lasting = ~shared & (np.bincount(ids, lags > DAY + HOUR, len(shared)) > 0)
        self.with_further_lines += int(np.count_nonzero(further))
        self.lasting += int(lasting.sum())
        self.lasting_examples += order_ids.filter(lasting).sort().head(_EXAMPLES).to_list()
        self.scattered += order_ids.filter(scattered).to_list()
        numbers = np.full(len(log), NO_ORDER)
        numbers[lines] = np.where(scattered[ids], NO_ORDER, own)
        return numbers

    def passes(self, options: InputOptions, findings: Findings) -> bool:
        most = self.with_further_lines / 2
        scattered, lasting = (
            listing(sorted(each), _EXAMPLES - 1) for each in (self.scattered, self.lasting_examples)
        )
        with optional(ORDER, options.order_column, findings):
            if len(self.scattered) > most:
                raise InputError(
                    f"the order IDs ({scattered}) recur among users and times, "
                    "like a constant or a sort order"
                )
            if len(self.scattered) + self.lasting > most:
                doubt = f"most orders ({lasting}) would last over a day"
                if options.order_column is None:
                    raise InputError(f"{doubt}; if they do, name their column with {ORDER.flag}")
                findings.warnings.append(f"{doubt}; each is one basket, at its first line's time")
            if self.scattered:
                findings.warnings.append(
                    f"order IDs that recur among users and times were read as none ({scattered})"
                )
            return True
        return False


def find_baskets(
    log: Log, orders: Ints, order_ids: pl.Series, options: InputOptions, findings: Findings
) -> Ints | None:
    """Number the baskets that order IDs make; None if they aren't really order IDs: [events].

    `orders` are places in `order_ids`.
    """
    if (orders == NO_ORDER).all():
        return None
    numbers = (check := _OrderCheck()).add(log, orders, order_ids)
    return numbers if check.passes(options, findings) else None


def real_order_ids(
    rows: Rows, types: pl.Expr | None, options: InputOptions, findings: Findings
) -> Rows:
    """Blank the IDs that `find_baskets` rejects. A store would take their events for purchases."""
    columns = [
        *(pl.col("user_id"), _SECOND, _ORDER),
        (pl.lit(0) if types is None else types + 1).alias("type"),  # untyped is -1
        (pl.col("quantity") if "quantity" in rows else pl.lit(1.0)).alias("quantity"),
    ]
    check, lines = _OrderCheck(), rows.select(*columns, where=_ORDER.is_not_null())
    if not len(ordered := Rows.of(lines, rows.scratch)):
        return rows.drop("order_id")
    for group in ordered.grouped(_ORDER):
        user_ids, users = Coded.of(group["user_id"]).ranks()
        offsets, order, seconds = order_events(users, group["timestamp"].to_numpy())
        numbers, quantities = (group[name].to_numpy()[order] for name in ("type", "quantity"))
        log = Log(user_ids, offsets, order, seconds, types=numbers, quantities=quantities)
        orders = Coded.of(group["order_id"])
        check.add(log, number_orders(orders)[order], orders.ids)
    if not check.passes(options, findings):
        return rows.drop("order_id")
    return rows.with_columns(pl.when(~_ORDER.is_in(check.scattered)).then(_ORDER))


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
    visits = opens[:-1].astype(np.int32)
    visits[0] = 0
    visits.cumsum(out=visits)
    alone = opens[:-1] & opens[1:]
    lines = np.flatnonzero(~alone) if np.count_nonzero(alone) > len(log) / 2 else slice(None)
    keys = visits[lines].astype(np.int64) << 32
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
