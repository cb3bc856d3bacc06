"""Kinds, ratings, and the rows that are no customer's interest."""

import shlex
import time

import polars as pl
import pytest

from tigon_models.errors import InputError
from tigon_models.kinds import EventKinds
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.reading.meaning.crawlers import are_crawlers

T = 1705311000
V, P, D, R = "view", "purchase", "dislike", "return"


def log(**columns):
    """One user's events, each on an item of its own."""
    rows = range(len(next(iter(columns.values()))))
    usual = {"user_id": "u", "item_id": [f"i{n}" for n in rows], "timestamp": [T + n for n in rows]}
    return pl.DataFrame(usual | columns)


def test_types_match_however_they_are_spelled(read):
    reading = read(
        log(event=["Add to cart", "add_to_cart", "\uff21\uff44\uff44ToCart", "THUMBS-DOWN"])
    )
    assert reading.kinds == ["intent"] * 3 + [D]
    assert len(reading.dataset.log.type_names) == 2
    assert len(read(log(event=["Add to cart", "view"]), event_types=["addToCart"]).events) == 1


def test_an_unknown_type_is_a_view_unless_it_is_given_a_kind(read):
    frame = log(event=["pv", "buy", "meh"])
    reading = read(frame)
    assert reading.dataset.log.event_kinds.names == {"meh": V, "pv": V}
    assert "'meh', 'pv'" in reading.decisions
    reading = read(frame, event_kinds=["MEH=dislike", "buy=intent"])
    assert reading.report.describe()["event_kinds"] == {"pv": V, "buy": "intent", "meh": D}
    with pytest.raises(ValueError, match="'hate' is no kind"):
        read(frame, event_kinds=["meh=hate"])


@pytest.mark.parametrize(
    "column", [{"order_id": [None, None, "A", None]}, {"value": [None, None, 5, None]}]
)
@pytest.mark.parametrize("types", [{}, {"event": ["like", "like", None, ""]}])
def test_an_untyped_event_is_a_purchase_or_a_view(read, column, types):
    reading = read(log(**column, **types))
    got = reading.dataset.log
    assert reading.kinds[2:] == [got.type_names[n] for n in got.types[2:]] == [P, V]


def test_a_file_of_returns_beside_one_of_sales(read):
    assert read([log(qty=[1, 1], order_id="A"), log(qty=[-1], timestamp=T + 9)]).kinds == [P, P, R]


@pytest.mark.parametrize(
    "columns", [{"amount": [5, 5, -5]}, {"Transaction Type": ["Sale", "Sale", "Refund"]}]
)
def test_other_ways_to_write_a_return(read, columns):
    assert read(log(**columns)).kinds == [P, P, R]


def test_returns_are_never_lost_with_an_unreadable_quantity(read):
    with pytest.raises(InputError, match="--decimal"):
        read(log(qty=["1,234", "2", "-1"]))


def test_a_sort_order_makes_no_purchases(read):
    assert read(log(order=[1, 1, 1, 1], user_id=list("uuvv"))).kinds == [V] * 4


def test_a_products_type_is_no_event_type(read):
    reading = read(log(item_id=list("abab"), type=["Movie", "Show"] * 2))
    assert (reading.kinds, reading.dataset.log.types) == ([V] * 4, None)


def test_many_rare_types_dont_hide_the_usual_ones(read):
    assert read(log(event=["dislike"] * 99 + [f"x{n}" for n in range(70)])).kinds.count(D) == 99


def test_a_row_that_was_not_clicked_is_an_impression(read):
    assert read(log(is_click=[0, 1, 0])).kinds == ["impression", V, "impression"]


@pytest.mark.parametrize(
    ("name", "cells", "dislikes", "scale"),
    [
        ("rating", [1, 2, 3, 4, 5], "11000", [1, 5]),
        ("rating", [4, 5, 4], "000", [1, 5]),
        ("rating", [0.5, 2.5, 3.0, 5.0], "1100", [0.5, 5]),
        ("Book-Rating", [0, 5, 6, 10], "0100", [1, 10]),
        ("rating", [-1, 3, 9], "010", [1, 10]),
        ("rating", [7, 8, 10], "000", [1, 10]),
        ("overall", [0, 1, 5], "010", [1, 5]),
        ("score", [20, 60, 95], "100", [1, 100]),
        ("rating", [-2, 0, 2], "100", [-2, 2]),
        ("rating", [0, 1], "10", [0, 1]),
        ("rating", [1, 1], "00", [0, 1]),
        ("rating", [None, 1, None], "010", [1, 5]),
        ("vote", [-1, 0, 1], "100", [-1, 1]),
        ("voted_up", [False, True, None], "100", [0, 1]),
        ("thumbs", ["Thumbs Down", "up", "👎", "N/A"], "1010", [0, 1]),
        ("feedback", ["dislike", "view", "click"], "100", None),
        (
            "stars",
            ["2 stars", "4,5", "★☆☆☆☆", "4.0 out of 5 stars", "2/5", "", "2E+00"],
            "1010101",
            [0.5, 5],
        ),
        ("rating", [1, 5] * 40 + [99], "10" * 40 + "0", [1, 5]),
        ("rating", [1, 2, 3] * 40, "100" * 40, [1, 3]),
    ],
)
def test_ratings_are_read_on_their_own_scale(read, name, cells, dislikes, scale):
    reading = read(log(**{name: cells}))
    assert "".join(str(int(kind == D)) for kind in reading.kinds) == dislikes
    assert reading.report.describe()["rating_scale"] == scale


