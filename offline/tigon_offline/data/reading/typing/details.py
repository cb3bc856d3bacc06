"""A log's optional columns: quantity, value and order ID.

One that was found by its name and turns out odd is left out with a warning. One that the user
named is refused instead.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tigon_models.arrays import Ints, Mask
from tigon_models.counts.visits import NO_ORDER
from tigon_models.query import MAX_AMOUNT
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, optional
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.names import QUANTITY, UNIT_PRICE, VALUE
from tigon_offline.data.reading.typing.identifiers import id_text, tidy_ids
from tigon_offline.data.reading.typing.values import Typing, read_numbers

_SAMPLE_ROWS = 10_000


def read_amounts(
    cells: pl.DataFrame,
    columns: dict[str, str],
    keep: Mask,
    table: Table,
    options: InputOptions,
    findings: Findings,
) -> dict[str, NDArray[np.float64]]:
    """Return the kept rows' quantities and values by role, where the file has readable ones."""
    roles = [role for role in (QUANTITY, VALUE, UNIT_PRICE) if role.meaning in columns]
    if not roles:
        return {}
    cells = cells.select(columns[role.meaning] for role in roles).filter(keep)
    rows = pl.Series(np.flatnonzero(keep))
    typing = Typing.of(cells.head(_SAMPLE_ROWS), table, rows, options, findings)
    amounts = {}
    for role, column in zip(roles, cells, strict=True):
        given = options.quantity_column if role is QUANTITY else options.value_column
        # Without its quantities, a log's returns would be purchases.
        is_needed = role is QUANTITY and column.dtype == pl.String
        if is_needed and column.str.contains(r"^\s*-\d").any():
            given = column.name
        with optional(role, given, findings):
            numbers = read_numbers(column, typing)
            if numbers.count():
                amounts[role.meaning] = numbers
    if (prices := amounts.pop(UNIT_PRICE.meaning, None)) is not None:
        counts = amounts.get(QUANTITY.meaning)
        amounts[VALUE.meaning] = (
            prices if counts is None else (prices * counts.fill_null(1)).round(8)
        )
    return {role: _as_floats(numbers) for role, numbers in amounts.items()}


def _as_floats(numbers: pl.Series) -> NDArray[np.float64]:
    floats = numbers.to_numpy()
    return np.where(np.abs(floats) <= MAX_AMOUNT, floats, np.nan)


def read_ids(
    column: pl.Series, table: Table, options: InputOptions, missing: Sequence[str] = ()
) -> pl.Series:
    """Return IDs of orders or visitors as text; null where there is none."""
    text = column.to_frame().select(id_text(column.name, column.dtype, table.name)).to_series()
    text = (
        text.set(text.str.to_lowercase().is_in(missing).fill_null(False), None) if missing else text
    )
    return tidy_ids(text, table.name, options, Findings())  # how they are spelled matters to no one


def number_orders(order_ids: pl.Series) -> tuple[pl.Series, Ints]:
    """Return the distinct order IDs, and each row's place among them or NO_ORDER."""
    coded = Coded.of(order_ids)
    return coded.ids, np.where(coded.where(coded.ids.is_null()), NO_ORDER, coded.codes.astype(int))
