"""A log on its way into a store, and joined with a store's events."""

import json

import polars as pl
import pytest

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.event_table import event_rows, union, with_pseudonyms
from tigon_offline.data.reading.events import read_events
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.rows import Rows
from tigon_offline.data.table_files import write_table

LINE = {"user_id": "ann", "item_id": "mug", "timestamp": 1705311000}
FULL = LINE | {
    "event_type": "Buy", "quantity": 2, "value": 123456.78, "order_id": "A", "event_id": "e1",
    "rating": 4.5, "context": {"device": "phone", "country": "DE"},
}  # fmt: skip


def table(source, findings=None, **options):
    source = pl.DataFrame(source) if isinstance(source, list) else source
    read = read_events(source, InputOptions(**options), findings or Findings(), verbatim=True)
    return event_rows(read).collect()


@pytest.mark.parametrize("name", ["export.csv", "export.parquet"])
def test_an_export_reads_back_whole(write, tmp_path, name):
    first = table(write(f"{json.dumps(FULL)}\n{json.dumps(LINE)}\n"))
    kept = first.select("value", "event_id", "rating", "context").row(0)
    assert kept == (123456.78, "e1", 4.5, '{"country":"DE","device":"phone"}')
    write_table(first, tmp_path / name, id_columns=[])
    assert table(tmp_path / name).equals(first)


def test_context_columns():
    rows, findings = [LINE | {"Country": "DE", "zip": 101, "page": "x" * 65}], Findings()
    assert table(rows)["context"].to_list() == [None]
    contexts = table(rows, findings, context_columns=["country", "zip", "page"])["context"]
    assert contexts.to_list() == ['{"Country":"DE","zip":"101"}']
    assert "left out context" in findings.warnings[0]


@pytest.mark.parametrize(("orders", "kept"), [("11111111", ""), ("00aa00bb", "aabb")])
def test_what_is_no_order_id_reaches_no_store(orders, kept):
    rows = [
        LINE | {"user_id": f"u{n // 4}", "timestamp": LINE["timestamp"] + n, "order": order}
        for n, order in enumerate(orders)
    ]
    assert "".join(table(rows)["order_id"].drop_nulls()) == kept


def test_a_concerts_id_is_no_event_id():
    rows = [LINE | {"timestamp": LINE["timestamp"] + n, "event_id": "gig"} for n in range(2)]
    assert table(rows)["event_id"].count() == 0


@pytest.mark.parametrize(
    ("file", "store", "events"),
    [
        ([{}], [{}], 1),
        ([{}, {}], [{}], 2),
        ([{}], [{}, {}], 2),
        ([{"order_id": "A"}], [{"order_id": "B"}], 2),
        ([{"quantity": 1}], [{"quantity": 2}], 2),
        ([{}], [{"quantity": -1}, {"item_id": "tea"}], 3),
        ([{"event_type": "Add to cart"}], [{"event_type": "add_to_cart"}], 1),
        ([{"event_type": "buy"}], [{"event_type": "refund"}], 2),
        ([{"value": 39.9}], [{"value": 39.9, "recommendation_id": "r", "event_id": "e"}], 1),
        ([{"event_id": "e", "value": 1}], [{"event_id": "e", "value": 2}], 1),
        ([{"event_id": "e"}], [{"event_id": "f"}], 2),
        ([{"event_id": "e"}], [{}], 1),
    ],
)
def test_only_the_same_event_is_joined(file, store, events):
    sides = (Rows.held(table([LINE | row for row in rows])) for rows in (file, store))
    assert len(union(*sides)) == events


def test_a_stored_placeholder_gets_no_pseudonym():
    stored = table([LINE, LINE]).with_columns(user_id=pl.Series(["undefined", "ann"]))
    (named,) = with_pseudonyms(Rows.held(stored))
    assert named.collect()["user_id"].is_null().to_list() == [True, False]


def test_lists_get_pseudonyms_where_the_store_adds_nothing_to_the_log():
    events = Rows.held(table([LINE]))
    lists = Rows.held(pl.DataFrame({"user_id": ["bob", "ann"]}))
    named_events, named_lists = with_pseudonyms(union(events, events), lists)
    (ann,) = named_events.collect()["user_id"]
    assert named_lists.collect()["user_id"].to_list() == ["pseudonym-0000000001", ann]
