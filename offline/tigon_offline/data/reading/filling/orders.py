"""An order's lines take its user and time, and an order without a user is a guest's.

Frames here have the columns `user`, `item`, `time`, `type` and `order`, with nulls for blanks.
"""

import re
from collections.abc import Sequence

import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.names import plain
from tigon_offline.data.reading.typing.identifiers import LIKE_MISSING

_ORDER_NAME = re.compile(
    "(order|sale|bill|ticket|receipt|cart|doc|document)?(id|name|number|no|nr|ref|reference|code)"
)
_USER, _ITEM, _TIME, _ORDER = map(pl.col, ("user", "item", "time", "order"))
_BARE = _USER.is_null() & _TIME.is_null() & _ITEM.is_not_null()


def find_order_column(table: Table, lines: pl.DataFrame, taken: Sequence[str]) -> pl.Series | None:
    """Find orders by their shape, in a column such as `Name`: runs of one user and one time."""
    any_name = lines.select(_BARE.any()).item()
    names = [
        name
        for name, dtype in table.frame.collect_schema().items()
        if (dtype == pl.String or dtype.is_integer())
        and name not in (*taken, *table.nested)
        and (_ORDER_NAME.fullmatch(plain(name)) or (any_name and name == table.columns[0]))
    ]
    for column in table.collect(*map(pl.col, names)) if names else ():
        filled = lines.with_columns(order=column.cast(pl.String)).filter(_ITEM.is_not_null())
        if filled.is_empty() or filled["order"].has_nulls():
            continue
        orders = filled.group_by("order").agg(pl.col("user", "time").drop_nulls().n_unique())
        if (
            len(filled) > len(orders) == filled["order"].rle_id().n_unique()
            and orders.select(((_USER <= 1) & (_TIME == 1)).mean()).item() > 0.95
        ):
            return column
    return None


def fill_orders(
    lines: pl.DataFrame, table: Table, options: InputOptions, findings: Findings
) -> pl.DataFrame:
    """Fill the blanks, and add a column `guest` that marks the lines of orders without a user."""
    real = _ORDER.is_not_null() & ~_ORDER.str.to_lowercase().is_in([*LIKE_MISSING, "0", "-1"])
    users = _USER.drop_nulls().n_unique().over("order")
    filled = lines
    if options.fill_down != "never":
        filled = _from_above(lines, always=options.fill_down == "always")
        # An order's lines need not be together, as when the file is sorted by product.
        shared = real & (users <= 1)
        filled = filled.with_columns(
            _TIME.fill_null(pl.when(shared).then(_TIME.drop_nulls().first().over("order")))
        ).with_columns(
            _USER.fill_null(pl.when(shared).then(_USER.drop_nulls().first().over("order", "time")))
        )
    changed = filled["user"].ne_missing(lines["user"]) | filled["time"].ne_missing(lines["time"])
    if count := int(changed.sum()):
        decision = f"{count_of(count, 'line')} took the user or time of their order"
        findings.decide(table.name, decision, "--fill-down")
    return filled.with_columns(guest=real & (users == 0))


def _from_above(lines: pl.DataFrame, *, always: bool) -> pl.DataFrame:
    repeats_time = _USER.is_null() & _ORDER.is_null() & (_TIME.shift() == _TIME)
    bare = _BARE | repeats_time.fill_null(False)
    opens = ~bare & (_USER.is_not_null() | _TIME.is_not_null())
    first = pl.when(opens).then(pl.int_range(pl.len())).forward_fill()
    order = _ORDER.gather(first)
    unnumbered = order.is_not_null() | (_BARE & always)
    continues = bare & pl.when(_ORDER.is_null()).then(unnumbered).otherwise(order == _ORDER)
    return lines.with_columns(
        pl.col(name).fill_null(pl.when(continues).then(pl.col(name).gather(first)))
        for name in ("user", "time", "type", "order")
    )
