"""Imports that are interrupted, and batch jobs in parts."""

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.cli.test_stored_events import T, contents, events_at
from tests.support.planted import START, event_frame
from tests.support.small_blocks import use_small_blocks
from tigon import event_import, event_tables
from tigon_service.errors import StoreError
from tigon_service.events.stores.base import START as STREAM_START

# Newest first. Each second has an identical pair of lines, which are two events, and one more.
LINES = [(f"u{(n + (m > 1)) % 4}", f"i{n}", T - n) for n in range(10) for m in range(3)]


@pytest.fixture
def interrupted(run_tigon, monkeypatch, tmp_path):
    """Return what imports a log, into a store that took the first seven batches of it."""
    use_small_blocks(monkeypatch, 12)
    monkeypatch.setattr(event_tables, "_BATCH", 2)
    monkeypatch.setattr(event_import, "CHECKPOINT_BATCHES", 3)
    log, calls, append = tmp_path / "log.csv", [], event_import.append_events
    event_frame(LINES).write_csv(log)

    def failing(*arguments):
        calls.append(append(*arguments))
        if len(calls) == 7:
            raise StoreError("the answer was lost")
        return calls[-1]

    def run():
        return run_tigon("events", "import", "unused", log, "--store", tmp_path / "store")

    monkeypatch.setattr(event_import, "append_events", failing)
    assert run().status == 1
    assert 0 < len(contents(tmp_path / "store")) < len(LINES)
    return run


def stored(path):
    return sorted((event.user_id, event.item_id, event.timestamp) for event in contents(path))


def test_an_import_goes_on_where_it_stopped(interrupted, run_tigon, tmp_path):
    assert "Going on after the " in interrupted().err
    assert stored(tmp_path / "store") == sorted(LINES)
    entries = events_at(tmp_path / "store").read(STREAM_START).entries
    assert [entry.timestamp for entry in entries] == sorted(time for *_, time in LINES)
    assert "0 events into" in (again := interrupted()).out
    assert "30 duplicates" in again.out

    out = tmp_path / "out.csv"
    run_tigon("events", "export", "unused", "--out", out, "--store", tmp_path / "store")
    expected = sorted(LINES, key=lambda line: (line[2], line[0]))
    assert pl.read_csv(out)["user_id", "item_id"].rows() == [line[:2] for line in expected]


def test_a_checkpoint_is_for_one_log(interrupted, tmp_path):
    event_frame(lines := [*LINES, ("u0", "older", T - 99)]).write_csv(tmp_path / "log.csv")
    assert "Going on" not in interrupted().err
    assert stored(tmp_path / "store") == sorted(lines)


def test_a_checkpoint_is_void_where_the_store_lost_its_events(interrupted, tmp_path):
    checkpoint = events_at(tmp_path / "store").load_blob(event_import.CHECKPOINT_NAME)
    for path in tmp_path.glob("store*"):
        path.unlink()
    events_at(tmp_path / "store").save_blob(event_import.CHECKPOINT_NAME, checkpoint)
    assert "Imported 30 events" in interrupted().out


@pytest.mark.parametrize("source", ["log", "store", "together"])
def test_shards_add_up_to_one_run(run_tigon, story_model, tmp_path, source):
    items = "alder-printer", "birch-camera", "alder-ink"
    lines = [(f"user-{n % 9}", items[n % 7 % 3], START + n) for n in range(20)]
    event_frame(lines).write_csv(log := tmp_path / "log.csv")
    store = "--store", tmp_path / "store"
    run_tigon("events", "import", story_model(), log, *store)
    given = {"log": [log], "store": store, "together": ["--together"]}[source]

    def lists(*shard):
        out = tmp_path / "lists.parquet"
        done = run_tigon(
            "recommend", story_model(), *given, "--out", out, "--now", START + 99, *shard
        )
        assert done.status == 0, done.err
        return pl.read_parquet(out)

    whole, parts = lists(), [lists("--shard", f"{n}/2") for n in range(2)]
    assert all(map(len, parts))
    key = whole.columns[:2]
    assert_frame_equal(pl.concat(parts).sort(key), whole.sort(key), abs_tol=1e-5)
    if source == "log":
        assert lists("--shard", "5/999999").is_empty()


@pytest.mark.parametrize("shard", ["2/2", "1", "0/0", "-1/2"])
def test_a_wrong_shard_is_refused(run_tigon, tmp_path, shard):
    done = run_tigon("recommend", "unused", "--out", tmp_path / "lists.csv", "--shard", shard)
    assert done.status == 1
    assert "0/4 to 3/4" in done.err
