"""A column of times in any usual spelling, as Unix microseconds. Polars does the parsing."""

from collections.abc import Callable, Sequence
from itertools import product

import polars as pl

from tigon_models.errors import InputError
from tigon_models.timestamps import EARLIEST, LATEST
from tigon_offline.config.input import TIME_UNITS, InputOptions
from tigon_offline.data.reading.findings import Findings

MICROSECONDS = 10**6

# A Unix time of 1973 to 5138 has 9 to 11 digits in seconds, so its size tells its unit.
_YEAR_1973 = 10**8
_UNITS = {
    "s": ("seconds", 0),
    "ms": ("milliseconds", 10**11),
    "us": ("microseconds", 10**14),
    "ns": ("nanoseconds", 10**17),
}
_EXCEL_1970 = 25_569
_EXCEL_2100 = 73_051
_COMPACT_LAYOUTS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}

_PLAIN_DATES = ("%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y", "%d-%b-%y", "%b-%d-%y", "%Y%m%d")
_ORDERED_DATES = {"day-first": ("%d-%m-%Y", "%d-%m-%y"), "month-first": ("%m-%d-%Y", "%m-%d-%y")}
# Polars has a fast parser for layouts of fixed width, so those come first.
_ISO_CLOCKS = ("%H:%M:%S", "%H:%M:%S.%3f", "%H:%M:%S.%6f", "%H:%M:%S%.f")
_ISO_LAYOUTS = [
    *map("".join, product(("%Y-%m-%dT", "%Y-%m-%d "), _ISO_CLOCKS, ("", "Z", "+00:00", "%#z"))),
    "%Y-%m-%d",
]
_CLOCKS = ("%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H%M%S")
_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
# Lower-case text is respelled, in this order, so that a few layouts cover the many dialects.
_RESPELLINGS = (
    (r"^'|\s*[\[(].*[\])]$|\b(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\b[.,]*\s*", ""),
    (r"(\d)(?:st|nd|rd|th)\b", "${1}"),
    (rf"({_MONTHS})[a-z]*\.?", "${1}"),
    (r"(:\d\d),(\d)", "${1}.${2}"),
    (r"(\d)[t_](\d)", "${1} ${2}"),
    (r"([ap])\.m\.", "${1}m"),
    (r"[,\s]+(?:at\s+|-\s+)?", " "),
    (rf"^({_MONTHS}) (\d+) (\d+:.*) (\d{{4}})$", "${1} ${2} ${4} ${3}"),
    (rf"^(\d\d?)({_MONTHS})(\d+)", "${1} ${2} ${3}"),
    (r"^(\d{1,4}|[a-z]{3})[-/. ]+(\w+)[-/. ]+(\d+)[.:]? ?", "${1}-${2}-${3} "),
    (r" ?(?:(?:utc|gmt)([+-])|([+-])(\d\d:?\d\d) utc$)", "${1}${2}${3}"),
    (r" ?(?:z|utc|gmt)$", "+00:00"),
    (r" ([+-]\d)| $", "${1}"),
)


def parse_times(
    column: pl.Series, options: InputOptions, place: Callable[[int], str], findings: Findings
) -> pl.Series:
    """Return Unix microseconds; null where a value is missing, unreadable or out of range."""
    if column.dtype == pl.Float32:
        raise InputError(
            f"{place(0)}: the times are 32-bit floats, which round Unix times by minutes; "
            "export them as integers"
        )
    if column.dtype in (pl.Datetime, pl.Date):
        stamps = column.cast(pl.Datetime("us")) if column.dtype == pl.Date else column
        zoned = getattr(stamps.dtype, "time_zone", None) is not None
        parsed = pl.select(_microseconds(pl.lit(stamps), zoned, options.time_zone)).to_series()
    elif options.time_format is not None and options.time_format not in TIME_UNITS:
        text = pl.lit(column.cast(pl.String).str.strip_chars())
        try:
            parsed = pl.select(_by_layout(text, options.time_format, options.time_zone)).to_series()
        except pl.exceptions.PolarsError as error:
            raise InputError(f"--time-format: {str(error).splitlines()[0]}") from None
    elif column.dtype.is_numeric():
        parsed = _from_numbers(column, options, place, findings)
    else:
        parsed = _from_text(column.cast(pl.String), options, place, findings)
    return _in_range(parsed)


