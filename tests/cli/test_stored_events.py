"""`tigon events`, backups that hold events, and training from a store."""

import time

import numpy as np
import polars as pl
import pytest

from tests.support.planted import open_ranker, tiny_options, write_files
from tigon.store_dataset import read_store_dataset
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import read_dataset
from tigon_service.events.event import Event
from tigon_service.events.stores.base import START
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings

T = 1_700_000_000
EVENTS = [
    Event("007", T, "ada", "addToCart", 2, 39.9, "A17", "list-1"),
    Event("b", T + 1, "ada"),
    Event("b", T + 2, "0042", "purchase", -1, -5.5),
    Event("007", T + 3, None, "purchase", order_id="G"),
    Event("b", T + 3, None, "purchase", order_id="G"),
    Event("c", T + 4),
]
LOG = """Kunde,Artikel,date,event_type
ada,007,14/11/2023 22:13:20,ADDTOCART
ada,d,15/11/2023 10:00:00,view
bob,d,15/11/2023 11:00:00,view
"""
COLUMNS = {"user_column": "Kunde", "item_column": "Artikel"}


def events_at(url):
    return open_event_store(Settings(model_dir="unused", store=str(url)))


def contents(url, arrivals=False):
    events = (event for block in events_at(url).scan() for event in block)
    return {event if arrivals else event._replace(received_at=None) for event in events}


def put(url, *records):
    by_id = {record.item_id: record for record in records}
    replica = Replica(open_store(Settings(model_dir="unused", store=str(url))))
    replica.update(list(by_id), lambda _: by_id)


@pytest.fixture
def store(tmp_path):
    events_at(tmp_path / "store").append(EVENTS)
    return tmp_path / "store"


@pytest.fixture
def tigon(run_tigon):
    def succeed(*arguments):
        done = run_tigon(*arguments)
        assert done.status == 0, done.err
        return done.out + done.err

    return succeed


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_an_export_is_imported_and_trained_on_whole(tigon, store, tmp_path, name):
    file, other = tmp_path / name, tmp_path / "other"
    tigon("events", "export", "unused", "--out", file, "--store", store)
    assert "6 events" in tigon("events", "import", "unused", file, "--store", other)
    assert "6 duplicates" in tigon("events", "import", "unused", file, "--store", other)
    assert contents(other) == set(EVENTS)
    assert sorted(read_dataset(file)[0].log.lengths) == [1, 1, 2, 2]


def test_an_import_leaves_out_the_erased_and_the_future(tigon, store, tmp_path):
    (log := tmp_path / "log.csv").write_text(f"{LOG}ada,e,01/01/2150 00:00:00,view\n")
    events_at(store).erase("bob")
    flags = "--user-column", "Kunde", "--item-column", "Artikel"
    said = tigon("events", "import", "unused", log, "--store", store, *flags)
    assert all(part in said for part in ("Imported 1 event ", "1 duplicate", "erased", "future"))
    assert events_at(store).histories(["ada"])[0].item_ids == ("007", "b", "d")


def test_files_and_a_store_join_without_duplicates_or_erased_users(store, tmp_path):
    (log := tmp_path / "log.csv").write_text(LOG)
    (items := tmp_path / "items.csv").write_text("Artikel,title\n007,Tent\nb,Ink\n")
    put(store, ItemRecord(item_id="b", attributes={"title": "Blue ink"}))

    def read():
        options = InputOptions(**COLUMNS)
        return read_store_dataset(log, items, options, model_dir=tmp_path / "new", store=store)[:2]

    dataset, _ = read()
    assert len(dataset.log) == len(EVENTS) + 2
    assert dataset.catalogue.attributes["title"].to_list() == ["Tent", "Blue ink", None, None]
    assert not {"ada", "bob"} & set(dataset.log.user_ids)
    events_at(store).erase("ada")
    events_at(store).append([Event("b", int(time.time()) + 1, "ada")])
    dataset, report = read()
    assert len(dataset.log) == len(EVENTS) + 2 - 3 + 1
    assert "2 events of users who were erased" in report.summary()


