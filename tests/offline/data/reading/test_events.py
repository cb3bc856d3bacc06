"""Columns, IDs and faulty rows of a log."""

import numpy as np
import polars as pl
import pytest

from tigon_models.errors import InputError
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.sufficiency import MIN_PAIRS, require_trainable

T = 1705311000
HEADER = "user_id,item_id,timestamp\n"


def log(users, items):
    return pl.DataFrame({"user_id": users, "item_id": items}).with_columns(timestamp=T)


def catalogue(*ids):
    return pl.DataFrame({"item_id": ids, "title": [f"Item {n}" for n in range(len(ids))]})


@pytest.mark.parametrize(
    "header",
    [
        "userId,movieId,timestamp,rating",
        "Customer ID,StockCode,InvoiceDate,Country",
        "USER_ID,ITEM_ID,TIMESTAMP,EVENT_VALUE",
        "user_id,parent_asin,timestamp,asin",
        "user,sku,event_time,created_at",
        "visitorid,e.product_id,Timestamp (UTC),session_id",
    ],
)
def test_usual_names(read, write, header):
    assert read(write(f"{header}\nu,i,{T},other\n")).events == [("u", "i", T)]


def test_options_name_columns(read, write):
    path = write(f"Report\nwer,was,wann\nu,i,{T}\n")
    with pytest.raises(InputError, match=r"no user column among 'wer', .*--user-column"):
        read(path)
    reading = read(path, user_column="Wer", item_column="was", time_column="wann")
    assert reading.events == [("u", "i", T)]
    with pytest.raises(InputError, match="no column 'who'"):
        read(path, user_column="who")


@pytest.mark.parametrize("rivals", ["sku,product_id", "item_id,item_id"])
def test_rival_columns_are_refused(read, write, rivals):
    with pytest.raises(InputError, match="choose with --item-column"):
        read(write(f"user_id,{rivals},timestamp\nu,a,b,{T}\n"))


def test_event_types(read, write):
    rows = "".join(f"u,{n},{T},{kind}\n" for n, kind in enumerate(["view", "Buy", "view", "cart"]))
    path = write("user,item,time,event_type\n" + rows)
    assert not read(path).warnings
    assert read(path).dataset.log.type_names == ("view", "buy", "cart")
    reading = read(path, event_types=["buy", "cart"])
    assert [event[1] for event in reading.events] == ["1", "3"]
    assert reading.skipped == {"another event type": [2, 4]}
    with pytest.raises(InputError, match="the log has 'view', 'Buy', 'cart'"):
        read(path, event_types=["purchase"])


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "+7", "0", "00"],
        ["1", "2", "01", "3"],
        ["NA", "nulls", "True", "1e3", "a", "A"],
        ["1.0", "1.10", "1.1", "1"],
        ["12345678901234567890123", "12345678901234567890124"],
    ],
)
def test_ids_stay_as_written(read, write, ids):
    events = read(write(HEADER + "".join(f"{id},{id},{T}\n" for id in ids))).events
    assert sorted(events) == sorted((id, id, T) for id in ids)


def test_null_is_a_guest_unless_its_rows_are_to_go(read):
    frame = log(["NULL", *"abcd"], list("vwxyz"))
    assert read(frame).events[-1][0] == "guest event 0"
    assert read(frame, missing_ids=["NULL"]).skipped == {"no user": [1]}


@pytest.mark.parametrize(
    ("logged", "listed"),
    [
        (["17850.0", "3.0"], ["17850", "3"]),
        (["17850", "3"], ["17850.0", "3.0"]),
        (["17850.0", "A"], ["17850", "A"]),
        (["17850.0", "17850"], ["17850", "A"]),
    ],
)
def test_decimals_are_reconciled_and_reported(read, logged, listed):
    reading = read(log(["u", "u"], logged), catalogue(*listed))
    assert reading.events[0][1] == "17850"
    assert len(reading.items) == 2
    assert "17850.0" in reading.warnings


def test_float_columns(read):
    reading = read(log([17850.0, 17850.0, 1e17, 2.0, float("nan")], [1.0] * 5))
    assert reading.events[0] == ("17850", "1", T)
    assert reading.skipped == {"no user": [5]}
    assert "lost digits" in reading.warnings


def test_parts_agree_on_users_that_one_wrote_as_floats(read):
    assert read([log(["5.0"], ["a"]), log(["5"], ["b"])]).events == [("5", "a", T), ("5", "b", T)]


def test_lost_zeros_are_reported_not_guessed(read):
    reading = read(log(["u", "u"], ["7", "8"]), catalogue("007", "8"))
    assert reading.items["7"] == {}
    assert "'7' and '007'" in reading.warnings


def test_a_catalogue_of_other_items_is_refused(read):
    with pytest.raises(InputError, match=r"none of the log's items.*'a'.*'x'"):
        read(log(["u"], ["a"]), catalogue("x"))


def test_faulty_rows_are_reported_by_line(read, write):
    lines = [
        "Export",
        "user_id,item_id,timestamp,note",
        f'u,i,{T},"two\nlines"',
        f",i,{T},",
        "",
        f"u,\\N,{T},",
        "u,i,,",
        "u,i,soon,",
        f"u,{'x' * 257},{T},",
        f"u,{'x' * 256},{T},",
    ]
    expected = {
        "no user": [5],
        "blank": [6],
        "no item": [7],
        "no time": [8],
        "unreadable time, such as 'soon'": [9],
        "item ID of over 256 characters": [10],
    }
    reading = read(write("\n".join(lines)), max_skipped_share=0.8)
    assert (len(reading.events), reading.skipped) == (2, expected)
    overlong = read(write("\n".join([*lines, f"u,i,{T},a,b"])), max_skipped_share=0.8)
    assert overlong.skipped == expected | {"more cells than the header, or not valid JSON": [12]}


def test_json_lines_are_reported_by_line(read, write):
    good = f'{{"user": 1, "item": 2, "time": {T}}}\n'
    reading = read(write(good * 9 + '\n{"item": 2, "time": 1705311000}\n{"user": 1, "it'))
    assert reading.events == [("1", "2", T)] * 9
    assert sorted(reading.skipped.values()) == [[11], [12]]


def test_past_the_share_the_run_stops(read):
    assert len(read(log([None] * 2 + ["u"] * 8, ["i"] * 10)).events) == 8
    with pytest.raises(InputError, match=r"3 rows of 10 .*20%.*no user.*--max-skipped-share"):
        read(log([None] * 3 + ["u"] * 7, ["i"] * 10))


def test_one_user_with_a_million_events():
    rows = np.arange(1_000_002)
    frame = pl.DataFrame({"user": np.minimum(rows, 2), "item": rows % 9, "time": T - rows})
    dataset, report = read_dataset(frame)
    assert dataset.log.lengths.tolist() == [1, 1, 1_000_000]
    assert np.array_equal(dataset.log.items[2:], rows[:1:-1] % 9)
    assert report.describe()["users_with_one_event"] == 2
    assert "user '2' has 1,000,000 events" in report.summary()


def test_too_little_data_says_how_much_is_needed(read):
    require_trainable(read(log([1] * (MIN_PAIRS + 1), range(MIN_PAIRS + 1))).dataset)
    for frame, message in [
        (log([1] * MIN_PAIRS, range(MIN_PAIRS)), f"at least {MIN_PAIRS} .* has {MIN_PAIRS - 1}"),
        (log(range(99), range(99)), "every user has one event"),
        (log([1] * 99, [1] * 99), "at least 2 items"),
    ]:
        with pytest.raises(InputError, match=message):
            require_trainable(read(frame).dataset)
