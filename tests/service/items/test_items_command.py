"""`tigon items`, and a retrain that learns the registered items."""

import csv
import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from tests.support.planted import open_ranker, tiny_options, write_files
from tests.support.processes import Service, wait_until
from tests.support.shop import INK, PRINTER, new_ink, ok, recommended, register
from tigon.cli.items import app
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings

TENT = "alder-eco-tent"
FORMULAS = {"title": '=HYPERLINK("x")', "brand": "@Alder", "note": "\t+1", "=name": "x"}
RECORDS = [
    ItemRecord(item_id="007", attributes={**FORMULAS, "price": -2, "tags": ["a"]}, registered_at=5),
    ItemRecord(item_id="1e3", attributes={"title": "Tent", "price": 9.5}, registered_at=6),
    ItemRecord(
        item_id="-5", attributes={"title": "Tuner", "tags": 3}, registered_at=7, hidden=True
    ),
    ItemRecord(item_id=INK, attributes={"price": 1, "brand": None, "sale": True}),
    ItemRecord(item_id=PRINTER, attributes={"price": 2}),
    ItemRecord(item_id=TENT, deleted=True),
    ItemRecord(item_id="long-gone", deleted=True),
]


def items(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def replicate(model_dir, store=None):
    return Replica(open_store(Settings(model_dir=model_dir, store=store and str(store))))


def put(model_dir, *records):
    by_id = {record.item_id: record for record in records}
    replicate(model_dir).update(list(by_id), lambda _: by_id)


def stored(model_dir, store=None):
    replica = replicate(model_dir, store)
    return replica.read(replica.records)


def test_a_backup_restores_every_record_into_another_store(model_dir, tmp_path, redis_url):
    vector = np.array([0.1, 2e-9], dtype=np.float32)
    put(model_dir, *RECORDS)
    put(model_dir, ItemRecord(item_id="v", registered_at=8, embedding=vector, encoder="given-2"))
    assert "6 items and 2 deletions" in items("export", model_dir, "--out", tmp_path / "a.jsonl")
    items("import", model_dir, tmp_path / "a.jsonl", "--store", redis_url)

    restored = stored(model_dir, redis_url)
    for record in RECORDS:
        for field in ("attributes", "registered_at", "hidden", "deleted"):
            assert getattr(restored[record.item_id], field) == getattr(record, field)
    assert restored["007"].embedding.any()
    assert restored["v"].embedding.tolist() == vector.tolist()


def test_a_damaged_backup_restores_nothing(model_dir, tmp_path):
    put(model_dir, *RECORDS)
    items("export", model_dir, "--out", backup := tmp_path / "a.jsonl")
    *good, last = backup.read_text().splitlines()
    for ending in ([last[:-5]], []):
        backup.write_text("\n".join([*good, *ending]))
        with pytest.raises(InputError, match="cut short"):
            items("import", model_dir, backup, "--store", tmp_path / "other")
    assert stored(model_dir, tmp_path / "other") == {}


def test_csv_keeps_ids_exact_and_holds_no_formula(model_dir, tmp_path):
    put(model_dir, *RECORDS)
    items("export", model_dir, "--out", out := tmp_path / "a.csv")
    before = out.read_text()
    rows = {row["item_id"]: row for row in csv.DictReader(before.splitlines())}
    assert rows.keys() == {"007", "1e3", "-5", INK, PRINTER}
    for name in ("title", "brand", "note"):
        assert rows["007"][name] == f"'{FORMULAS[name]}"
    assert (rows["007"]["'=name"], float(rows["007"]["price"])) == ("x", -2)
    assert (rows[INK]["title"], rows[INK]["brand"]) == ("Alder Classic Ink Cartridge", "")

    put(model_dir, ItemRecord(item_id="=1+1", registered_at=1))
    with pytest.raises(InputError, match="parquet"):
        items("export", model_dir, "--out", out)
    assert out.read_text() == before
    items("export", model_dir, "--out", tmp_path / "a.parquet")
    table = pl.read_parquet(tmp_path / "a.parquet")
    assert set(table["item_id"]) == {*rows, "=1+1"}
    assert FORMULAS["title"] in table["title"]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_an_empty_store_exports(model_dir, tmp_path, suffix):
    replicate(model_dir)
    assert "Wrote 0 items" in items("export", model_dir, "--out", tmp_path / f"a{suffix}")


def test_a_catalogue_file_is_registered(model_dir, tmp_path):
    file = tmp_path / "new.csv"
    file.write_text("sku,title,price\n007,Alder Tent,9.5\n008,Alder Tuner,\n009,,3\n")
    assert "item '009': placed without text" in items("import", model_dir, file)
    records = stored(model_dir)
    assert records["007"].attributes == {"title": "Alder Tent", "price": 9.5}
    assert records["008"].embedding.any()


def test_prune_drops_only_what_a_newer_catalogue_replaced(model_dir):
    put(model_dir, *RECORDS, ItemRecord(item_id="alder-pro-tent", registered_at=1, hidden=True))
    before, later = stored(model_dir), int(time.time()) + 5
    assert "0 dropped and 0 reduced" in items("prune", model_dir)
    assert "1 dropped and 2 reduced" in items("prune", model_dir, "--before", later, "--dry-run")
    assert stored(model_dir) == before

    items("prune", model_dir, "--before", later)
    del before[PRINTER]
    before[INK] = ItemRecord(item_id=INK, attributes={"sale": True})
    before["alder-pro-tent"] = ItemRecord(item_id="alder-pro-tent", hidden=True)
    assert stored(model_dir) == before
    items("prune", model_dir, "--before", later, "--deletions")
    assert stored(model_dir).keys() == before.keys() - {"long-gone"}


def test_prune_keeps_edits_made_while_the_model_trained(model_dir, monkeypatch):
    bundled = open_ranker(model_dir).catalogue.bundled
    tent, caught_up = "alder-pro-tent", "alder-pro-printer"
    without_brand = {name: value for name, value in bundled(TENT).items() if name != "brand"}
    records = [
        ItemRecord(item_id=INK, attributes={"price": 1, "title": bundled(INK)["title"]}),
        ItemRecord(item_id=PRINTER, attributes={"brand": None}),
        ItemRecord(item_id=TENT, attributes=without_brand, registered_at=1),
        ItemRecord(item_id=tent, attributes=bundled(tent), registered_at=1, hidden=True),
        ItemRecord(item_id=caught_up, attributes=bundled(caught_up), registered_at=1),
    ]
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: 10**18)  # before the model was made
        put(model_dir, *records)
    assert "1 dropped and 2 reduced" in items("prune", model_dir)
    assert stored(model_dir) == {
        INK: ItemRecord(item_id=INK, attributes={"price": 1}),
        PRINTER: records[1],
        TENT: records[2],
        tent: ItemRecord(item_id=tent, hidden=True),
    }


