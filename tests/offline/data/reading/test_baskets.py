"""Types, quantities, values, order IDs and ties."""

from dataclasses import fields
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tigon_models.counts.visits import group_visits
from tigon_models.errors import InputError

T, DAY = 1705311000, 86_400


def log(times, users="u", **columns):
    items = [f"i{9 - n}" for n in range(len(times))]
    users = list(users * len(times) if len(users) == 1 else users)
    return pl.DataFrame({"user": users, "item": items, "time": times, **columns})


def visits(reading):
    items = np.array([item[1:] for _, item, _ in reading.events])
    return ["".join(part) for part in np.split(items, reading.dataset.log.visit_offsets[1:-1])]


def test_a_shops_export(read, write):
    reading = read(
        write(
            "InvoiceNo;StockCode;Quantity;InvoiceDate;UnitPrice;CustomerID;Action\n"
            f"7;b;1.200;{T};0,50 €;u;BUY\n7;a;2,5;{T + 5};2 €;u;\n"
            f";c;N/A;{T + 9};;u;View\n7;a;-1;{T + 9 * DAY};2 €;u;buy\n"
        )
    )
    got = reading.dataset.log
    assert reading.events == [
        ("u", "a", T),
        ("u", "b", T),
        ("u", "c", T + 9),
        ("u", "a", T + 9 * DAY),
    ]
    assert (got.type_names, got.types.tolist()) == (("buy", "view"), [0, 0, 1, 0])
    np.testing.assert_equal(got.quantities, [2.5, 1200, np.nan, -1])
    np.testing.assert_equal(got.values, [5, 600, np.nan, -2])
    facts = reading.report.describe()
    assert [facts[key] for key in ("ties", "visits", "baskets", "returns")] == ["basket", 3, 1, 1]
    assert not reading.warnings


def test_ties_are_baskets_where_times_are_finer_than_a_day(read):
    frame = log([T, T, T + 3600, T + 3600], "uuuv")
    assert visits(read(frame)) == ["89", "7", "6"]
    assert visits(read(frame, ties="sequence")) == ["9", "8", "7", "6"]


@pytest.mark.parametrize("zone", ["UTC", "Europe/London", "America/New_York"])
def test_ties_keep_file_order_in_a_log_of_whole_days(read, zone):
    days = [(1, 5), (1, 5), (3, 31), (4, 1), (7, 1)]
    frame = log([int(datetime(2024, *day, tzinfo=ZoneInfo(zone)).timestamp()) for day in days])
    assert visits(read(frame)) == list("98765")
    assert visits(read(frame, ties="basket")) == ["89", *"765"]


def test_users_may_each_count_their_orders_from_one(read):
    frame = log([T] * 6, "uuuvvv", order_id=[1, 2, 1, 1, 1, None])
    assert visits(read(frame)) == ["79", "8", "56", "4"]
    assert visits(read(frame, order_column="none")) == list("987654")


@pytest.mark.parametrize(
    ("orders", "step"), [("111111", 1), ("121121", DAY), ("aaabbb", DAY)], ids=str
)
def test_a_column_that_is_no_order_id_is_left_out(read, orders, step):
    reading = read(log([T + n * step for n in range(6)], "uuuvvv", order=list(orders)))
    assert visits(reading) == list("987654")
    assert "without its order IDs" in reading.warnings
    assert "order ID" not in reading.report.columns


def test_a_placeholder_among_order_ids_is_none(read):
    reading = read(log([T + n for n in range(8)], "uuuuvvvv", order_id=list("00aa00bb")))
    assert visits(reading) == ["9", "8", "67", "5", "4", "23"]
    assert "read as none ('0')" in reading.warnings


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"qty": ["few", "many"]}, "other things than numbers"),
        ({"qty": ["1,234", "2"]}, "--decimal"),
        ({"qty": [[1], [2]]}, "holds List"),
        ({"qty": [b"\xff", b"1"]}, "holds Binary"),
    ],
)
def test_an_odd_column_is_refused_only_if_named(read, columns, cause):
    frame = log([T, T + 1], **columns)
    reading = read(frame)
    assert reading.dataset.log.quantities is None
    assert cause in reading.warnings
    with pytest.raises(InputError, match=cause):
        read(frame, quantity_column="qty")


@pytest.mark.parametrize("columns", [{"qty": [-1, -2]}, {"qty": [-1, -2], "Quantity": [3, 4]}])
def test_doubtful_quantities_are_read_only_if_named(read, columns):
    frame = log([T, T + 1], **columns)
    assert read(frame).dataset.log.quantities is None
    assert "--quantity-column" in read(frame).warnings
    assert read(frame, quantity_column="qty").dataset.log.quantities.tolist() == [-1, -2]


def test_a_column_of_very_many_types_is_left_out(read):
    frame = log([T] * 99, type=range(99))
    assert read(frame).dataset.log.types is None
    assert len(read(frame, event_type_column="type").dataset.log.type_names) == 99
    assert read(frame.head(3), event_type_column="none").dataset.log.types is None


def test_parts_may_differ_in_their_columns(read):
    second = {"user": ["v"] * 2, "item": ["ib", "ia"], "time": T, "value": [1, 2], "order_id": 5.0}
    reading = read([log([T]), pd.DataFrame(second)])
    assert visits(reading) == ["9", "ab"]
    np.testing.assert_equal(reading.dataset.log.values, [np.nan, 2, 1])


@pytest.mark.parametrize("step", [60, DAY])
def test_shuffling_a_baskets_lines_gives_the_same_log(read, step):
    random = np.random.default_rng(0)
    orders = np.sort(random.integers(40, size=300))
    frame = pl.DataFrame(
        {
            "user": orders % 3,
            "item": random.integers(4, size=300),
            "time": T + orders // 6 * step,
            "order_id": orders,
            "quantity": random.choice([1, 2, np.nan], 300),
            "value": random.integers(3, size=300),
        }
    )
    shuffled = frame[np.lexsort((random.random(300), orders))]
    first, second = read(frame).dataset.log, read(shuffled).dataset.log
    assert len(first.visit_offsets) <= 41
    for field in fields(first):
        np.testing.assert_equal(
            *(np.asarray(getattr(each, field.name)) for each in (first, second))
        )


@pytest.mark.parametrize("seconds", [9, 300])
@pytest.mark.parametrize("columns", [(), ("quantity",)])
def test_ties_are_grouped_and_sorted_as_a_plain_sort_does(read, seconds, columns):
    cells = np.random.default_rng(0).integers([3, seconds, 5, 4], size=(200, 4))
    cells[:, 1] += T
    frame = pl.DataFrame(cells, ["user", "time", "item", "quantity"])
    got = read(frame.select("user", "time", "item", *columns)).dataset.log
    users, times, items, quantities = frame.sort(frame.columns).to_numpy().T
    assert got.items.tolist() == items.tolist()
    assert got.visits.tolist() == group_visits(users, times, None, "basket")[2].tolist()
    assert not columns or got.quantities.tolist() == quantities.tolist()
