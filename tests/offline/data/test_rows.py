"""A table in blocks on disk gives what Polars gives for the whole of it."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.small_blocks import use_small_blocks
from tigon_models.errors import InputError
from tigon_offline.data import rows as rows_module
from tigon_offline.data import scratch
from tigon_offline.data.rows import COUNT, ROW, Rows

KEY, TIME = pl.col("key"), pl.col("time")


@pytest.fixture(params=["even", "skewed"])
def frame(request, monkeypatch):
    use_small_blocks(monkeypatch, 10)
    numbers = np.random.default_rng(0).integers(25, size=(2, 64))
    if request.param == "skewed":
        numbers[:, 5:60] = 12
    keys = pl.Series(numbers[0]).cast(pl.String).scatter([3, 20, 63], None)
    return pl.DataFrame({"key": keys, "time": numbers[1], "line": range(64)})


def test_sorting_is_stable_and_holds_one_block_or_one_key(frame):
    parts = list(Rows.of(frame.iter_slices(7)).in_order(TIME))
    assert_frame_equal(pl.concat(parts), frame.sort("time", maintain_order=True))
    assert all(len(part) <= 10 or part["time"].n_unique() == 1 for part in parts)
    assert sum(part["time"].n_unique() for part in parts) == frame["time"].n_unique()


def test_a_keys_rows_come_together(frame):
    rows, first = Rows.of([frame]), pl.when(KEY.is_not_null()).then(TIME.first().over(KEY))
    found = rows.over("key", lambda group: group.select(first=first), "time")
    assert_frame_equal(found.collect(), frame.with_columns(first=first))
    assert rows.count_distinct(KEY) == frame["key"].drop_nulls().n_unique()


def test_counts_and_samples_ignore_the_cuts(frame, monkeypatch):
    monkeypatch.setattr(rows_module, "SAMPLE_ROWS", 20)
    rows = Rows.concat([Rows.of([frame[:13]]), Rows.of([frame[:0]]), Rows.of([frame[13:]])])
    groups = frame.group_by("key", maintain_order=True).agg(pl.len(), pl.first("line"))
    assert rows.counts(KEY)["key", COUNT, ROW].rows() == groups.rows()
    assert rows.sample("line")["line"].to_list() == list(range(0, 64, 4))
    assert rows.lazy().head(15).filter(TIME > 5).collect().equals(frame[:15].filter(TIME > 5))


def test_a_folder_without_room_is_named(monkeypatch, tmp_path):
    use_small_blocks(monkeypatch, 10)
    monkeypatch.setattr(scratch.tempfile, "tempdir", str(tmp_path / "absent"))
    with pytest.raises(InputError, match="TMPDIR"):
        Rows.of([pl.DataFrame({"a": [1]})])


def test_the_blocks_of_many_small_files_are_worked_on_together():
    rows = Rows.concat([Rows.of([pl.DataFrame({"time": [n]})]) for n in range(50)])
    (block,) = rows.select(TIME, pl.col(ROW))
    assert block.rows() == [(n, n) for n in range(50)]
    assert rows.with_columns(TIME + 1).heights == rows.heights
