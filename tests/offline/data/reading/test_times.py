from datetime import UTC, date, datetime

import polars as pl
import pytest

from tigon_models.errors import InputError

SECOND = int(datetime(2024, 3, 21, 17, 5, 9, tzinfo=UTC).timestamp())
MINUTE, DAY = SECOND - 9, SECOND - SECOND % 86_400


def log(times, dtype=None):
    items = [f"i{n}" for n in range(len(times))]
    return pl.DataFrame({"item": items, "time": pl.Series(times, dtype=dtype)}).with_columns(
        user=pl.lit("u")
    )


@pytest.fixture
def seconds(read):
    return lambda times, **options: [event[2] for event in read(log(times), **options).events]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        *[(SECOND * 1000**n, SECOND) for n in range(4)],
        *[(str(SECOND * 1000**n + 1000**n - 1), SECOND) for n in range(4)],
        (SECOND + 0.75, SECOND),
        (f"{SECOND},5", SECOND),
        (f"{SECOND:,}", SECOND),
        (f"{SECOND:.9e}", SECOND),
        (datetime(2024, 3, 21, 17, 5, 9), SECOND),
        (date(2024, 3, 21), DAY),
        ("2024-03-21", DAY),
        ("2024/3/21", DAY),
        (20240321, DAY),
        ("20240321170509", SECOND),
        ("20240321T170509Z", SECOND),
        ("2024-03-21T17:05:09", SECOND),
        ("2024-03-21T17:05:09.123Z", SECOND),
        ("2024-03-21T17:05:09,5Z", SECOND),
        ("2024-03-21T17:05", MINUTE),
        ("2024-03-21T22:35:09+05:30", SECOND),
        ("2024-03-21 18:05:09.123456789+01", SECOND),
        ("2024-03-21 12:05:09 -0500", SECOND),
        ("2024-03-21 17:05:09 UTC", SECOND),
        ("2024-03-21T18:05:09+01:00[Europe/Paris]", SECOND),
        ("21/03/2024 17:05", MINUTE),
        ("21.03.2024, 17:05:09", SECOND),
        ("21-3-24", DAY),
        ("3/21/2024 5:05:09 PM", SECOND),
        ("3/21/24 5:05pm", MINUTE),
        ("21-MAR-24", DAY),
        ("21 March 2024", DAY),
        ("March 21st, 2024 at 5:05 p.m.", MINUTE),
        ("Thu, 21 Mar 2024 17:05:09 GMT", SECOND),
        ("Thu Mar 21 17:05:09 +0000 2024", SECOND),
        ("Thu Mar 21 2024 18:05:09 GMT+0100 (Central European Time)", SECOND),
    ],
)
def test_each_spelling(seconds, written, expected):
    assert seconds([written]) == [expected]


def test_spellings_can_share_a_column(seconds):
    written = [str(SECOND), str(SECOND * 1000), "2024-03-21T17:05:09Z", "21/3/2024 17:05:09"]
    assert seconds(written) == [SECOND] * 4


def test_a_rare_spelling_among_many_rows_is_read(seconds):
    written = ["2024-03-21T17:05:09Z"] * 3000
    written[1501] = "2024-03-21 18:05:09+01:00"
    assert seconds(written) == [SECOND] * 3000


def test_one_date_settles_the_order_for_the_column(seconds):
    assert seconds(["01/03/2024", "21/03/2024"]) == [DAY - 20 * 86_400, DAY]
    assert seconds(["03/01/2024", "03/21/2024"]) == [DAY - 20 * 86_400, DAY]


def test_one_part_settles_the_order_for_the_others(read):
    events = read([log(["01/03/2024"]), log(["21/03/2024"])]).events
    assert [event[2] for event in events] == [DAY - 20 * 86_400, DAY]


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["01/01/2024", "01/03/2024"], r"'01/03/2024' \(events frame, row 2\).*--date-order"),
        (["21/03/2024", "03/21/2024"], "mix day-first"),
        ([45372.5], "--time-format excel"),
        (["1.71104E+12"], "rounded"),
        (["yesterday"], "unreadable time, such as 'yesterday'.*--time-format"),
        (["2024-03-21 17:05:09 EST"], "unreadable time"),
        ([True], "unreadable time"),
        ([[1]], "not dates or times"),
    ],
)
def test_doubt_is_refused(seconds, written, message):
    with pytest.raises(InputError, match=message):
        seconds(written)


def test_float32_is_refused(read):
    with pytest.raises(InputError, match="32-bit"):
        read(log([float(SECOND)], pl.Float32))


@pytest.mark.parametrize(
    ("written", "options", "expected"),
    [
        ("01/03/2024", {"date_order": "day-first"}, DAY - 20 * 86_400),
        ("03/01/2024", {"date_order": "month-first"}, DAY - 20 * 86_400),
        (45372.5, {"time_format": "excel"}, DAY + 43_200),
        (5_000, {"time_format": "ms"}, 5),
        ("24|03|21", {"time_format": "%y|%m|%d"}, DAY),
        ("2024-03-21 18:05:09", {"time_zone": "Europe/Berlin"}, SECOND),
        (datetime(2024, 3, 21, 18, 5, 9), {"time_zone": "Europe/Berlin"}, SECOND),
        ("2024-03-21T17:05:09Z", {"time_zone": "Europe/Berlin"}, SECOND),
        (SECOND, {"time_zone": "Europe/Berlin"}, SECOND),
    ],
)
def test_options_settle_it(seconds, written, options, expected):
    assert seconds([written], **options) == [expected]


@pytest.mark.parametrize("placeholder", ["0", "-1", "9999-12-31", "0000-00-00", "inf", "9" * 19])
def test_placeholders_are_skipped(read, placeholder):
    reading = read(log([str(SECOND)] * 9 + [placeholder]))
    assert len(reading.events) == 9
    assert reading.skipped == {f"unreadable time, such as {placeholder!r}": [10]}


def test_positions_are_read_with_a_warning(read):
    reading = read(log([2, 0, 1]))
    assert [event[1:] for event in reading.events] == [("i1", 0), ("i2", 1), ("i0", 2)]
    assert "small numbers" in reading.warnings


def test_fractions_of_a_second_decide_the_order(read):
    events = read(log([SECOND * 1000 + 900, SECOND * 1000 + 100])).events
    assert events == [("u", "i1", SECOND), ("u", "i0", SECOND)]


def test_a_date_column_and_a_time_column_are_joined(read, write):
    path = write("user,item,Order Date,Order Time\nu,i,21.03.2024,17:05:09\n")
    assert read(path).events == [("u", "i", SECOND)]


def test_stray_years_are_reported(read):
    reading = read(log(["1970-01-01", "2199-01-01", "2024-03-21", "2024-03-22"]))
    assert reading.warnings == "1 event dated before 1980, unlike the rest"
    assert reading.skipped == {"dated in the future": [2]}
