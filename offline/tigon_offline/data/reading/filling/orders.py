"""An order's lines take its user and time, and an order without a user is a guest's.

The rows are a `LogPart`'s, with nulls for blanks, and a mark `line` on those that have an item.
"""

import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.names import ORDER, plain
from tigon_offline.data.reading.typing.identifiers import LIKE_MISSING
from tigon_offline.data.rows import SAMPLE_ROWS, Rows

_ORDER_NAME = re.compile(
    "(order|sale|bill|ticket|receipt|cart|doc|document)?(id|name|number|no|nr|ref|reference|code)"
)
_USER, _TIME, _LINE, _ORDER = map(pl.col, ("user", "time", "line", ORDER.meaning))
_BARE = _USER.is_null() & _TIME.is_null() & _LINE
_REAL = _ORDER.is_not_null() & ~_ORDER.str.to_lowercase().is_in([*LIKE_MISSING, "0", "-1"])
_FILLED = "user", "time", "type", ORDER.meaning


def find_order_column(table: Table, rows: Rows, taken: Sequence[str]) -> str | None:
    """Find orders by their shape, in a column such as `Name`: runs of one user and one time."""
    any_name = rows.any(_BARE)
    names = [
        name
        for name, dtype in table.frame.collect_schema().items()
        if (dtype == pl.String or dtype.is_integer())
        and name not in (*taken, *table.nested)
        and (_ORDER_NAME.fullmatch(plain(name)) or (any_name and name == table.columns[0]))
    ]
    lines = rows.head(SAMPLE_ROWS, _USER, _TIME, _LINE)
    for column in table.frame.select(names).head(SAMPLE_ROWS).collect() if names else ():
        filled = lines.with_columns(order=column.cast(pl.String)).filter(_LINE)
        if filled.is_empty() or filled["order"].has_nulls():
            continue
        orders = filled.group_by("order").agg(pl.col("user", "time").drop_nulls().n_unique())
        if (
            len(filled) > len(orders) == filled["order"].rle_id().n_unique()
            and orders.select(((_USER <= 1) & (_TIME == 1)).mean()).item() > 0.95
        ):
            return column.name
    return None


def fill_orders(rows: Rows, table: Table, options: InputOptions, findings: Findings) -> Rows:
    """Fill the blanks, and mark the lines of orders without a user as `guest_order`."""
    has_orders, fills = ORDER.meaning in rows, options.fill_down != "never"
    blanks = _USER.is_null().cast(pl.Int8) + _TIME.is_null().cast(pl.Int8)
    rows = rows.with_columns(blanks=blanks, guest_order=pl.lit(False))
    if not has_orders:
        rows = rows.with_columns(pl.lit(None, pl.String).alias(ORDER.meaning))
    if options.fill_down == "always" or (fills and has_orders):
        blocks = rows.blocks(*_FILLED, "line")
        rows = rows.beside(_from_above(blocks, always=options.fill_down == "always"))
    if has_orders:
        users = _USER.drop_nulls().n_unique().over(_ORDER)
        # An order's lines need not be together, as when the file is sorted by product.
        shared = pl.when(_REAL & (users <= 1) & fills)
        time = _TIME.fill_null(shared.then(_TIME.drop_nulls().first().over(_ORDER)))
        user = _USER.fill_null(shared.then(_USER.drop_nulls().first().over(_ORDER, _TIME)))

        def from_order(lines: pl.DataFrame) -> pl.DataFrame:
            return lines.with_columns(time).select(user, _TIME, guest_order=_REAL & (users == 0))

        rows = rows.over(ORDER.meaning, from_order, "user", "time")
    if count := rows.count(blanks < pl.col("blanks")):
        decision = f"{count_of(count, 'line')} took the user or time of their order"
        findings.decide(table.name, decision, "--fill-down")
    return rows.drop("blanks") if has_orders else rows.drop("blanks", ORDER.meaning)


def _from_above(blocks: Iterable[pl.DataFrame], *, always: bool) -> Iterator[pl.DataFrame]:
    bare = pl.col("bare")
    opens = ~bare & (_USER.is_not_null() | _TIME.is_not_null())
    first = pl.when(opens).then(pl.int_range(pl.len())).forward_fill()
    order = _ORDER.gather(first)
    unnumbered = order.is_not_null() | (_BARE & always)
    continues = bare & pl.when(_ORDER.is_null()).then(unnumbered).otherwise(order == _ORDER)
    filled = [
        pl.col(n).fill_null(pl.when(continues).then(pl.col(n).gather(first))) for n in _FILLED
    ]
    repeats_time = _USER.is_null() & _ORDER.is_null() & (_TIME.shift() == _TIME)
    # An order may go on in the next block, so that gets the last row and the last that opened one.
    last: list[pl.DataFrame] = []
    opener: list[pl.DataFrame] = []
    for block in blocks:
        lines = pl.concat([*last, block])
        marked = lines.with_columns(bare=_BARE | repeats_time.fill_null(False)).tail(len(block))
        marked = pl.concat([*opener, marked])
        yield marked.select(filled).tail(len(block))
        last, opener = [lines.tail(1)], [marked.filter(opens).tail(1)]
