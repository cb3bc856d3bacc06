"""A log's optional columns: quantity, value and order ID.

One that was found by its name and turns out odd is left out with a warning. One that the user
named is refused instead.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from tigon_models.arrays import Ints
from tigon_models.counts.visits import NO_ORDER
from tigon_models.query import MAX_AMOUNT
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, optional
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.opening.table import SHARERS
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.names import QUANTITY, UNIT_PRICE, VALUE
from tigon_offline.data.reading.typing.identifiers import tidy_column
from tigon_offline.data.reading.typing.values import Typing, as_float64, read_numbers
from tigon_offline.data.rows import COUNT, ROW, Rows

_SAMPLE_ROWS = 10_000


def read_amounts(
    part: LogPart, keep: pl.Expr, options: InputOptions, findings: Findings
) -> dict[str, pl.Expr]:
    """Return the quantities and values by role, where the rows to `keep` have readable ones."""
    rows = part.rows
    roles = [role for role in (QUANTITY, VALUE, UNIT_PRICE) if role.meaning in part.columns]
    if not roles:
        return {}
    first = rows.head(_SAMPLE_ROWS, *(pl.col(role.meaning) for role in roles), where=keep)
    typing = Typing.of(first, part.table, pl.Series(), options, findings)
    amounts = {}
    for role in roles:
        column, name = pl.col(role.meaning), part.columns[role.meaning]
        if rows.schema[role.meaning].is_numeric():
            numbers = column.map_batches(as_float64, pl.Float64, is_elementwise=True)
            if rows.any(keep & numbers.is_not_null()):
                amounts[role.meaning] = numbers
            continue
        distinct = rows.counts(column := column.cast(pl.String), where=keep)
        cells = distinct.to_series().alias(name)
        given = options.quantity_column if role is QUANTITY else options.value_column
        # Without its quantities, a log's returns would be purchases.
        if role is QUANTITY and cells.str.contains(r"^\s*-\d").any():
            given = name
        with optional(role, given, findings):
            located = replace(typing, rows=distinct[ROW], locate=part.place)
            if (found := read_numbers(cells, distinct[COUNT], located)).count():
                amounts[role.meaning] = column.replace_strict(cells, found, default=None)
    if (prices := amounts.pop(UNIT_PRICE.meaning, None)) is not None:
        counts = amounts.get(QUANTITY.meaning)
        totals = prices if counts is None else (prices * counts.fill_null(1)).round(8)
        # Of JSON files, some may have values and others only prices.
        values = amounts.get(VALUE.meaning)
        amounts[VALUE.meaning] = totals if values is None else values.fill_null(totals)
    amounts = {role: pl.when(n.abs() <= MAX_AMOUNT).then(n) for role, n in amounts.items()}
    if SHARERS in rows:
        return {role: (numbers / pl.col(SHARERS)).round(8) for role, numbers in amounts.items()}
    return amounts


def with_ids(rows: Rows, name: str, options: InputOptions, missing: Sequence[str] = ()) -> Rows:
    """Tidy a text column of orders' or visitors' IDs. How they are spelled matters to no one."""
    if missing:
        ids = pl.col(name)
        rows = rows.with_columns(pl.when(~ids.str.to_lowercase().is_in(missing)).then(ids))
    return tidy_column(rows, name, "", options, Findings())


def number_orders(orders: Coded) -> Ints:
    """Return each row's place among the distinct order IDs, or NO_ORDER."""
    return np.where(orders.where(orders.ids.is_null()), NO_ORDER, orders.codes)
