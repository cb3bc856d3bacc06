"""Dates and times, as catalogues write them and as a filter's bounds give them."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

from tigon_models.attributes import Scalar
from tigon_models.timestamps import DAY, HOUR, MINUTE, WEEK, parse_timestamp

ANY_ORDER, DAY_FIRST, MONTH_FIRST = "", "day-first", "month-first"
# Finds, in JSON, every value that `read_date` takes, and some others.
DATE_HINT = re.compile(rb"\d(?:\d{3}|[-/.]\d\d?[-/.]\d|[-. ]+[A-Za-z]{3,9}[-., ]+\d)")

_LONGEST = 80
_SMALLEST_NUMBER = 19700101
_FIRST_UNIX_TIME = 10**8  # in 1973; a smaller number is no time, unless its digits are a date
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ZONES = {"z": 0, "ut": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "edt": -4, "est": -5}
_ZONES |= {"cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_CLOCK = (
    r"(?:(?:t|_|,? +(?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    rf"\s*(?P<half>[ap]m)?\s*(?P<zone>{'|'.join(_ZONES)})?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?(?: \(.*\))?)?"
)
_LAYOUTS = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{date}{_CLOCK}")
    for date in (
        r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
        r"(?P<first>\d\d?)[-/.](?P<other>\d\d?)[-/.](?P<year>\d{4}|\d\d)",
        rf"{_DAY}[- ]{_NAME},?[- ](?P<year>\d{{4}}|\d\d)",
        rf"{_NAME} +{_DAY},? (?P<year>\d{{4}})",
    )
]
_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY, "w": WEEK}
_RELATIVE = re.compile(rf"now(?:\s*([+-])\s*(\d{{1,9}}(?:\.\d+)?)\s*([{''.join(_UNITS)}]))?")


class Date(NamedTuple):
    seconds: dict[str, int]  # by the order of day and month; two readings if that is unclear
    order: str = ANY_ORDER  # the order that it proves, by a day above 12


def read_date(value: Scalar) -> Date | None:
    """Return the Unix time that an attribute's value stands for, in UTC if it names no zone."""
    if isinstance(value, str):
        return _read_text(value) if 6 <= len(value) <= _LONGEST else None
    if value >= _SMALLEST_NUMBER:
        with suppress(ValueError):
            if (seconds := parse_timestamp(value)) >= _FIRST_UNIX_TIME or seconds != int(value):
                return Date({ANY_ORDER: seconds})
    return None


@lru_cache(maxsize=1 << 12)
def _read_text(text: str) -> Date | None:
    if (text := text.strip().lower()).isascii() and text.isdigit():
        return read_date(int(text))
    if not (found := next(filter(None, (each.fullmatch(text) for each in _LAYOUTS)), None)):
        return None
    parts = found.groupdict()
    if "first" in parts:
        one, other = int(parts["first"]), int(parts["other"])
        dates = {DAY_FIRST: (other, one), MONTH_FIRST: (one, other)}
    else:
        month = _MONTHS.index(parts["name"]) + 1 if "name" in parts else int(parts["month"])
        dates = {ANY_ORDER: (month, int(parts["day"]))}
    readings = {}
    for order, date in dates.items():
        with suppress(ValueError):
            readings[order] = _seconds(parts, *date)
    if len(set(readings.values())) != 1:
        return Date(readings) if readings else None
    order, seconds = readings.popitem()
    return Date({ANY_ORDER: seconds}, ANY_ORDER if readings else order)


def _seconds(parts: dict[str, str], month: int, day: int) -> int:
    year, hour, minute, second, hours, minutes = (
        int(parts[name] or 0) for name in ("year", "hour", "minute", "second", "hours", "minutes")
    )
    if len(parts["year"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX has it
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"] == "pm")
    offset = (hours * HOUR + minutes * MINUTE) * (-1 if parts["sign"] == "-" else 1)
    offset += _ZONES.get(parts["zone"], 0) * HOUR
    return int(datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp()) - offset


def read_bound(bound: object, now: int) -> tuple[int, int] | None:
    """Return the first and the last second that a bound names: a date stands for its whole day."""
    if isinstance(bound, str):
        if relative := _RELATIVE.fullmatch(bound.strip()):
            sign, amount, unit = relative.groups()
            moment = now + (round(float(sign + amount) * _UNITS[unit]) if sign else 0)
            return moment, moment
    elif not isinstance(bound, int | float):
        return None
    if (date := read_date(bound)) is None or (first := date.seconds.get(ANY_ORDER)) is None:
        return None
    text = str(bound).strip()
    is_day = len(text) == 8 if text.replace(".", "", 1).isdigit() else ":" not in text
    return first, first + (DAY - 1 if is_day else 0)
