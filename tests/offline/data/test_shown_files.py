"""Files of shown lists, as people save them."""

import polars as pl
import pytest

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.reading.shown import read_shown
from tigon_offline.data.shown import ShownLog, all_lists

NOW = 1_750_000_000
USERS, ITEMS = pl.Series(["ann", "bo"]), pl.Series(["007", "12", "3"])
CLEAN = [("ann", NOW, ["007", "12", "3"]), ("bo", NOW + 60, ["3"])]


def read(source, tmp_path, **options):
    if isinstance(source, str):
        (path := tmp_path / "shown.txt").write_text(
            source.replace("T0", str(NOW)).replace("T1", str(NOW + 60))
        )
        source = path
    return read_shown(source, USERS, ITEMS, InputOptions(**options), Findings())


@pytest.mark.parametrize(
    "source",
    [
        "user_id,timestamp,shown,clicked\nann,T0,007|12|3,12\nbo,T1,3,3\n",
        "\ufeffUser;Time;Impressions\r\nann;T0;007, 12, 3\r\nbo;T1;3\r\n",
        'user_id,timestamp,item_ids\nann,T0,"[""007"", ""12"", 3]"\nbo,T1,"[""3""]"\n',
        "user_id,timestamp,shown\nann,T0,\"['007', '12', '3']\"\nbo,T1,['3']\n",
        'user_id,timestamp,shown\nann,T0,"{007,12,3}"\nbo,T1,{3}\nbo,T1,\n,T1,3\n',
        "user_id\ttimestamp\tshown\nann\tT0\t[007 12 3]\nbo\tT1\t[3]\n",
        "user_id,timestamp,item_id,position\nann,T0,3,10\nann,T0,007,1\nann,T0,12,2\nbo,T1,3,11\n",
        '{"user_id":"ann","timestamp":T0,"shown":["007","12","3"]}\n'
        '{"user_id":"bo","timestamp":T1,"shown":["3"]}\n',
        pl.DataFrame(CLEAN, ["user_id", "timestamp", "shown"], orient="row"),
    ],
)
def test_each_way_to_save_lists_gives_the_same(source, tmp_path):
    assert read(source, tmp_path).select("user_id", "timestamp", "item_ids").rows() == CLEAN


def test_the_logs_options_apply_where_the_file_has_their_columns(tmp_path):
    options = {"user_column": "who", "time_column": "at", "context_columns": ("country", "device")}
    lists = read("who,timestamp,country,shown\nann,T0,DE,3|12\n", tmp_path, **options)
    assert lists.rows() == [("ann", NOW, ["3", "12"], 0, '{"country":"DE"}')]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("user_id,timestamp,clicked\nann,T0,3\n", "no list column"),
        ("user_id,timestamp,shown\nann,T0,x|y\n", "none of its items is in the log"),
        ("user_id,timestamp,shown\ncy,T0,3|12\n", "none of its users is in the log"),
        ("user_id,timestamp,shown\nann,T0,3|12\nbo,,3|12\n", "line 3 has no time"),
    ],
)
def test_a_wrong_file_is_refused_by_its_cause(source, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(source, tmp_path)


def test_impressions_are_lists_and_a_click_is_the_newest_ones():
    rows = [("ann", item, NOW + at, "impression") for at in (0, 600) for item in "abc"]
    rows += [("ann", "b", NOW + 600, "click"), ("ann", "c", NOW + 700, "click")]
    rows += [("bo", "a", NOW + 5, "click"), ("ann", "a", NOW + 9000, "click")]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event_type"], orient="row")
    dataset, _ = read_dataset(events)
    shown = ShownLog(all_lists(dataset), dataset)
    assert shown.lists["item_ids"].to_list() == [list("abc")] * 2
    assert shown.first_clicks == {1: ["b"]}
