"""Files that would read without an error, but as something that they aren't."""

import json

import polars as pl
import pytest

from tigon_models.errors import InputError

T, DAY = 1705311000, 86_400
ORDERS = [[1, 2], [2], [3, 1, 2], [2, 3], [1]]
LOG = pl.DataFrame({"user_id": "u", "item_id": ["BK-10", "BK-11", "BK-12"], "timestamp": T})


def orders(cells, **columns):
    times = [T + n for n in range(len(cells))]
    return pl.DataFrame({"user_id": "u", "item_id": cells, "timestamp": times, **columns})


@pytest.mark.parametrize(
    "spell",
    [*(mark.join for mark in ("|", ";", ", ", "\n", " ")), str, lambda ids: f"{{{','.join(ids)}}}"],
)
def test_a_cell_of_several_items(read, spell):
    frame = orders([spell([f"S-{n}" for n in order]) for order in ORDERS], value=6)
    reading = read(frame)
    assert reading.events == [
        ("u", f"S-{n}", T + t) for t, o in enumerate(ORDERS) for n in sorted(o)
    ]
    assert reading.dataset.log.values.sum() == 30


@pytest.mark.parametrize("line", ["2 x MUG-{}", "MUG-{} (2)", "MUG-{}:2", "sku=MUG-{} qty=2"])
def test_items_with_their_quantities_in_a_cell_are_refused(read, line):
    with pytest.raises(InputError, match="several items"):
        read(orders(["; ".join(map(line.format, order)) for order in ORDERS]))


@pytest.mark.parametrize(
    "ids",
    [
        ["shirt|red", "shirt|blue", "cap|red", "cap"],
        ["Matrix, The", "Heat", "Birds, The", "Love, Actually", "Alien: Covenant"],
        ["gid://shopify/Product/1", "gid://shopify/Product/2", "tea/green", "green"],
        ["Film 1", "Film 2", "2 Films"],
    ],
)
def test_an_id_with_a_separator_stays_whole(read, ids):
    assert [event[1] for event in read(orders(ids)).events] == ids


def test_the_separator_of_items_can_be_given(read):
    assert len(read(orders(["a|b", "b|a"]), item_separator="none").events) == 2
    assert len(read(orders(["a~b"]), item_separator="~").events) == 2


@pytest.mark.parametrize(
    ("name", "steady", "rival"),
    [
        ("created_at", "user_id", "seen_on"),
        ("timestamp", None, "Start Time"),
        ("date", "item_id", "access_ts"),
    ],
)
def test_a_time_that_is_not_the_events_names_its_rival(read, name, steady, rival):
    rows = pl.DataFrame(
        {"user_id": [n % 3 for n in range(12)], "item_id": [n % 4 for n in range(12)]}
    )
    frame = rows.with_columns(
        (T + DAY * (pl.col(steady) if steady else pl.lit(0))).alias(name),
        (T - 5 * DAY * pl.int_range(1, 13)).alias(rival),
    )
    with pytest.raises(InputError, match=f"'{name}' and '{rival}' could each be the time"):
        read(frame)
    assert len(read(frame, time_column=rival).events) == 12
    assert len(read(frame.rename({rival: "shipped_at"})).events) == 12


def test_a_rival_time_is_known_by_its_dates(read):
    frame = orders(list("abc")).with_columns(
        timestamp=T, Gehört=pl.Series(["1 Mar 2023", "2 Mar 2023", "9 May 2023"])
    )
    with pytest.raises(InputError, match="'timestamp' and 'Gehört'"):
        read(frame)


@pytest.mark.parametrize(
    "record",
    [
        lambda key: {"event": "$set", "entityType": "item", "user": key},
        lambda key: {"event": "product_updated", "id": key},
        lambda key: {"event": "upsert", "user": key},
    ],
)
def test_item_records_that_name_their_item_elsewhere(read, write, record):
    rows = [record(key) | {"properties": {"name": key.upper()}} for key in ("mug", "tea", "new")]
    rows += [{"event": "view", "user": "ann", "item_id": key} for key in ("mug", "tea")]
    rows.append(
        {"event": "$set", "entityType": "user", "user": "ann", "properties": {"name": "Ann"}}
    )
    reading = read(write("\n".join(json.dumps(row | {"time": T}) for row in rows)))
    assert reading.items == {key: {"properties.name": key.upper()} for key in ("mug", "tea", "new")}
    assert [event[:2] for event in reading.events] == [("ann", "mug"), ("ann", "tea")]


def test_customers_that_list_orders_that_list_items(read, write):
    order = {"id": 1, "created_at": T, "line_items": [{"sku": "a"}, {"sku": "b"}]}
    document = {"data": {"customers": [{"customer_id": "ann", "orders": [order]}]}}
    reading = read(write(json.dumps(document, indent=1)))
    assert reading.events == [("ann", "a", T), ("ann", "b", T)]


def test_a_list_inside_a_list_is_named_when_no_column_fits(read, write):
    record = {"user": "ann", "time": T, "visits": [{"pages": [{"ware": "a"}]}]}
    with pytest.raises(InputError, match=r"'visits\.pages\.ware'.*list inside a list"):
        read(write(json.dumps(record)))


@pytest.mark.parametrize(
    ("content", "language"),
    [
        ('\ufeff<?xml version="1.0"?><feed><id>1</id></feed>', "XML"),
        ('\n<products>\n<product sku="a"/>\n</products>', "XML"),
        ("<!-- export --><rss></rss>".encode("utf-16"), "XML"),
        ("<html><table><tr><td>sku</td></tr></table></html>", "HTML"),
    ],
)
def test_markup_is_refused_by_name(read, write, content, language):
    with pytest.raises(InputError, match=f"is {language}, .*CSV"):
        read(LOG, write(content, "items.xls"))


@pytest.mark.parametrize(
    "first", ["BK-10,Trail bike blue", "BK-09,Trail bike blue", "BK-10,Product"]
)
def test_a_catalogue_without_a_header_row(read, write, first):
    items = write(f"{first}\nBK-11,Road bike\nBK-12,Bell\n", "items.csv")
    with pytest.raises(InputError, match=r"no header row.*--catalogue-header"):
        read(LOG, items)
    assert read(LOG, items, catalogue_header=["item_id", "title"]).items["BK-12"] == {
        "title": "Bell"
    }
