"""Choose how to read a column of times, from its type and its values."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import TIME_UNITS, InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.typing.times.dialects import from_dialects
from tigon_offline.data.reading.typing.times.guesses import TimeGuesses
from tigon_offline.data.reading.typing.times.layouts import by_layout, by_layouts
from tigon_offline.data.reading.typing.times.microseconds import (
    in_range,
    on_all_cores,
    to_microseconds,
)
from tigon_offline.data.reading.typing.times.numeric import YEAR_1973, from_numbers, numbers_in
from tigon_offline.data.rows import ROW, Rows

# Polars has a fast parser for layouts of fixed width, so those come first.
_ISO_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%3f", "%H:%M:%S.%6f", "%H:%M:%S%.f")
_ISO_LAYOUTS = [
    *map("".join, product(("%Y-%m-%dT", "%Y-%m-%d "), _ISO_CLOCKS, ("", "Z", "+00:00", "%#z"))),
    "%Y-%m-%d",
]


def parse_times(
    column: pl.Series, options: InputOptions, place: Callable[[int], str], findings: Findings
) -> pl.Series:
    """Return Unix microseconds; null where a value is missing, unreadable or out of range."""
    return _parse(column, options, place, TimeGuesses(findings))


def parse_log_times(
    rows: Rows, options: InputOptions, place: Callable[[int], str], findings: Findings
) -> Iterator[pl.DataFrame]:
    """Yield the column `time` as `timestamp`. A sample of all blocks settles how each is read."""
    guesses = TimeGuesses(findings)

    def parse(block: pl.DataFrame) -> pl.DataFrame:
        times = _parse(block["time"], options, lambda n: place(block[ROW][n]), guesses)
        return times.cast(pl.Int64).to_frame("timestamp")

    if len(rows.heights) > 1:
        parse(rows.sample("time", ROW))
        guesses = replace(guesses, findings=Findings())
    return map(parse, rows.blocks("time", ROW))


def refuse_rounded_times(dtype: pl.DataType, place: Callable[[int], str]) -> None:
    if dtype == pl.Float32:
        raise InputError(
            f"{place(0)}: the times are 32-bit floats, which round Unix times by minutes; "
            "export them as integers"
        )


def _parse(
    column: pl.Series, options: InputOptions, place: Callable[[int], str], guesses: TimeGuesses
) -> pl.Series:
    refuse_rounded_times(column.dtype, place)
    if column.dtype in (pl.Datetime, pl.Date):
        stamps = column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column
        zoned = getattr(stamps.dtype, "time_zone", None) is not None
        parsed = pl.select(to_microseconds(pl.lit(stamps), zoned, options.time_zone)).to_series()
    elif options.time_format is not None and options.time_format not in TIME_UNITS:
        text = pl.lit(column.cast(pl.String).str.strip_chars())
        try:
            parsed = pl.select(by_layout(text, options.time_format, options.time_zone)).to_series()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"--time-format: {str(error).splitlines()[0]}") from None
    elif column.dtype.is_numeric():
        parsed = from_numbers(column, options, place, guesses)
    else:
        parsed = _from_text(column.cast(pl.String), options, place, guesses)
    return in_range(parsed)


def _from_text(
    text: pl.Series, options: InputOptions, place: Callable[[int], str], guesses: TimeGuesses
) -> pl.Series:
    if not guesses.mostly_dates and text.head(100).cast(pl.Int64, strict=False).count():
        integers = on_all_cores(text, pl.first().cast(pl.Int64, strict=False))
        if integers.count() == text.count():
            guesses.mostly_dates = False
            return from_numbers(integers, options, place, guesses)
    parsed = by_layouts(text, _ISO_LAYOUTS, options.time_zone)
    if parsed.count():
        note = f"times: ISO 8601, in {options.time_zone} where no zone is given"
        guesses.findings.notes.append(note)
    rows = (parsed.is_null() & text.is_not_null()).arg_true()
    if rows.is_empty():
        if guesses.mostly_dates is None and parsed.count():
            guesses.mostly_dates = True
        return parsed
    rest = text.gather(rows).str.strip_chars()

    def place_in_rest(row: int) -> str:
        return place(rows[row])

    numbers = numbers_in(rest, place_in_rest)
    dates = from_dialects(rest.set(numbers.is_not_null(), None), options, place_in_rest, guesses)
    # A stray number among dates is no time, unless it is as large as a real one.
    if guesses.mostly_dates is None:
        guesses.mostly_dates = numbers.count() < parsed.count() + dates.count()
    if guesses.mostly_dates and not options.time_format:
        numbers = numbers.set((numbers < YEAR_1973).fill_null(False), None)
    dates = dates.fill_null(from_numbers(numbers, options, place_in_rest, guesses))
    return parsed.scatter(rows, dates)
