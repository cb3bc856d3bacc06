"""The unit that every spelling is converted to, and its valid range."""

import polars as pl

from tigon_models.timestamps import EARLIEST, LATEST

MICROSECONDS = 10**6


def to_microseconds(stamps: pl.Expr, zoned: bool, zone: str) -> pl.Expr:
    if not zoned and zone != "UTC":
        stamps = stamps.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return stamps.dt.epoch("us")


def in_range(microseconds: pl.Series) -> pl.Series:
    valid = microseconds.is_between(EARLIEST * MICROSECONDS, LATEST * MICROSECONDS - 1)
    return microseconds if valid.all() else microseconds.set(~valid.fill_null(True), None)


def on_all_cores(column: pl.Series, expression: pl.Expr) -> pl.Series:
    return column.to_frame().lazy().select(expression).collect(engine="streaming").to_series()
