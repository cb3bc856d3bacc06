"""A log as one table with the service's field names, which is how it meets a store's events."""

import polars as pl

from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.events import Events
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.parts.log import EXPORT_COLUMNS

TIME_TYPE = pl.Datetime("us", "UTC")
SCHEMA = pl.Schema(
    dict.fromkeys(EXPORT_COLUMNS, pl.String())
    | {"timestamp": TIME_TYPE, "quantity": pl.Float64(), "value": pl.Float64()}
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
    for name, detail in (("quantity", "quantities"), ("value", "values")):
        if detail in read.details:  # through text, so that a float32's 39.9 stays 39.9
            amounts = pl.Series(read.details[detail]).fill_nan(None)
            columns[name] = amounts.cast(pl.String).cast(pl.Float64)
    return pl.concat([SCHEMA.to_frame(), pl.DataFrame(columns)], how="diagonal")


def union(first: pl.DataFrame, second: pl.DataFrame) -> pl.DataFrame:
    """Return `first`, then the events of `second` whose identity it lacks."""
    identity = [
        pl.col("user_id"),
        pl.when(pl.col("user_id").is_null()).then("order_id"),
        pl.col("item_id"),
        pl.col("event_type").str.to_lowercase().fill_null(""),
        pl.col("timestamp").dt.epoch("s"),
    ]
    new = second.join(first, on=identity, how="anti", nulls_equal=True, maintain_order="left")
    return pl.concat([first, new])


def with_pseudonyms(table: pl.DataFrame) -> pl.DataFrame:
    """Number the users, in the same order, so that no report or scheduled run's log names one."""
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
        update=dict.fromkeys([*cleared, "time_format", "date_order", "item_fields"])
        | {"header": ()}
    )
