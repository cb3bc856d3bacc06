"""Times written as numbers: Unix times, spreadsheet days and digits such as 20260301."""

from collections.abc import Callable
from typing import cast

import polars as pl

from tigon_models.errors import InputError
from tigon_models.timestamps import LATEST
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.typing.times.guesses import TimeGuesses
from tigon_offline.data.reading.typing.times.layouts import by_layout
from tigon_offline.data.reading.typing.times.microseconds import (
    MICROSECONDS,
    on_all_cores,
    to_microseconds,
)

# A Unix time of 1973 to 5138 has 9 to 11 digits in seconds, so its size tells its unit.
YEAR_1973 = 10**8
_UNITS = {
    "s": ("seconds", 0),
    "ms": ("milliseconds", 10**11),
    "us": ("microseconds", 10**14),
    "ns": ("nanoseconds", 10**17),
}
_EXCEL_1970 = 25_569
_EXCEL_2100 = 73_051
_COMPACT_LAYOUTS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def from_numbers(
    numbers: pl.Series, options: InputOptions, place: Callable[[int], str], guesses: TimeGuesses
) -> pl.Series:
    if numbers.dtype.is_integer():
        numbers = numbers.cast(pl.Int64, strict=False)
    else:
        numbers = numbers.cast(pl.Float64).fill_nan(None)
    value = pl.col(numbers.name)
    frame = numbers.to_frame()
    if options.time_format:
        return frame.select(_scale(value, options.time_format, options.time_zone)).to_series()
    low, high = frame.select(low=value.min(), high=value.max()).row(0)
    if low is None:
        return numbers.cast(pl.Int64)
    findings, is_first = guesses.findings, guesses.typical is None
    if is_first:
        some = numbers.drop_nulls().gather_every(len(numbers) // 1000 + 1)
        guesses.typical = cast(float, some.quantile(0.5, "lower"))
    typical = cast(float, guesses.typical)
    if layout := _compact_layout(typical):
        findings.notes.append(f"times: digits in the layout {layout}")
        digits = value.cast(pl.Int64, strict=False).cast(pl.String)
        return frame.select(by_layout(digits, layout, options.time_zone)).to_series()
    days = numbers.is_between(_EXCEL_1970, _EXCEL_2100) if is_first and high < _EXCEL_2100 else None
    if days is not None and days.sum() > 0.9 * numbers.count():
        row = days.arg_true()[0]
        raise InputError(
            f"{place(row)}: the time {numbers[row]} could be a spreadsheet's count of days or "
            "a number of seconds; give --time-format excel or --time-format s"
        )
    if typical < YEAR_1973:
        findings.warnings.append(
            "the times are small numbers and were read as seconds from 1970; their order is "
            "kept, but gaps are right only if they do count seconds (see --time-format)"
        )
        return frame.select(_scale(value, "s", "UTC")).to_series()
    # Among real times, a 0 or a -1 is a placeholder.
    scaled = pl.repeat(None, pl.len(), dtype=pl.Int64)
    used = []
    for unit, (name, least) in _UNITS.items():
        least, limit = max(least, YEAR_1973), max(least, YEAR_1973) * 1000
        if high >= least and low < limit:
            in_unit = _scale(value, unit, "UTC")
            scaled = (
                in_unit if low >= least else pl.when(value >= least).then(in_unit).otherwise(scaled)
            )
            used.append(name)
    findings.notes.append(f"times: Unix {' to '.join(dict.fromkeys(used[:1] + used[-1:]))}")
    return on_all_cores(numbers, scaled)


def _compact_layout(typical: float) -> str | None:
    """Recognise 20260301 and 20260301093000, which as Unix times would be before 1977."""
    digits = f"{typical:.0f}"
    layout = _COMPACT_LAYOUTS.get(len(digits))
    if layout is None or not "1970" <= digits[:4] < "2100":
        return None
    return layout if pl.Series([digits]).str.to_datetime(layout, strict=False).count() else None


def _scale(value: pl.Expr, unit: str, zone: str) -> pl.Expr:
    if unit == "excel":
        milliseconds = ((value.cast(pl.Float64) - _EXCEL_1970) * 86_400).round() * 1000
        stamps = milliseconds.clip(-1, LATEST * 1000).cast(pl.Int64).cast(pl.Datetime("ms"))
        return to_microseconds(stamps, False, zone)
    if unit == "ns":
        return (value // 1000).cast(pl.Int64, strict=False)
    factor = {"s": MICROSECONDS, "ms": 1000, "us": 1}[unit]
    # Clipped to just outside the valid range, so that the product can't wrap round into it.
    clipped = value.clip(-1, LATEST * MICROSECONDS // factor)
    return (clipped * factor).round().cast(pl.Int64, strict=False)


def numbers_in(text: pl.Series, place: Callable[[int], str]) -> pl.Series:
    """Read numbers with decimal commas, digit groups or exponents; null for other text."""
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.count() < text.count():
        grouped = text.str.contains(r"^\d{1,3}(?:[,.'\u2019\s]\d{3}){2,}(?:[.,]\d{1,2})?$")
        ungrouped = text.str.replace_all(r"[,.'\u2019\s](\d{3})", "${1}")
        text = ungrouped.zip_with(grouped.fill_null(False), text)
        text = text.str.strip_prefix("'").str.replace(",", ".", literal=True)
        numbers = text.cast(pl.Float64, strict=False)
    # Excel shows six digits of a long number, and saves only what it shows.
    rounded = text.str.contains(r"^\d\.\d{0,5}E\+\d\d$")
    if rounded.sum() > numbers.count() / 2:
        row = rounded.arg_true()[0]
        raise InputError(
            f"{place(row)}: a spreadsheet has rounded the time {text[row]!r} by hours; "
            "export again with the column formatted as a whole number"
        )
    return numbers.fill_nan(None)
