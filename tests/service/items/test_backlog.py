"""Many items at once: they come in slices, and take little memory."""

import pytest

from tigon_models.catalogue.items import ItemRecord
from tigon_service.items.replica import Replica
from tigon_service.items.stores.encoding import encode, is_withdrawn
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings


@pytest.fixture
def replicate(tmp_path):
    def replica(**settings):
        return Replica(open_store(Settings(model_dir=tmp_path / "model", **settings)))

    return replica


def put(replica, item_ids, **fields):
    replica.update_in_parts(
        list(map(str, item_ids)), lambda old: {k: ItemRecord(item_id=k, **fields) for k in old}
    )


@pytest.mark.parametrize("log_length", [10_000, 100], ids=["from the log", "from a snapshot"])
def test_a_backlog_comes_in_slices_with_deletions_first(replicate, log_length):
    writer, reader, slices = replicate(store_log_length=log_length), replicate(), []
    put(writer, range(1500))
    put(writer, ["gone"], deleted=True)
    put(writer, range(1500, 3000))
    reader.on_change = slices.append
    reader.sync()
    assert max(map(len, slices)) <= 251
    assert "gone" in slices[0]
    assert sum(map(len, slices)) == 3001
    assert reader.records == writer.records


def test_one_call_takes_effect_at_once(replicate):
    writer, reader, slices = replicate(), replicate(), []
    reader.on_change = slices.append
    put(writer, range(1000))
    reader.sync()
    assert list(map(len, slices)) == [1000]


def test_a_write_neither_waits_for_a_backlog_nor_is_undone_by_it(replicate):
    importer, worker, seen = replicate(), replicate(), []
    put(importer, range(2000), attributes={"price": 1})

    def edit(stored):
        seen.append(stored["7"].attributes)
        return {"7": ItemRecord(item_id="7", attributes={"price": 2})}

    worker.update(["7"], edit)
    assert (seen, list(worker.records)) == ([{"price": 1}], ["7"])
    worker.sync()
    assert len(worker.records) == 2000
    assert worker.read(["7"])["7"].attributes == {"price": 2}


@pytest.mark.parametrize("flag", ["hidden", "deleted", None])
@pytest.mark.parametrize("attribute", [True, False])
def test_an_attribute_is_not_taken_for_a_flag(flag, attribute):
    attributes = {"hidden": attribute, "deleted": attribute}
    record = ItemRecord(item_id="a", attributes=attributes, **({flag: True} if flag else {}))
    assert is_withdrawn(encode(record, 1)) == bool(flag)
