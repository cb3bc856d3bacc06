"""A log as one table with the service's field names, which is how it meets a store's events."""

import polars as pl

from tigon_models.guests import is_guest
from tigon_models.kinds import normal_name
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.events import Events
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.parts.log_part import EXPORT_COLUMNS
from tigon_offline.data.reading.typing.values import as_float64

_ROW = "row"
TIME_TYPE = pl.Datetime("us", "UTC")
SCHEMA = pl.Schema(
    dict.fromkeys(EXPORT_COLUMNS, pl.String())
    | {
        "timestamp": TIME_TYPE,
    }
    | dict.fromkeys(("quantity", "value", "rating"), pl.Float64())
)


def event_table(read: Events) -> pl.DataFrame:
    """Return events that were read with `verbatim`, in file order."""
    columns = {
        "user_id": read.users.column(),
        "item_id": read.items.column(),
        "timestamp": pl.Series(read.microseconds).cast(TIME_TYPE),
        **read.verbatim.to_dict(),
    }
    if read.order_ids is not None:
        columns["order_id"] = read.order_ids
    for name, detail in (("quantity", "quantities"), ("value", "values"), ("rating", "ratings")):
        if detail in read.details:
            columns[name] = as_float64(pl.Series(read.details[detail]))
    return pl.concat([SCHEMA.to_frame(), pl.DataFrame(columns)], how="diagonal")


def union(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Return `first`, then the events of `second` that it lacks.

    Events that both have an `event_id` are one if that is equal. Others are one if every field is
    equal that `first` has at all: a shop's export has no `recommendation_id`, yet its lines are the
    events that were sent live. Two identical lines are two events, and match two.
    """
    ours, theirs = (table.with_row_index(_ROW) for table in (first, second))
    has_id = pl.col("event_id").is_not_null()
    by_id = [pl.col("user_id"), pl.col("event_id"), pl.col("item_id")]
    ours, theirs = _unmatched(ours, theirs, by_id, has_id, has_id)

    types = pl.concat([first["event_type"], second["event_type"]]).drop_nulls().unique()
    names = {name: normal_name(name) for name in types}
    optional = "quantity", "value", "order_id", "recommendation_id", "rating", "context"
    by_fields = [
        *map(pl.col, ("user_id", "item_id", *(name for name in optional if first[name].count()))),
        pl.col("timestamp").dt.epoch("s"),
        pl.col("event_type").replace(names),
        (pl.col("quantity") < 0).fill_null(False).alias("is_return"),
    ]
    ours, theirs = _unmatched(ours, theirs, by_fields, has_id, ~has_id)
    _, theirs = _unmatched(ours, theirs, by_fields, ~has_id, pl.lit(True))
    return pl.concat([first, theirs.drop(_ROW)])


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


def with_pseudonyms(table: pl.DataFrame) -> pl.DataFrame:
    """Number the users, in the same order, so that no report or scheduled run's log names one."""
    guests = list(filter(is_guest, table["user_id"].drop_nulls().unique()))
    table = table.with_columns(pl.when(~pl.col("user_id").is_in(guests)).then("user_id"))
    if not table["user_id"].count():
        return table
    _, ranks = Coded.of(table["user_id"].fill_null(strategy="forward").fill_null("0")).ranks()
    names = "pseudonym-" + pl.Series(ranks).cast(pl.String).str.zfill(10)
    return table.with_columns(user_id=pl.when(pl.col("user_id").is_not_null()).then(names))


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