def test_a_rating_may_be_the_value_of_its_event(read):
    assert read(log(event=["rate", "rate", "buy"], value=[1, 5, 2])).kinds == [D, V, P]


def test_the_scale_can_be_stated_or_ignored(read):
    frame = log(rating=[0, 4, 5])
    reading = read(frame, rating_scale=(0, 10))
    assert (reading.kinds, reading.dataset.log.event_kinds.dislike_below) == ([D, D, V], 5)
    reading = read(log(rating=[1, 5]), ratings=False)
    assert (reading.kinds, reading.dataset.log.event_kinds.dislike_below) == ([V, V], None)


@pytest.mark.parametrize(
    ("ratings", "middle", "dislikes"),
    [([0, 1] * 20, 0.5, 20), ([4, 9], 5.5, 1), ([1] * 30 + [2, 3], 3, 0), ([1, 1], 3, 2)],
)
def test_a_model_that_has_met_no_ratings_imposes_no_scale(ratings, middle, dislikes):
    got = read_dataset(log(rating=ratings), model_kinds=EventKinds())[0].log
    assert (got.event_kinds.dislike_below, (got.each_kind == 4).sum()) == (middle, dislikes)


def test_a_models_scale_holds_for_the_logs_that_it_is_given():
    kinds = EventKinds(dislike_below=5.5, names={"meh": D})
    got = read_dataset(log(rating=[4, 0, None], event=["rate", "rate", "meh"]), model_kinds=kinds)[
        0
    ].log
    assert [kind.item() for kind in got.kinds] == [4, 0, 4]


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"rating": [2.3, 4.1, 4.6]}, "average"),
        ({"rating": [1, 2, 4, 5] * 10, "item_id": list("abcd") * 10}, "average"),
        ({"rating": [1] * 30 + [2, 3, 5]}, "most events dislikes"),
        ({"rating": [1, 40, 900]}, "no usual scale"),
        ({"rating": ["PG", "R"]}, "other things than ratings"),
    ],
)
def test_a_column_that_holds_no_users_ratings(read, columns, cause):
    reading = read(log(**columns))
    assert D not in reading.kinds
    assert cause in reading.warnings


@pytest.mark.parametrize(
    ("name", "sold", "failed"),
    [
        ("status", "completed", "Canceled"),
        ("post_status", "wc-processing", "wc-failed"),
        ("Financial Status", "partially_refunded", "voided"),
        ("orderState", "CancellationRequested", "PAYMENT_DECLINED"),
        ("Bestellstatus", "Abgeschlossen", "Storniert"),
        ("payment.status", "refund failed", "Payment error"),
        ("Cancelled at", None, "2024-01-20 10:00:00 +0100"),
        ("is_cancelled", False, True),
    ],
)
def test_a_cancelled_or_failed_order_is_left_out(read, name, sold, failed):
    frame = log(**{name: [sold, failed, failed]})
    reading = read(frame)
    assert [event[1] for event in reading.events] == ["i0"]
    assert reading.skipped == {"a cancelled or failed order": [2, 3]}
    assert len(read(frame, status_column="none").events) == 3


def test_an_orders_status_may_be_on_its_first_line_alone(read):
    reading = read(log(order_id=list("aabb"), status=["cancelled", None, "paid", None]))
    assert [event[1] for event in reading.events] == ["i2", "i3"]


def test_a_row_for_each_change_of_an_orders_status(read):
    statuses = ["paid", "cancelled", "failed", "paid"]
    reading = read(log(order_id=list("aabb"), item_id=list("xxyy"), status=statuses))
    assert reading.events == [("u", "y", T + 3)]


def test_a_shops_own_status_codes(read):
    frame = log(order_status_id=[5, 7])
    assert len(read(frame, status_column="order_status_id", failed_statuses=["7"]).events) == 1


def test_a_status_never_undoes_a_return_or_a_view(read):
    statuses = ["paid", "cancelled", "cancelled", "failed", "refunded"]
    frame = log(
        event=["buy", "refund", "buy", "view", "buy"], qty=[1, 1, -1, 1, 1], status=statuses
    )
    assert read(frame).kinds == [P, R, R, V, R]
    assert len(read(log(status=["Returning Series", "Canceled"])).events) == 2


