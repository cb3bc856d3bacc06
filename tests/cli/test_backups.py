"""A backup is whole or refused, holds everything, and can be restored again and again."""

import json
import time

import polars as pl
import pytest

from tests.cli.test_stored_events import EVENTS, T, contents, events_at, put
from tests.support.shop import writable_copy
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_offline.data.reading.load import read_dataset
from tigon_service.backups.file import is_backup
from tigon_service.backups.sections import open_backup
from tigon_service.events.event import Event
from tigon_service.events.stores.appending import user_hashes
from tigon_service.events.stores.tallies import Exposure, TallyBatch
from tigon_service.results.ids import Origin
from tigon_service.results.tables import day_table, increments, today

INK = ItemRecord(item_id="b", attributes={"title": "Ink"}, registered_at=1)
ORIGIN = Origin("v1", "home", today(), "0a1b2c3d", 7)
TABLES = [day_table(ORIGIN.day), "experiment:0a1b2c3d", "versions:0a1b2c3d"]


def count(url, exposures=(), levels=None, **amounts):
    rows = [row for name, amount in amounts.items() for row in increments(ORIGIN, name, amount)]
    events_at(url).tallies.add(TallyBatch(str(time.time_ns()), 1, rows, exposures, levels or {}))


def earned(url):
    day, experiment, versions = events_at(url).tallies.read(TABLES)
    found = {field.rpartition("\t")[2]: amount for field, amount in day.items()}
    assert experiment == {f"7\t{name}": amount for name, amount in found.items()}
    assert versions == {"v1": found["lists"]}
    return found


@pytest.fixture
def store(tmp_path):
    put(url := tmp_path / "store", INK)
    events_at(url).append(EVENTS)
    users = [
        Exposure(ORIGIN.experiment, 1, user_hashes("ada")[1]),
        Exposure(ORIGIN.experiment, 0, 5),
    ]
    count(url, users, lists=4, purchases=2, value=30)
    return url


@pytest.fixture
def items(run_tigon, story_model, tmp_path):
    def run(verb, url, name="backup.jsonl"):
        file = ["--out"] * (verb == "export") + [tmp_path / name]
        done = run_tigon("items", verb, story_model(), *file, "--store", url)
        assert done.status == 0, done.err
        return done.out + done.err

    return run


@pytest.mark.parametrize("kind", ["default", "redis"])
def test_no_store_is_an_error_in_every_command_that_reads_one(
    story_model, tmp_path, run_tigon, request, kind
):
    model, kept = writable_copy(story_model(), tmp_path / "model"), tmp_path / "kept"
    options = ["--store", request.getfixturevalue("redis_url")] if kind == "redis" else []
    for suffix in (".jsonl", ".csv"):
        kept.with_suffix(suffix).write_text("the last backup")
    for command in (
        ("items", "export", model, "--out", kept.with_suffix(".jsonl")),
        ("items", "prune", model),
        ("events", "export", model, "--out", kept.with_suffix(".csv")),
        ("results", model),
        ("experiment", "report", model),
        ("train", "--out", model),
        ("recommend", model, "--out", kept.with_suffix(".csv")),
    ):
        done = run_tigon(*command, *options)
        assert (done.status, "there is no store" in done.err) == (1, True), (command, done.err)
    assert {each.read_text() for each in tmp_path.glob("kept.*")} == {"the last backup"}
    assert not list(tmp_path.glob("model.*"))


def test_a_wiped_store_doesnt_replace_its_last_backup(
    items, store, story_model, tmp_path, run_tigon
):
    items("export", store)
    backup, wiped = tmp_path / "backup.jsonl", tmp_path / "wiped"
    events_at(wiped)
    done = run_tigon("items", "export", story_model(), "--out", backup, "--store", wiped)
    assert (done.status, open_backup(backup).items) == (1, [INK])
    for _ in range(2):
        items("export", wiped, "empty.jsonl")


def test_exports_are_their_owners_alone(store, story_model, tmp_path, run_tigon):
    for number, command in enumerate((["items", "export"], ["events", "export"], ["recommend"])):
        out = tmp_path / ("out.jsonl", "out.csv", "out.parquet")[number]
        out.touch(0o644)
        assert run_tigon(*command, story_model(), "--out", out, "--store", store).status == 0
        assert out.stat().st_mode & 0o777 == 0o600
    assert not list(tmp_path.glob(".partial*"))


def test_a_backup_cut_or_changed_anywhere_is_refused(items, store, tmp_path):
    items("export", store)
    whole, cut = (tmp_path / "backup.jsonl").read_bytes(), tmp_path / "cut.jsonl"
    lines = whole.splitlines(keepends=True)
    damaged = [whole[:size] for size in range(0, len(whole) - 1, 17)]
    damaged += [b"".join(lines[:n]) for n in range(len(lines))]
    damaged += [b"".join(lines[:n] + lines[n + 1 :]) for n in range(len(lines))]
    for text in (*damaged, whole.replace(b"39.9", b"39.8"), whole + lines[1]):
        cut.write_bytes(text)
        assert is_backup(cut)
        with pytest.raises(InputError, match=r"cut short|empty|checksum"):
            open_backup(cut)
    cut.write_bytes(whole.replace(b"\n", b"\r\n"))
    assert open_backup(cut).items == [INK]
    cut.write_bytes(whole.replace(b'"format":3', b'"format":4'))
    with pytest.raises(InputError, match="upgrade Tigon"):
        open_backup(cut)


