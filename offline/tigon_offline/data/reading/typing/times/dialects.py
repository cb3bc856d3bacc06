"""Dates as people write them, and whether the day or the month comes first."""

from collections.abc import Callable, Sequence
from itertools import product

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.typing.times.guesses import TimeGuesses
from tigon_offline.data.reading.typing.times.layouts import by_layouts

_PLAIN_DATES = ("%Y-%m-%d", "%Y-%b-%d", "%d-%b-%Y", "%b-%d-%Y", "%d-%b-%y", "%b-%d-%y", "%Y%m%d")
_ORDERED_DATES = {"day-first": ("%d-%m-%Y", "%d-%m-%y"), "month-first": ("%m-%d-%Y", "%m-%d-%y")}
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


def from_dialects(
    text: pl.Series, options: InputOptions, place: Callable[[int], str], guesses: TimeGuesses
) -> pl.Series:
    distinct = text.drop_nulls().unique(maintain_order=True)
    if distinct.is_empty():
        return pl.Series(dtype=pl.Int64).extend_constant(None, len(text))
    respelled = distinct.str.to_lowercase()
    for pattern, replacement in _RESPELLINGS:
        respelled = respelled.str.replace_all(pattern, replacement)
    numeric = respelled.str.contains(r"^\d\d?-\d\d?-")
    zone, findings = options.time_zone, guesses.findings
    parsed = by_layouts(respelled.set(numeric, None), _layouts(_PLAIN_DATES), zone)
    if parsed.count():
        findings.notes.append(f"times: dates, in {zone} where no zone is given")

    def example(among: pl.Series) -> str:
        value = distinct.filter(among)[0]
        return f"{value!r} ({place((text == value).arg_true()[0])})"

    readings = {
        order: by_layouts(respelled.set(~numeric, None), _layouts(dates), zone)
        for order, dates in _ORDERED_DATES.items()
    }
    if any(reading.count() for reading in readings.values()):
        is_first = guesses.order is None
        guesses.order = order = options.date_order or _decide_order(readings, example, guesses)
        findings.notes.append(f"times: {order} dates, in {zone} where no zone is given")
        short_years = respelled.str.contains(r"^\d\d-\d\d-\d\d\b")
        if is_first and short_years.any():
            findings.warnings.append(
                f"dates such as {example(short_years)} were read {order} with the year last; "
                "if the year comes first, give --time-format"
            )
        parsed = parsed.fill_null(readings[order])
    return text.replace_strict(distinct, parsed, default=None, return_dtype=pl.Int64)


def _decide_order(
    readings: dict[str, pl.Series], example: Callable[[pl.Series], str], guesses: TimeGuesses
) -> str:
    days, months, proofs = readings["day-first"], readings["month-first"], guesses.proofs
    for order, own, other in (("day-first", days, months), ("month-first", months, days)):
        if order not in proofs and (only := own.is_not_null() & other.is_null()).any():
            proofs[order] = example(only)
    remedy = "give --date-order day-first or --date-order month-first"
    if len(proofs) > 1:
        raise InputError(
            f"the dates mix day-first, as in {proofs['day-first']}, with month-first, as in "
            f"{proofs['month-first']}; correct the file, or {remedy} to skip the others"
        )
    if proofs:
        return next(iter(proofs))
    if (days != months).any():
        raise InputError(
            f"dates such as {example(days != months)} could be day-first or month-first; {remedy}"
        )
    return "day-first"


def _layouts(dates: Sequence[str]) -> list[str]:
    return [*dates, *map("".join, product(dates, " ", _CLOCKS, ("", "%#z")))]
