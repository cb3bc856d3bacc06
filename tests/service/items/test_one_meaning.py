"""An item means the same in a catalogue file, in a request, in an import and in an export."""

import json
import time

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.items.test_items_command import items, put, stored
from tests.support.planted import FEW_STEPS, open_ranker, registered, train_tiny
from tests.support.processes import Service
from tests.support.shop import ok, recommended, register, writable_copy
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.catalogue.items import ItemRecord
from tigon_offline.data.exported_items import export_table
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.table_files import write_table
from tigon_service.backups.file import write_backup

LOOK_ALIKES = [
    "1",
    "007",
    "no",
    "TRUE",
    "a|b",
    "a, b",
    "1,5",
    "6.00 USD",
    "[1]",
    "N/A",
    "=1",
    "a/b",
]
scalars = (
    st.sampled_from(LOOK_ALIKES)
    | st.text("a ,\"'\n\té", max_size=4)
    | st.booleans()
    | st.integers(-(2**62), 2**62)
    | st.sampled_from([0.5, 1e20])
)
values = scalars | st.lists(scalars, max_size=2) | st.fixed_dictionaries({"a": scalars})
attributes = st.dictionaries(st.sampled_from(["title", "price", "in_stock", "tags"]), values)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".parquet"])
def test_training_reads_an_export_back_exactly(tmp_path, suffix):
    log = pl.DataFrame({"user_id": "u", "item_id": ["0"], "timestamp": 1_772_442_900})
    path = tmp_path / f"export{suffix}"

    @settings(max_examples=25)
    @given(st.lists(attributes, min_size=1, max_size=4))
    def check(written):
        records = [registered(str(number), each) for number, each in enumerate(written)]
        if suffix == ".jsonl":
            write_backup(path, records, [])
        else:
            write_table(
                export_table(records, as_text=suffix == ".csv"), path, id_columns=["item_id"]
            )
        read = read_dataset(log, path)[0].catalogue
        by_id = dict(zip(read.item_ids, read.iter_attributes(), strict=True))
        found = [by_id[record.item_id] for record in records]
        assert json.dumps(found, sort_keys=True) == json.dumps(written, sort_keys=True)

    check()


def test_export_train_and_prune_change_nothing_and_revive_no_dropped_item(
    story_model, stories, tmp_path
):
    model, export = writable_copy(story_model(), tmp_path / "model"), tmp_path / "export.jsonl"
    odd = {"title": "1", "brand": "no", "category": "a|b", "price": "2"}
    patches = (
        ItemRecord(item_id=f"novel-{name}", attributes={"sale": "1"}) for name in ("ink", "lens")
    )
    put(model, registered("odd", odd), *patches)
    items("export", model, "--out", export)
    catalogue = stories.items.filter(pl.col("item_id") != "novel-lens")
    train_tiny(
        stories.events,
        [catalogue, export],
        model,
        FEW_STEPS | {"ranking.gate_visits": 1},
        activate=False,
    )
    directory = ModelDirectory(model)
    directory.activate(directory.versions()[-1])
    items("prune", model, "--before", int(time.time()) + 5)
    assert "odd" not in stored(model)
    bundled = open_ranker(model).catalogue.bundled
    assert (bundled("odd"), bundled("novel-ink")["sale"], bundled("novel-lens")) == (odd, "1", None)


def test_requests_and_imports_read_values_as_the_catalogue_was_read(stories, tmp_path):
    feed, model, store = tmp_path / "feed.csv", tmp_path / "model", tmp_path / "store"
    table = stories.items.select(sku=pl.int_range(pl.len()), ref="item_id", title="title")
    table.with_columns(price=pl.lit("30.00 USD")).write_csv(feed)
    train_tiny(stories.events, feed, model, FEW_STEPS | {"input.catalogue_id_column": "ref"})
    items("import", model, feed, "--store", store)
    assert stored(model, store).keys() == set(table["ref"])
    with Service(model, store=store) as service:
        client = service.client
        register(client, {"item_id": "cup", "title": "Cup", "price": "6.00 USD"})
        ok(client.patch("/items/alder-ink", json={"price": "14.00 USD"}))
        assert set(recommended(client, filter={"price": {"lte": 20}})) == {"cup", "alder-ink"}
        (vague,) = register(client, {"item_id": "mug", "title": "Mug", "price": "on request"})
        assert "price" in vague["warning"]
