"""What every store promises, through the replica that workers use."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

from tigon_models.catalogue.items import ItemRecord
from tigon_service.errors import StoreError
from tigon_service.items.replica import Replica
from tigon_service.items.stores.base import HistoryLost, LogTrimmed, Write
from tigon_service.items.stores.encoding import decode, encode
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings

LOG_LENGTH = 8


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def connect(request, tmp_path):
    """Each call opens the same store anew, as another worker would."""
    url = None if request.param == "sqlite" else request.getfixturevalue(f"{request.param}_url")
    settings = Settings(
        model_dir=tmp_path / "model",
        store=url,
        store_log_length=LOG_LENGTH,
    )
    with ExitStack() as stores:
        yield lambda: stores.enter_context(closing(open_store(settings)))


def put(replica, item_id, **fields):
    replica.update([item_id], lambda _: {item_id: ItemRecord(item_id=item_id, **fields)})


def test_a_record_comes_back_exactly(connect):
    fields = {
        "attributes": {"title": "Crème 🧴", "sizes": [1, 2.5], "gone": None, "new": True},
        "registered_at": 1_700_000_000,
        "hidden": True,
        "encoder": "hashed",
    }
    embedding = np.array([0.1, -3e-20, 7], dtype=np.float32)
    put(Replica(connect()), "a", embedding=embedding, **fields)

    (record,) = connect().snapshot().decoded()
    assert replace(record, embedding=None) == ItemRecord(item_id="a", **fields)
    assert record.embedding.tolist() == embedding.tolist()


def test_any_text_is_an_id_of_its_own(connect):
    item_ids = ["a", "A", "a ", "a\0b", "a\0c", "007", "7", "*", "epoch", "a/b\n", "é", "e\u0301"]
    writer, reader = Replica(connect()), Replica(connect())
    for item_id in item_ids:
        put(writer, item_id, attributes={"name": item_id})
        reader.sync()

    for replica in (reader, Replica(connect())):
        names = {key: item.attributes["name"] for key, item in replica.read(item_ids).items()}
        assert names == {item_id: item_id for item_id in item_ids}
        assert len(replica.records) == len(item_ids)


def test_the_log_gives_only_what_changed_with_removals(connect):
    store = connect()
    writer = Replica(store)
    for item_id in "abc":
        put(writer, item_id)
    since = writer.position
    put(writer, "a", hidden=True)
    put(writer, "a", deleted=True)
    writer.update(["b"], lambda _: {"b": None})

    delta = store.changes(since)
    assert delta.records.keys() == {"a", "b"}
    assert decode("a", delta.records["a"]).deleted
    assert delta.records["b"] is None
    assert store.changes(delta.position).records == {}


def test_a_commit_is_all_or_nothing(connect):
    replica = Replica(connect())
    put(replica, "taken")
    before = replica.store.snapshot()
    writes = [Write(key, None, encode(ItemRecord(item_id=key), 1)) for key in ("free", "taken")]

    assert not replica.store.commit(before.position.epoch, writes)
    assert not replica.store.commit("another epoch", writes[:1])
    assert replica.store.snapshot() == before
    assert replica.store.commit(before.position.epoch, writes[:1])


def test_concurrent_edits_of_one_item_all_count(connect):
    replicas = [Replica(connect()) for _ in range(4)]
    put(replicas[0], "a", attributes={"count": 0})

    def increment(stored):
        return {
            "a": replace(stored["a"], attributes={"count": stored["a"].attributes["count"] + 1})
        }

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda replica: replica.update(["a"], increment), replicas * 20))

    assert connect().snapshot().decoded()[0].attributes == {"count": 80}


def test_an_edit_that_was_overtaken_runs_again(connect):
    slow, quick = Replica(connect()), Replica(connect())
    seen = []

    def edit(stored):
        seen.append(stored["a"] and stored["a"].hidden)
        if len(seen) == 1:
            put(quick, "a", hidden=True)
        return {"a": replace(stored["a"] or ItemRecord(item_id="a"), attributes={"price": 2})}

    slow.update(["a"], edit)
    assert seen == [None, True]
    assert slow.read("a")["a"] == ItemRecord(item_id="a", attributes={"price": 2}, hidden=True)


def test_a_replica_behind_a_trimmed_log_says_so_and_catches_up(connect, caplog):
    writer, behind = Replica(connect()), Replica(connect())
    put(writer, "pruned")
    behind.sync()
    writer.update(["pruned"], lambda _: {"pruned": None})
    put(writer, "deleted", deleted=True)
    for number in range(LOG_LENGTH):
        put(writer, "busy", attributes={"price": number})
    with pytest.raises(LogTrimmed):
        behind.store.changes(behind.position)
    told = {}
    behind.on_change = told.update

    behind.sync()
    assert behind.records == writer.records
    assert told == writer.records | {"pruned": None}
    assert "trimmed" in caplog.text


def test_a_commit_longer_than_the_log_arrives_whole(connect):
    writer, reader = Replica(connect()), Replica(connect())
    item_ids = [str(number) for number in range(3 * LOG_LENGTH)]
    writer.update(item_ids, lambda stored: {key: ItemRecord(item_id=key) for key in stored})
    reader.sync()
    assert reader.records.keys() == set(item_ids)


def test_a_position_from_another_history_is_noticed(connect):
    replica = Replica(connect())
    put(replica, "a")
    past = replica.position
    put(replica, "b")
    for position in (
        past._replace(epoch="wiped"),
        past._replace(commit="diverged"),
        past._replace(sequence=99),
    ):
        with pytest.raises(HistoryLost):
            replica.store.changes(position)


def test_a_record_of_a_newer_format_is_refused():
    with pytest.raises(StoreError, match="format 2"):
        decode("a", b"\2" + encode(ItemRecord(item_id="a"), 1)[1:])