def _on_all_cores(column: pl.Series, expression: pl.Expr) -> pl.Series:
    return column.to_frame().lazy().select(expression).collect(engine="streaming").to_series()


def _in_range(microseconds: pl.Series) -> pl.Series:
    valid = microseconds.is_between(EARLIEST * MICROSECONDS, LATEST * MICROSECONDS - 1)
    return microseconds if valid.all() else microseconds.set(~valid.fill_null(True), None)


def _microseconds(stamps: pl.Expr, zoned: bool, zone: str) -> pl.Expr:
    if not zoned and zone != "UTC":
        stamps = stamps.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    return stamps.dt.epoch("us")


def _by_layout(text: pl.Expr, layout: str, zone: str) -> pl.Expr:
    stamps = text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)
    return _microseconds(stamps, layout.endswith(("z", "Z", "+00:00", "%+", "%s")), zone)


def _from_numbers(
    numbers: pl.Series, options: InputOptions, place: Callable[[int], str], findings: Findings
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
    typical = numbers.drop_nulls().gather_every(len(numbers) // 1000 + 1).quantile(0.5, "lower")
    assert isinstance(typical, float)
    if layout := _compact_layout(typical):
        findings.notes.append(f"times: digits in the layout {layout}")
        digits = value.cast(pl.Int64, strict=False).cast(pl.String)
        return frame.select(_by_layout(digits, layout, options.time_zone)).to_series()
    days = numbers.is_between(_EXCEL_1970, _EXCEL_2100) if high < _EXCEL_2100 else None
    if days is not None and days.sum() > 0.9 * numbers.count():
        row = days.arg_true()[0]
        raise InputError(
            f"{place(row)}: the time {numbers[row]} could be a spreadsheet's count of days or "
            "a number of seconds; give --time-format excel or --time-format s"
        )
    if typical < _YEAR_1973:
        findings.warnings.append(
            "the times are small numbers and were read as seconds from 1970; their order is "
            "kept, but gaps are right only if they do count seconds (see --time-format)"
        )
        return frame.select(_scale(value, "s", "UTC")).to_series()
    # Among real times, a 0 or a -1 is a placeholder.
    scaled = pl.lit(None, pl.Int64)
    used = []
    for unit, (name, least) in _UNITS.items():
        least, limit = max(least, _YEAR_1973), max(least, _YEAR_1973) * 1000
        if high >= least and low < limit:
            in_unit = _scale(value, unit, "UTC")
            scaled = (
                in_unit if low >= least else pl.when(value >= least).then(in_unit).otherwise(scaled)
            )
            used.append(name)
    findings.notes.append(f"times: Unix {' to '.join(dict.fromkeys(used[:1] + used[-1:]))}")
    return _on_all_cores(numbers, scaled)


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
        return _microseconds(stamps, False, zone)
    if unit == "ns":
        return (value // 1000).cast(pl.Int64, strict=False)
    factor = {"s": MICROSECONDS, "ms": 1000, "us": 1}[unit]
    # Clipped to just outside the valid range, so that the product can't wrap round into it.
    clipped = value.clip(-1, LATEST * MICROSECONDS // factor)
    return (clipped * factor).round().cast(pl.Int64, strict=False)


def _from_text(
    text: pl.Series, options: InputOptions, place: Callable[[int], str], findings: Findings
) -> pl.Series:
    if text.head(100).cast(pl.Int64, strict=False).count():
        integers = _on_all_cores(text, pl.first().cast(pl.Int64, strict=False))
        if integers.count() == text.count():
            return _from_numbers(integers, options, place, findings)
    parsed = _by_layouts(text, _ISO_LAYOUTS, options.time_zone)
    if parsed.count():
        findings.notes.append(f"times: ISO 8601, in {options.time_zone} where no zone is given")
    rows = (parsed.is_null() & text.is_not_null()).arg_true()
    if rows.is_empty():
        return parsed
    rest = text.gather(rows).str.strip_chars()

    def place_in_rest(row: int) -> str:
        return place(rows[row])

    numbers = _numbers_in(rest, place_in_rest)
    dates = _from_dialects(rest.set(numbers.is_not_null(), None), options, place_in_rest, findings)
    # A stray number among dates is no time, unless it is as large as a real one.
    if numbers.count() < parsed.count() + dates.count() and not options.time_format:
        numbers = numbers.set((numbers < _YEAR_1973).fill_null(False), None)
    dates = dates.fill_null(_from_numbers(numbers, options, place_in_rest, findings))
    return parsed.scatter(rows, dates)


def _numbers_in(text: pl.Series, place: Callable[[int], str]) -> pl.Series:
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


def _from_dialects(
    text: pl.Series, options: InputOptions, place: Callable[[int], str], findings: Findings
) -> pl.Series:
    distinct = text.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    respelled = distinct.str.to_lowercase()
    for pattern, replacement in _RESPELLINGS:
        respelled = respelled.str.replace_all(pattern, replacement)
    numeric = respelled.str.contains(r"^\d\d?-\d\d?-")
    zone = options.time_zone
    parsed = _by_layouts(respelled.set(numeric, None), _layouts(_PLAIN_DATES), zone)
    if parsed.count():
        findings.notes.append(f"times: dates, in {zone} where no zone is given")

    def example(among: pl.Series) -> str:
        value = distinct.filter(among)[0]
        return f"{value!r} ({place((text == value).arg_true()[0])})"

    readings = {
        order: _by_layouts(respelled.set(~numeric, None), _layouts(dates), zone)
        for order, dates in _ORDERED_DATES.items()
    }
    if any(reading.count() for reading in readings.values()):
        order = options.date_order or _decide_order(readings, example)
        findings.notes.append(f"times: {order} dates, in {zone} where no zone is given")
        short_years = respelled.str.contains(r"^\d\d-\d\d-\d\d\b")
        if short_years.any():
            findings.warnings.append(
                f"dates such as {example(short_years)} were read {order} with the year last; "
                "if the year comes first, give --time-format"
            )
        parsed = parsed.fill_null(readings[order])
    return text.replace_strict(distinct, parsed, default=None, return_dtype=pl.Int64)


def _decide_order(readings: dict[str, pl.Series], example: Callable[[pl.Series], str]) -> str:
    days, months = readings["day-first"], readings["month-first"]
    only_days = days.is_not_null() & months.is_null()
    only_months = months.is_not_null() & days.is_null()
    remedy = "give --date-order day-first or --date-order month-first"
    if only_days.any() and only_months.any():
        raise InputError(
            f"the dates mix day-first, as in {example(only_days)}, with month-first, as in "
            f"{example(only_months)}; correct the file, or {remedy} to skip the others"
        )
    if only_months.any():
        return "month-first"
    if not only_days.any() and (days != months).any():
        raise InputError(
            f"dates such as {example(days != months)} could be day-first or month-first; {remedy}"
        )
    return "day-first"


def _layouts(dates: Sequence[str]) -> list[str]:
    return [*dates, *map("".join, product(dates, " ", _CLOCKS, ("", "%#z")))]


def _by_layouts(text: pl.Series, layouts: list[str], zone: str) -> pl.Series:
    """Parse each value by a layout that fits it, trying the layouts on samples first."""
    parsed = pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    untried = list(layouts)
    while len(rows := (parsed.is_null() & text.is_not_null()).arg_true()):
        pending = text if len(rows) == len(text) else text.gather(rows)
        sample = pending.gather_every(len(pending) // 200 + 1)
        fitting = next((layout for layout in untried if _parse(sample, layout, zone).count()), None)
        if fitting is None:
            break
        untried.remove(fitting)
        values = _parse(pending, fitting, zone)
        parsed = values if len(rows) == len(text) else parsed.scatter(rows, values)
    return parsed


def _parse(text: pl.Series, layout: str, zone: str) -> pl.Series:
    frame = text.to_frame("text").lazy().select(_by_layout(pl.col("text"), layout, zone))
    return _in_range(frame.collect().to_series())
