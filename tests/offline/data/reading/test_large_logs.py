"""Neither the blocks that a log is read in, nor the files that it is cut into, change it."""

import gzip
import json

import polars as pl
import pytest

from tests.support.small_blocks import use_small_blocks
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.event_table import event_rows
from tigon_offline.data.reading.events import read_events
from tigon_offline.data.reading.findings import Findings

# Each has rows whose meaning lies in rows far from them.
LOGS = {
    "orders": """email,sku,created_at,order_id,status,price,item_name
ann,mug,01/02/2024 10:00,A,paid,"1,250",Mug
bob,tea,02/02/2024 10:00,B,cancelled,2.50,Tea
,mug,,,,2.50,Mug
,pot,,,,2.50,Pot
,mug,03/02/2024 10:00,G,paid,2.50,Mug
cy,pot,04/02/2024 10:00,C,paid,2.50,Pot
,tea,,A,,2.50,Tea
cy,pot,13/02/2024 10:00,C,cancelled,2.50,Pot
dan,mug,never,D,paid,2.50,Mug
dan,tea,05/02/2024 10:00,E,paid,2.50,Tea
""",
    "visitors": """user_id,anonymous_id,item_id,timestamp,rating,event_id
,v1,mug,1700000001,1,e1
bob,v2,tea,1700000002,1,e2
,bob,tea,1700000003,1,e3
cy,v3,pot,0,2,e4
cy,v3,pot,0,2,e5
bob,v2,mug,1700000006,9,e6
ann,v1,pot,1700000007,10,e7
"""
    + "".join(f"dan,v4,mug,170000001{n},8,f{n}\n" for n in range(4)),
}


def read(source):
    findings = Findings()
    found = read_events(source, InputOptions(), findings, verbatim=True, item_fields=True)
    fields = found.item_fields and found.item_fields.frame.collect().rows()
    return (event_rows(found).collect().rows(), fields, found.rating_scale), findings


def read_records(write, *files):
    line = {"user_id": "ann", "item_id": "mug", "timestamp": 1700000000}
    texts = ("".join(json.dumps(line | record) + "\n" for record in file) for file in files)
    return read([write(text, f"{n}.jsonl") for n, text in enumerate(texts)])[0][0]


def test_the_logs_need_their_distant_rows(write):
    (events, fields, _), _ = read(write(LOGS["orders"]))
    assert [(*event[:2], event[2].day, event[5]) for event in events] == [
        ("ann", "mug", 1, 1250), (None, "mug", 3, 2.5), ("ann", "tea", 1, 2.5),
        ("dan", "tea", 5, 2.5),
    ]  # fmt: skip
    assert [(item[0], item[-1]) for item in fields] == [("mug", "Mug"), ("tea", "Tea")]
    (events, _, scale), _ = read(write(LOGS["visitors"]))
    assert [event[0] for event in events[:3]] == ["ann", "bob", "anonymous_id bob"]
    assert scale.high == 10


@pytest.mark.parametrize("name", LOGS)
def test_blocks_and_files_change_nothing(write, monkeypatch, name):
    whole, findings = read(path := write(LOGS[name]))
    header, *lines = LOGS[name].splitlines(keepends=True)
    for number, (start, stop) in enumerate([(0, 1), (1, 3), (3, 3), (3, 5), (5, 99)], start=8):
        text = "".join([header, *lines[start:stop]]).encode()
        write(gzip.compress(text) if number % 2 else text, f"log/part-{number}.csv")
    assert read(path.parent / "log")[0] == whole
    use_small_blocks(monkeypatch, 3)
    assert read(path) == (whole, findings)


@pytest.mark.parametrize(
    ("encoding", "line_end", "last"),
    [("utf-8", "\n", ""), ("utf-16", "\r\n", ""), ("cp1252", "\r", 'ann,"pot,17,x,y,z')],
)
def test_a_piece_of_text_ends_where_a_row_does(write, monkeypatch, encoding, line_end, last):
    rows = [f'zoé,i{n},{1700000000 + n},"a{line_end}""b"",{line_end}c"' for n in range(12)]
    rows[7:7] = ["", "bob,mug"]
    text = line_end.join(['An "export', "user_id,item_id,timestamp,note", *rows, last])
    expected = read(path := write(text.encode(encoding)))
    assert len(expected[0][0]) == 12
    assert [25] in [each.lines for each in expected[1].skipped]
    use_small_blocks(monkeypatch, 100, piece_bytes=30)
    assert read(path) == expected


def test_json_files_may_each_lack_keys(write, monkeypatch):
    line = {"user_id": "ann", "anonymous_id": "v", "item_id": "mug", "timestamp": 1700000000}
    records = [
        line | {"user_id": None, "extra": [1]},
        line | {"quantity": 2, "status": "paid"},
        line | {"quantity": 0.5, "extra": "text"},
        line | {"status": "cancelled"},
    ]
    lines = [json.dumps(record) + "\n" for record in records]
    whole, _ = read(path := write("".join(lines), "whole.jsonl"))
    assert [(event[0], event[4]) for event in whole[0]] == [("ann", None), ("ann", 2), ("ann", 0.5)]
    assert read([write(text, f"{n}.jsonl") for n, text in enumerate(lines)])[0] == whole
    use_small_blocks(monkeypatch, 2, piece_bytes=30)
    assert read(path)[0] == whole


def test_a_date_outside_the_sample_still_proves_a_mix(monkeypatch):
    use_small_blocks(monkeypatch, 4)
    monkeypatch.setattr("tigon_offline.data.rows.SAMPLE_ROWS", 2)
    dates = ["13/02/2024", *["01/02/2024"] * 6, "02/13/2024"]
    with pytest.raises(InputError, match=r"mix day-first.*row 8"):
        read(pl.DataFrame({"user_id": "ann", "item_id": "mug", "date": dates}))


def test_each_file_keeps_its_values(write):
    events = read_records(write, [{"price": 2.5, "quantity": 2}], [{"value": 7}])
    assert [event[5] for event in events] == [5, 7]
    frame = pl.DataFrame({"user_id": "ann", "item_id": "mug", "timestamp": 10**9, "value": 9.99})
    (events, *_), _ = read([frame.cast({"value": pl.Float32}), frame])
    assert [event[5] for event in events] == [9.99, 9.99]


def test_a_click_flag_is_read_beside_a_file_with_types(write):
    events = read_records(write, [{"event_type": "buy"}], [{"clicked": 1}], [{"clicked": 0}])
    assert [event[3] for event in events] == ["buy", "click", "impression"]


def test_files_keep_their_order_whatever_their_columns():
    line = {"user_id": "ann", "date": "2024-01-01"}
    others = {"a": {}, "b": {}, "c": {"shop": 1}, "d": {}, "e": {"shop": 1}}
    frames = [pl.DataFrame(line | {"item_id": item} | more) for item, more in others.items()]
    assert [event[1] for event in read(frames)[0][0]] == list(others)


def test_utf_16_that_is_named_needs_no_byte_order_mark(write):
    path = write("user_id,item_id,timestamp\nzoé,mug,1700000000\n".encode("utf-16-le"))
    found = read_events(path, InputOptions(encoding="utf-16"), Findings())
    assert found.rows.collect("user_id").item() == "zoé"