def test_an_imported_log_reads_as_its_file_does(tigon, shop, tmp_path):
    identity = [name for name in shop.events.columns if name not in ("quantity", "value")]
    events = shop.events.head(2500).unique(identity, keep="first", maintain_order=True)
    events.write_parquet(log := tmp_path / "log.parquet")
    tigon("events", "import", "unused", log, "--store", store := tmp_path / "store")
    stored, *_ = read_store_dataset(
        None, shop.items, InputOptions(), model_dir=tmp_path, store=store
    )
    expected, _ = read_dataset(log, shop.items)
    for column in ("offsets", "items", "timestamps", "visits", "types", "quantities", "values"):
        np.testing.assert_array_equal(getattr(stored.log, column), getattr(expected.log, column))


def test_a_missing_or_empty_store_is_named(tmp_path):
    for cause in ("no store at", "has no events"):
        with pytest.raises(InputError, match=cause):
            read_store_dataset(None, None, InputOptions(), model_dir=tmp_path / "m", store=None)
        events_at(tmp_path / "m.store.sqlite")


def test_a_store_alone_is_enough_to_train_again(tigon, stories, tmp_path):
    out, store = tmp_path / "model", tmp_path / "model.store.sqlite"
    log, *items = write_files(stories, tmp_path)
    quick = tiny_options({"training.steps": 2})
    tigon("events", "import", out, log, "--store", store)
    tigon("train", "--out", out, "--store", store, *items, *quick)
    first = stories.items.row(0, named=True)
    put(
        store,
        ItemRecord(item_id="new", attributes={"title": "Oak Tent"}, registered_at=1),
        ItemRecord(item_id=first["item_id"], attributes={"brand": "Birch"}),
    )
    dataset, *_ = read_store_dataset(None, None, InputOptions(), model_dir=out, store=None)

    catalogue = dataset.catalogue
    rows = dict(zip(catalogue.item_ids, catalogue.iter_attributes(), strict=True))
    assert rows.keys() == {*stories.items["item_id"], "new"}
    assert rows[first.pop("item_id")] == first | {"brand": "Birch"}
    assert list(catalogue.text_columns) == open_ranker(out).bundle.manifest.embedding.text_columns
    assert len(dataset.log) == len(stories.events.unique())


def test_a_backup_covers_events_and_erasures(tigon, shop_model, store, tmp_path, redis_url):
    put(store, ItemRecord(item_id="b", attributes={"title": "Ink"}, registered_at=1))
    events_at(store).append([Event("old", T, "ada", received_at=int(time.time()) - 10**6)])
    events_at(store).erase("0042")
    backup = tmp_path / "backup.jsonl"
    assert "with 6 events" in tigon(
        "items", "export", shop_model, "--out", backup, "--store", store
    )
    assert "6 new events" in tigon("items", "import", shop_model, backup, "--store", redis_url)
    assert contents(redis_url, arrivals=True) == contents(store, arrivals=True)
    assert events_at(redis_url).erasures() == events_at(store).erasures()

    events_at(redis_url).erase("ada")
    assert "events" not in tigon("items", "import", shop_model, backup, "--store", redis_url)
    assert len(events_at(redis_url).read(START).entries) == 3
    log = pl.DataFrame({"user": ["u"], "item": ["b"], "timestamp": [T]})
    assert read_dataset(log, backup)[0].catalogue.attributes.to_dicts() == [{"title": "Ink"}]

    tigon("items", "export", shop_model, "--out", backup, "--store", store, "--no-events")
    assert "ada" not in backup.read_text()


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_training_counts_the_repeats_that_the_live_counts_do(kind, tmp_path, request):
    url = request.getfixturevalue("redis_url") if kind == "redis" else tmp_path / "store"
    owners = [{"user_id": "ada"}, {"user_id": "bob"}, {"order_id": "G"}, {}]
    flood = [Event("b", T + 20 * n, **owner) for n in range(300) for owner in owners]
    events_at(url).append(flood)
    counted = sorted(entry.timestamp for entry in events_at(url).read(START).entries)
    options = InputOptions(order_column="none")
    dataset, report, _ = read_store_dataset(None, None, options, model_dir=tmp_path, store=url)
    assert sorted(dataset.log.timestamps) == counted
    assert f"left out {len(flood) - len(counted)} stored events" in report.summary()
