"""A log as one table with the service's field names, which is how it meets a store's events."""

import numpy as np
import polars as pl

from tigon_models.guests import PLACEHOLDER_USERS
from tigon_models.kinds import normal_name
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.events import Events
from tigon_offline.data.reading.load import coded
from tigon_offline.data.reading.parts.log_part import EXPORT_COLUMNS
from tigon_offline.data.reading.typing.values import as_float64
from tigon_offline.data.rows import ROW, Rows

_ROW = "row"
TIME_TYPE = pl.Datetime("us", "UTC")
SCHEMA = pl.Schema(
    dict.fromkeys(EXPORT_COLUMNS, pl.String())
    | {
        "timestamp": TIME_TYPE,
    }
    | dict.fromkeys(("quantity", "value", "rating"), pl.Float64())
)


def event_rows(read: Events) -> Rows:
    """Return events that were read with `verbatim`, in file order, with the columns of SCHEMA."""
    rows = read.rows.with_columns(pl.col("timestamp").cast(TIME_TYPE))
    if "rating" in rows:
        rows = rows.beside(as_float64(each["rating"]).to_frame() for each in rows.blocks("rating"))
    return rows.as_schema(SCHEMA)


def union(first: Rows, second: Rows) -> Rows:
    """Return `first`, then the events of `second` that it lacks.

    Events that both have an `event_id` are one if that is equal. Others are one if every field is
    equal that `first` has at all: a shop's export has no `recommendation_id`, yet its lines are the
    events that were sent live. Two identical lines are two events, and match two.
    """
    both, row = Rows.concat([first, second]), pl.col(_ROW)
    names = {name: normal_name(name) for name in both.distinct(pl.col("event_type"))}
    optional = map(
        pl.col, ("quantity", "value", "order_id", "recommendation_id", "rating", "context")
    )
    has_id = pl.col("event_id").is_not_null()
    by_id = [pl.col("user_id"), pl.col("event_id"), pl.col("item_id")]
    by_fields = [
        *map(pl.col, ("user_id", "item_id")),
        *(column for column in optional if first.any(column.is_not_null())),
        pl.col("timestamp").dt.epoch("s"),
        pl.col("event_type").replace(names),
        (pl.col("quantity") < 0).fill_null(False).alias("is_return"),
    ]

    def lacking(events: pl.DataFrame) -> pl.DataFrame:
        ours, theirs = events.filter(row < len(first)), events.filter(row >= len(first))
        ours, theirs = _unmatched(ours, theirs, by_id, has_id, has_id)
        ours, theirs = _unmatched(ours, theirs, by_fields, has_id, ~has_id)
        return _unmatched(ours, theirs, by_fields, ~has_id, pl.lit(True))[1]

    groups = both.with_columns(pl.col(ROW).alias(_ROW)).grouped(pl.coalesce("user_id", "item_id"))
    added = Rows.of(Rows.of(map(lacking, groups)).in_order(row))
    return Rows.concat([first, added.drop(_ROW)])


def _unmatched(
    ours: pl.DataFrame,
    theirs: pl.DataFrame,
    key: list[pl.Expr],
    our_rows: pl.Expr,
    their_rows: pl.Expr,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Pair the chosen rows one to one by their key, and return both tables without the pairs."""
    sides = ours.filter(our_rows), theirs.filter(their_rows)
    if any(side.is_empty() for side in sides):
        return ours, theirs
    names = [each.meta.output_name() for each in key]
    copy = pl.int_range(pl.len()).over(names)
    left, right = (side.select(_ROW, *key).with_columns(copy=copy) for side in sides)
    pairs = left.join(right, [*names, "copy"], nulls_equal=True)
    return (
        ours.remove(pl.col(_ROW).is_in(pairs[_ROW].implode())),
        theirs.remove(pl.col(_ROW).is_in(pairs[f"{_ROW}_right"].implode())),
    )


def with_pseudonyms(*tables: Rows) -> list[Rows]:
    """Number the users, in the same order, so that no report or scheduled run's log names one."""
    user = pl.col("user_id")
    user = pl.when(~user.str.strip_chars().str.to_lowercase().is_in(PLACEHOLDER_USERS)).then(user)
    ids, ranks = coded(Rows.concat([table.only("user_id") for table in tables]), user).ranks()
    numbers = (ids.is_not_null().cum_sum().cast(pl.Int64) - 1).cast(pl.String).str.zfill(10)
    names = ("pseudonym-" + numbers).set(ids.is_null(), None).to_frame("user_id")
    shares = np.split(ranks, np.cumsum([len(table) for table in tables])[:-1])
    return [
        table.beside(names[each] for each in np.split(own, np.cumsum(table.heights)[:-1]))
        for table, own in zip(tables, shares, strict=True)
    ]


def table_options(options: InputOptions) -> InputOptions:
    """Return options for such a table: without the files' column names and time formats."""
    named = [name for name in InputOptions.model_fields if name.endswith("_column")]
    cleared = [
        name
        for name in named
        if name not in ("catalogue_id_column", "embedding_column", "product_column", "group_column")
        and getattr(options, name) != NO_COLUMN
    ]
    return options.model_copy(
        update=dict.fromkeys(
            [*cleared, "time_format", "date_order", "item_fields", "item_separator"]
        )
        | {"header": (), "context_columns": ()}
    )
