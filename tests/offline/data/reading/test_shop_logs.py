"""Logs in the shapes that shop systems and trackers export."""

import json

import polars as pl
import pytest

from tigon_models.errors import InputError

T = 1_772_442_900
EVENTS = [("ann", "MUG", T), ("ann", "TEA", T), ("bob", "POT", T + 60), ("bob", "MUG", T + 900)]
VISITS = [("ann", ["MUG", "TEA"], T), ("bob", ["POT"], T + 60), ("bob", ["MUG"], T + 900)]
SORTED = sorted(EVENTS, key=lambda event: (event[0], event[2], event[1]))


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def analytics(user, items, time):
    return {
        "user_id": None,
        "user_pseudo_id": user,
        "user_first_touch_timestamp": "1700000000000000",
        "event_timestamp": str(time * 10**6),
        "event_name": "purchase" if items else "page_view",
        "event_params": [{"key": "session", "value": {"int_value": "1"}}],
        "items": [{"item_id": each, "item_name": each.title(), "quantity": 1} for each in items],
    }


ANALYTICS = [analytics(*visit) for visit in [*VISITS, ("ann", [], T), ("cy", [], T)]]
TRACKED = [
    {"userId": user, "type": "track", "timestamp": time}
    | (
        {"event": "Viewed", "properties": {"product_id": items[0]}}
        if len(items) == 1
        else {"event": "Ordered", "properties": {"products": [{"product_id": i} for i in items]}}
    )
    for user, items, time in VISITS
] + [{"userId": "cy", "type": kind, "timestamp": T} for kind in ("page", "identify")]
ORDERS = [
    {"id": n, "customer": {"id": user}, "created_at": time}
    | {"line_items": [{"id": 9, "sku": item} for item in items]}
    for n, (user, items, time) in enumerate(VISITS, start=1)
]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (lines(ANALYTICS), {}),
        (lines(ANALYTICS), {"user_column": "user_pseudo_id", "item_column": "items.item_id"}),
        (lines(TRACKED), {}),
        (json.dumps({"orders": ORDERS}, indent=2), {}),
        (json.dumps(ORDERS), {"user_column": "customer.id", "item_column": "line_items.sku"}),
        (lines({"user": u, "item_ids": items, "time": t} for u, items, t in VISITS), {}),
        (
            pl.DataFrame(
                {"user": u, "time": t, "items": json.dumps([{"item_id": i} for i in items])}
                for u, items, t in VISITS
            ).write_csv(),
            {},
        ),
    ],
    ids=["lists", "named", "one or several", "document", "array", "plain list", "JSON in CSV"],
)
def test_nested_events(read, write, content, options):
    reading = read(write(content), **options)
    assert reading.events == SORTED
    assert set(reading.skipped) <= {"not about an item"}


def test_nested_parquet_and_its_item_fields(read, tmp_path):
    pl.DataFrame(ANALYTICS).write_parquet(path := tmp_path / "events.parquet")
    reading = read(path)
    assert reading.events == SORTED
    assert reading.items["TEA"] == {"items.item_name": "Tea"}
    assert "--item-column" in reading.decisions
    assert read(path, item_fields=["none"]).items["TEA"] == {}


def visitors(*accounts):
    rows = (f"{account},{u},{i},{t}\n" for account, (u, i, t) in zip(accounts, EVENTS, strict=True))
    return "user_id,anonymous_id,item_id,timestamp\n" + "".join(rows)


def test_the_anonymous_id_is_the_user_where_the_account_is_mostly_blank(read, write):
    reading = read(write(visitors("c1", "", "", "")))
    assert reading.events == SORTED
    assert "--user-column" in reading.decisions


def test_a_visitor_who_logs_in_is_one_user(read, write):
    path = write(visitors("c1", "c1", "", "c2"))
    assert [user for user, *_ in read(path).events] == ["c1", "c1", "c2", "c2"]
    with pytest.raises(InputError, match="no user"):
        read(path, anonymous_column="none")


def test_guests_count_through_their_orders_and_never_as_one_user(read, write):
    rows = [(1, 7, "MUG"), (2, 0, "MUG"), (2, 0, "TEA"), (3, 0, "POT")]
    text = "".join(f"{order},{user},{item},{T + order}\n" for order, user, item in rows)
    path = write("order_id,customer_id,product_id,order_date\n" + text)
    assert "--missing-id 0" in read(path).warnings
    users = [user for user, *_ in read(path, missing_ids=["0"]).events]
    assert users == ["7", "guest order 2", "guest order 2", "guest order 3"]


@pytest.mark.parametrize("second", ["#1,,,TEA", ",,,TEA", f"#1,,{T},TEA"])
def test_a_line_takes_its_orders_user_and_time(read, write, second):
    rest = f"#2,bob,{T + 60},POT\n#3,bob,{T + 900},MUG\n"
    name = "Name" if second[0] == "#" else "Order ID"
    path = write(f"{name},Email,Created at,Lineitem sku\n#1,ann,{T},MUG\n{second}\n{rest}")
    assert read(path).events == SORTED
    with pytest.raises(InputError, match="--fill-down"):
        read(path, fill_down="never")


def test_a_mixed_stream(read, write):
    fields = [{"name": "title", "value": "Mug"}, {"name": "price", "value": 12}]
    records = [
        {"event": "item", "item": "MUG", "timestamp": T, "fields": fields},
        {"event": "ranking", "user": "ann", "timestamp": T, "items": [{"id": "POT"}]},
        *(
            {"event": "interaction", "type": "click", "user": u, "item": i, "timestamp": t}
            for u, i, t in EVENTS
        ),
    ]
    reading = read(write(lines(records)))
    assert reading.events == SORTED
    assert reading.dataset.log.type_names == ("click",)
    assert reading.items["MUG"] == {"fields.title": "Mug", "fields.price": 12}


INVOICES = """\
InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID,Country
1,A,RED MUG,6,2011-01-01 08:26,2.5,17.0,France
1,B,TEA TIN,1,2011-01-01 08:26,4.0,17.0,France
2,A,RED MUG,2,2011-01-02 09:00,2.5,,France
2,B,TEA TIN,2,2011-01-02 09:00,4.0,,France
3,B,TEA TIN,2,2011-01-02 09:30,4.0,18.0,Spain
C4,A,RED MUG,-1,2011-01-03 10:00,2.5,17.0,France
5,A,damages,-9,2011-01-04 11:00,0.0,,France
"""


@pytest.mark.parametrize("as_catalogue", [False, True])
def test_invoice_lines(read, write, as_catalogue):
    reading = read(path := write(INVOICES), path if as_catalogue else None)
    assert reading.items == {
        "A": {"Description": "RED MUG", "UnitPrice": 2.5},
        "B": {"Description": "TEA TIN", "UnitPrice": 4.0},
    }
    facts = reading.report.describe()
    assert [facts[key] for key in ("events", "users", "baskets", "returns")] == [7, 4, 2, 2]


@pytest.mark.parametrize("separator", ["::", "\t", " ", "^"])
def test_separators_without_a_header(read, write, separator):
    path = write("".join(separator.join([u, i, "4", str(t)]) + "\n" for u, i, t in EVENTS))
    assert read(path, header=["user", "item", "rating", "time"]).events == SORTED
    with pytest.raises(InputError, match=r"--header|--separator"):
        read(path)


def test_names_of_search_services(read, write):
    path = write("userToken,objectID,timestamp\n" + "".join(f"{u},{i},{t}\n" for u, i, t in EVENTS))
    assert read(path).events == SORTED
