"""Dates as catalogues write them, and values of another type than the items have."""

from datetime import datetime

import numpy as np
import pytest

from tigon_models.catalogue.attribute_index import AttributeIndex, build_attribute_index
from tigon_models.catalogue.attribute_kinds import AttributeKinds
from tigon_models.catalogue.dates import DATE_HINT, read_date
from tigon_models.catalogue.filters import parse_filter
from tigon_models.catalogue.index_entries import index_entries
from tigon_models.cells import CatalogueReading
from tigon_models.errors import RequestError
from tigon_models.timestamps import parse_timestamp


def seconds(text):
    return int(datetime.fromisoformat(f"{text}Z").timestamp())


NOW = seconds("2026-03-20T12:00")


def matching(values, wanted, **options):
    """Return those of an attribute's values that pass."""
    items = [{"a": value} for value in values]
    bundled = build_attribute_index(enumerate(map(index_entries, items)))
    kinds = AttributeKinds(None, CatalogueReading(options=options)).learn(items)
    index = AttributeIndex(bundled, np.zeros(len(items), np.int64))
    mask = index.matching(parse_filter({"a": wanted}, kinds, NOW))
    return [value for value, passes in zip(values, mask, strict=True) if passes]


WRITTEN = {
    "2026-03-19T00:00": [
        *("2026-03-19", "2026/3/19", "19.03.2026", "19/03/26", "3/19/2026", "19-Mar-2026"),
        *("19-MAR-26", "March 19, 2026", "19th March 2026", "Mar. 19 2026", "20260319", 20260319),
    ],
    "2026-03-19T14:30": [
        *("2026-03-19T14:30:00Z", "2026-03-19 14:30", "2026-03-19T15:30:00.250+01:00"),
        *("2026-03-19 09:30:00 -0500", "2026-03-19 14:30:00 UTC", "2026-03-19 14:30:00+00"),
        *("3/19/2026 2:30 PM", "3/19/26, 2:30 pm", "Thu, 19 Mar 2026 09:30:00 EST"),
        *("Thu Mar 19 2026 15:30:00 GMT+0100 (Central European Standard Time)", 20260319143000),
        *(1773930600, 1773930600_000, "1773930600", 1773930600.5),
    ],
    "1950-01-02T00:00": ["1950-01-02", "02-Jan-1950"],
}


@pytest.mark.parametrize(("meant", "values"), WRITTEN.items())
def test_dates_are_read_as_catalogues_write_them(meant, values):
    for value in values:
        assert list(read_date(value).seconds.values()) == [seconds(meant)], value
        assert DATE_HINT.search(str(value).encode()), value


def test_other_values_are_no_dates():
    others = ("0000-00-00", "2026-02-30", "May", "12 pack 2026", "12345678", 25_000_000, True, 1995)
    assert [value for value in others if read_date(value)] == []


DAYS = ["2026-03-18", "2026-03-19T23:00:00Z", "2026-03-20T11:30:00Z", "2026-03-21", "soon"]


@pytest.mark.parametrize(
    ("wanted", "places"),
    [
        ({"gte": "2026-03-19"}, [1, 2, 3]),
        ({"gt": "2026-03-19"}, [2, 3]),
        ({"lte": "2026-03-19"}, [0, 1]),
        ({"lt": "2026-03-19"}, [0]),
        ({"lte": "2026-03-20T00:59:59+02:00"}, [0]),
        ({"gte": "now-1d", "lte": "now"}, [1, 2]),
        ({"gt": "now-45m", "lt": "now+1w"}, [2, 3]),
        ({"gte": NOW, "lte": None}, [3]),
    ],
)
def test_ranges_on_dates(wanted, places):
    assert matching(DAYS, wanted) == [DAYS[place] for place in places]


def test_a_date_bounds_times_that_are_numbers():
    assert matching([NOW - 100, NOW * 1000, NOW + 100], {"gte": "now"}) == [NOW * 1000, NOW + 100]


def test_the_order_of_day_and_month_is_proven_or_given_and_never_guessed():
    unclear, march = ["01/03/2026", "03/01/2026"], {"gte": "2026-03-01", "lte": "2026-03-01"}
    assert matching([*unclear, "25/03/2026"], march) == ["01/03/2026"]
    assert matching([*unclear, "03/25/2026"], march) == ["03/01/2026"]
    assert matching(unclear, march, date_order="day-first") == ["01/03/2026"]
    for values in (unclear, [*unclear, "25/03/2026", "03/25/2026"]):
        with pytest.raises(RequestError, match=r"filter\.a: .*--date-order"):
            matching(values, march)


@pytest.mark.parametrize(
    ("values", "wanted", "passing"),
    [
        ([True, False], {"not": "true"}, [False]),
        ([True, False], "No", [False]),
        ([True, False], 1, [True]),
        ([True, False, "soon"], {"not": "true"}, [False, "soon"]),
        ([5, 20.0], ["20"], [20.0]),
        ([5, 20], {"lte": "9.5"}, [5]),
        (["8", "XL"], {"not": 8}, ["XL"]),
    ],
)
def test_a_value_of_another_type_is_converted_where_that_is_clear(values, wanted, passing):
    assert matching(values, wanted) == passing


@pytest.mark.parametrize(
    ("values", "wanted"),
    [
        ([True, False], {"not": "maybe"}),
        ([True, False], 2),
        ([0, 5], True),
        ([5, 1000], "1,000"),
        ([5, 20], {"gte": "now-30d"}),
        (["S", "M"], {"not": False}),
        (["S", "M"], {"gte": 3}),
        (DAYS, {"gte": "01/03/2026"}),
        (DAYS, {"gte": "now-1M"}),
        (DAYS, {"gte": 2026}),
    ],
)
def test_and_is_refused_where_it_is_not(values, wanted):
    with pytest.raises(RequestError, match=r"^filter\.a"):
        matching(values, wanted)


def test_digits_that_are_a_date_read_as_in_a_file():
    for number in (20261230, 20261230.0, "20261230", 202612300000, "20261230000000"):
        assert parse_timestamp(number) == seconds("2026-12-30T00:00")
    assert [parse_timestamp(each) for each in (5, 20261332)] == [5, 20261332]