def test_crawlers_are_told_from_apps_and_servers():
    crawlers = [
        "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)",
        "mozilla/5.0 (compatible; ahrefsbot/7.0)",
        "Mozilla/5.0+(compatible;+bingbot/2.0)",
        "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2)",
        "facebookexternalhit/1.1",
        "Scrapy/2.11",
    ]
    people = [
        "Mozilla/5.0 (Linux; Android 10; CUBOT X30) Chrome/120.0 Mobile Safari/537.36",
        "mozilla/5.0 (windows nt 10.0; win64; x64) applewebkit/537.36 chrome/120.0 safari/537.36",
        "okhttp/4.12.0",
        "python-requests/2.32",
        "Go-http-client/2.0",
        "axios/1.7",
        "SonicShop/3.1 CFNetwork/1494 Darwin/23.4.0",
        "Mozilla/5.0 (iPhone) Mobile/15E148 MetaIAB Facebook",
        "",
    ]
    agents = pl.Series(crawlers + people)
    assert agents.filter(are_crawlers(agents)).to_list() == crawlers


@pytest.mark.parametrize(
    "column",
    [{"HTTP_USER_AGENT": ["Safari", "YandexBot/3.0", "YandexBot/3.0"]}, {"is_bot": [0, 1, 1]}],
)
def test_a_crawlers_rows_are_left_out_but_no_purchase_is(read, column):
    frame = log(event=["view", "view", "purchase"], **column)
    assert read(frame).skipped == {"a crawler": [2]}
    assert not read(frame, user_agent_column="none").skipped


def test_the_step_that_the_warning_names_keeps_fees_out(read, write, run_tigon):
    names = {"POST": "POSTAGE", "M": "Manual", "BANK CHARGES": "Bank Charges", "C2": "CARRIAGE"}
    names |= {"1": "Postage stamp album", "2": "Baby carriage", "3": "Owner's manual"}
    items = write(
        pl.DataFrame({"sku": list(names), "title": list(names.values())}).write_csv(), "items.csv"
    )
    events = write(log(item_id=list(names)).write_csv())
    warning = next(
        line for line in read(events, items).report.summary().splitlines() if "fees" in line
    )
    step = shlex.split(warning[warning.index("--exclude-item") :])
    shown = run_tigon("inspect", events, "--items", items, *step).out
    assert shown.startswith("3 events, 1 user, 3 items")
    assert "fees" not in shown


@pytest.mark.parametrize("guest", ["undefined", "NULL", " Guest", "-1", "[object Object]"])
def test_a_placeholder_is_a_guest_and_no_user(read, guest):
    frame = log(user_id=[guest, guest, guest, "ann"], order_id=["A", "A", None, None])
    assert sorted(read(frame).dataset.log.lengths) == [1, 1, 2]
    assert sorted(read(frame, real_ids=[guest.strip()]).dataset.log.lengths) == [1, 3]
    known = read(frame.with_columns(cookie_id=pl.Series(list("cccd"))))
    assert "c" in known.dataset.log.user_ids


def test_user_zero_is_a_guest_only_if_it_dwarfs_the_others(read):
    others = list(map(str, range(1, 30)))
    assert read(log(user_id=["0"] * 3 + others)).dataset.log.lengths.max() == 3
    assert read(log(user_id=["0"] * 30 + others)).dataset.log.lengths.max() == 1


def test_undefined_is_no_item(read):
    assert read(log(item_id=[*"abcde", "undefined"])).skipped == {"no item": [6]}


def test_a_row_dated_in_the_future_is_left_out(read):
    soon = int(time.time()) + 7200
    frame = log(timestamp=[T, soon])
    assert read(frame).skipped == {"dated in the future": [2]}
    assert len(read_dataset(frame, keep_future=True)[0].log) == 2
    with pytest.raises(InputError, match="most of the log is dated in the future"):
        read(log(timestamp=[T, soon, soon]))


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"parent_id": [7, 7, 0, 0]}, "parent_id"),
        ({"Parent SKU": [None, "i0", None, None]}, "Parent SKU"),
        ({"parent_id": [0, 0, 0, 0]}, None),
        ({"group_id": [1, 2, 1, 2]}, None),
    ],
)
def test_variant_groups(read, columns, expected):
    titles = ["Harbour shirt S", "Harbour shirt M", "Kettle", "Lamp"]
    items = pl.DataFrame({"item_id": ["i0", "i1", "i2", "i3"], "title": titles, **columns})
    events = log(event=["view"])
    assert read(events, items).catalogue.group_column == expected
    assert read(events, items, group_column="none").catalogue.group_column is None
    assert read(events, items, group_column="TITLE").catalogue.group_column == "title"