def test_a_cut_backup_restores_nothing(items, store, story_model, tmp_path, run_tigon):
    items("export", store)
    backup, other = tmp_path / "backup.jsonl", tmp_path / "other"
    backup.write_text("".join(backup.read_text().splitlines(keepends=True)[:2]))
    assert "cut short" in run_tigon("items", "import", story_model(), backup, "--store", other).err
    assert not other.exists()
    log = pl.DataFrame({"user": ["u"], "item": ["b"], "timestamp": [T]})
    with pytest.raises(InputError, match="cut short"):
        read_dataset(log, backup)


def test_the_previous_format_restores_unless_it_is_cut(items, tmp_path):
    row = ["b", T, "ada", "purchase", 1, 9.5, "A1", None, int(time.time())]
    parts = {"erasures": {"00": int(time.time())}}, {"events": [row]}, {"total": 1}
    lines = [json.dumps({"_tigon": {"format": 2} | part}, separators=",:") for part in parts]
    (backup := tmp_path / "backup.jsonl").write_text("\n".join(lines))
    other = tmp_path / "other"
    assert "1 new events" in items("import", other)
    (event,) = events_at(other).events_of("ada")
    assert (event.value, event.order_id, event.received_at) == (9.5, "A1", row[-1])
    assert "00" in events_at(other).erasures()
    for kept in (1, 2):
        backup.write_text("\n".join(lines[:kept]))
        with pytest.raises(InputError, match="cut short"):
            open_backup(backup)


def test_results_are_restored_once_beside_what_the_store_has_counted(items, store, redis_url):
    items("export", store, "monday.jsonl")
    count(store, other_events=1, value=-10)
    items("export", store, "tuesday.jsonl")
    items("import", store, "monday.jsonl")
    assert earned(store) == {"lists": 4, "purchases": 2, "other_events": 1, "value": 20}

    count(redis_url, lists=1, purchases=1, value=5)
    for name in ("monday", "monday", "tuesday", "monday"):
        items("import", redis_url, f"{name}.jsonl")
    both = {"lists": 5, "purchases": 3, "other_events": 1, "value": 25}
    assert earned(redis_url) == both
    assert events_at(redis_url).tallies.sample(ORIGIN.experiment) == (1, 1, 0)
    assert contents(redis_url) == contents(store)

    items("export", redis_url)
    items("import", store)  # moving back counts nothing twice
    assert earned(store) == both


@pytest.mark.parametrize("into_redis", [False, True])
def test_a_thinned_sample_keeps_its_level(items, store, tmp_path, request, into_redis):
    other = request.getfixturevalue("redis_url") if into_redis else tmp_path / "other"
    count(store, [Exposure(ORIGIN.experiment, 1, 6)], {ORIGIN.experiment: 40})
    count(other, [Exposure(ORIGIN.experiment, 0, 2**47)])
    items("export", store)
    items("import", other)
    assert events_at(other).tallies.sample(ORIGIN.experiment) == (1, 1, 40)


def test_every_field_copy_and_merge_is_restored(items, store, redis_url):
    line = Event("b", T, "cookie", "rate", event_id="e1", rating=4.5, context={"country": "DE"})
    twice = Event("c", T, "cookie", "purchase", 0, 0.0, "A2")
    events_at(store).append([line, twice, twice])
    events_at(store).merge("cy", "cookie")
    items("export", store)
    for _ in range(2):
        items("import", redis_url)
    restored = events_at(redis_url)
    assert len(restored.events_of("cy")) == 3
    assert restored.events_of("cy") == events_at(store).events_of("cy")
    assert restored.merges() == events_at(store).merges()
    assert not any(restored.append([line, twice, twice]))


def test_a_newer_backups_erasures_apply_to_an_older_ones_events(items, store, tmp_path):
    items("export", store, "monday.jsonl")
    events_at(store).erase("ada")
    items("export", store, "tuesday.jsonl")
    for name in ("monday", "tuesday"):
        items("import", other := tmp_path / "other", f"{name}.jsonl")
    assert events_at(other).events_of("ada") == []
    assert events_at(other).tallies.sample(ORIGIN.experiment) == (1, 0, 0)


def test_a_restore_brings_no_erased_user_back(items, store):
    items("export", store)
    events_at(store).erase("ada")
    items("import", store)
    assert events_at(store).events_of("ada") == []
    assert events_at(store).tallies.sample(ORIGIN.experiment) == (1, 0, 0)