def test_a_retrain_on_the_export_warms_a_registered_item(model_dir, tmp_path, shop, run_tigon):
    with Service(model_dir, store="", model_poll_seconds=0.05) as service:
        client = service.client
        register(client, new_ink("bestseller"), new_ink("unsold"), new_ink("withdrawn"))
        for item_id in ("withdrawn", TENT):
            ok(client.delete(f"/items/{item_id}"))
        export = tmp_path / "registered.jsonl"
        assert run_tigon("items", "export", model_dir, "--out", export).status == 0
        events = shop.events.with_columns(pl.col("item_id").replace(INK, "bestseller"))
        files = write_files(SimpleNamespace(events=events, items=shop.items), tmp_path)
        options = "--items", export, "--out", model_dir, "--no-activate", *tiny_options()
        trained = run_tigon("train", *files, *options)
        assert trained.status == 0, trained.err
        run_tigon("models", "activate", model_dir)

        wait_until(lambda: not ok(client.get("/items/bestseller"))["cold"])
        assert "bestseller" in recommended(client, mode="generative")
        assert recommended(client, candidates=["unsold", "withdrawn", TENT]) == ["unsold"]
    bundled = open_ranker(model_dir).catalogue.bundled
    assert bundled("unsold") | {"item_id": "unsold"} == new_ink("unsold")
    assert bundled("withdrawn") is None
