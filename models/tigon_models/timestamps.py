"""Time in whole Unix seconds: its units, and the timestamps that a request may carry."""

import math
from contextlib import suppress
from datetime import UTC, date, datetime

MINUTE, HOUR, DAY = 60, 3600, 86400
WEEK, MONTH = 7 * DAY, 30 * DAY

EARLIEST = 0
LATEST = int(datetime(2200, 1, 1, tzinfo=UTC).timestamp())
# As seconds this is the year 5138, and as milliseconds 1973, so the two units can't be confused.
_FIRST_MILLISECONDS = 10**11
PLAIN_SECONDS = range(10**8, LATEST)  # the integers that can mean nothing else
_DATE_LAYOUTS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_FORMS = "Unix seconds, Unix milliseconds or ISO 8601"


def parse_timestamp(value: object) -> int:
    """Read Unix seconds, Unix milliseconds or ISO 8601 (UTC if it has no zone).

    As in a file, digits such as 20261230 or 20261230093000 are a date, and no time in the 1970s.

    Raises ValueError, with a message that the caller prefixes with the field's name.
    """
    if type(value) is int and value in PLAIN_SECONDS:
        return value
    if isinstance(value, str):
        value = _parse_text(value)
    elif type(value) is date:
        value = datetime.fromordinal(value.toordinal())
    if isinstance(value, int | float):
        value = _date_in_digits(value) or value
    if isinstance(value, datetime):
        seconds = (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value // 1000 if value >= _FIRST_MILLISECONDS else value
    else:
        raise ValueError(f"must be {_FORMS}")
    if not EARLIEST <= seconds < LATEST:
        raise ValueError(f"must be a time between 1970 and 2200, in {_FORMS}")
    return math.floor(seconds)


def _date_in_digits(number: float) -> datetime | None:
    digits = f"{number:.0f}" if 10**7 <= number < 10**14 else ""
    if (layout := _DATE_LAYOUTS.get(len(digits))) and "1970" <= digits[:4] < "2100":
        with suppress(ValueError):
            return datetime.strptime(digits, layout).replace(tzinfo=UTC)
    return None


def _parse_text(text: str) -> datetime | float:
    # Eight digits are an ISO date; longer runs are Unix times that a client sent as strings.
    if text.isascii() and len(text) > 8 and text.replace(".", "", 1).isdigit():
        return float(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(f"must be {_FORMS}, such as 2026-03-01T09:30:00Z") from None
