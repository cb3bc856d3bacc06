"""A store that is full or read-only: `/readyz` names it, deletions pass, and it recovers."""

import itertools
import os
import shutil
import subprocess
from contextlib import closing

import psutil
import pytest

from tests.support.processes import RedisServer, Service, wait_until
from tests.support.shop import INK, event, new_ink, ok, recommended, record, refused, register
from tigon_models.catalogue.items import ItemRecord
from tigon_service.errors import WritesRefused
from tigon_service.events.event import Event
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings


def await_state(service, state):
    wait_until(lambda: ok(service.client.get("/readyz"))["store"] == state, seconds=20)
    assert service.metric("tigon_store_state", state=state) == service.metric("tigon_store_state")


def assert_refuses_writes(service, cause):
    client = service.client
    assert cause in refused(client.post("/items", json={"items": [new_ink("late")]}), 503)
    assert cause in refused(client.post("/events", json={"events": [event("late")]}), 503)
    assert recommended(client)


def assert_recovers(service):
    await_state(service, "ok")
    register(service.client, new_ink("late"))
    assert record(service.client, event("late"))["recorded"] == 1


def test_a_redis_at_maxmemory_and_then_a_replica(needs_redis, shop_model, tmp_path):
    with RedisServer(tmp_path) as redis, Service(shop_model, store=redis.url) as service:
        client = service.client
        register(client, new_ink("early"))
        redis.client.config_set("maxmemory", 1)
        await_state(service, "full")  # before any write has failed
        assert_refuses_writes(service, "is full")
        for item_id in ("early", INK):
            ok(client.delete(f"/items/{item_id}"))
        assert recommended(client, candidates=["early", INK]) == []
        ok(client.delete("/users/ann"))
        redis.client.config_set("maxmemory", 0)

        with RedisServer(tmp_path / "primary", "--requirepass", "so that it never syncs") as other:
            redis.client.replicaof("127.0.0.1", other.port)
            await_state(service, "read_only")
            assert_refuses_writes(service, "is read-only")
            redis.client.replicaof("NO", "ONE")
        assert_recovers(service)


@pytest.mark.skipif(not psutil.LINUX, reason="sets another process's limits")
def test_a_sqlite_file_that_may_not_grow(shop_model, tmp_path):
    with Service(shop_model, store=tmp_path / "store") as service:
        client, (worker,) = service.client, service.workers()
        register(client, *(new_ink(str(n), notes="x" * 3000) for n in range(200)))
        record(client, event("ann"))
        limit = worker.rlimit(psutil.RLIMIT_FSIZE)
        worker.rlimit(psutil.RLIMIT_FSIZE, ((tmp_path / "store-wal").stat().st_size, limit[1]))
        await_state(service, "full")
        assert_refuses_writes(service, "is full")
        ok(client.delete("/items/0"))
        assert ok(client.delete("/users/ann"))["erased"] == 1
        worker.rlimit(psutil.RLIMIT_FSIZE, limit)
        assert_recovers(service)


@pytest.fixture
def small_disk(tmp_path):
    command = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path]
    if not psutil.LINUX or subprocess.run(command, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def fill(disk):
    with (disk / "filler").open("ab", buffering=0) as file:
        file.write(bytes(shutil.disk_usage(disk).free))


def test_a_full_disk_still_takes_deletions_and_a_restart(small_disk):
    settings = Settings(model_dir="unused", store=str(small_disk / "store"))

    def put(replica, item_id, **fields):
        replica.update([item_id], lambda _: {item_id: ItemRecord(item_id=item_id, **fields)})

    with closing(open_store(settings)) as items, closing(open_event_store(settings)) as events:
        items.check_writable()
        events.append([Event(str(n), n, f"user-{n % 20}") for n in range(1000)])
    fill(small_disk)
    with closing(open_store(settings)) as items, closing(open_event_store(settings)) as events:
        replica = Replica(items)
        for number in range(20):
            fill(small_disk)
            with pytest.raises(WritesRefused, match="is full"):
                for attempt in itertools.count():
                    put(replica, f"new-{attempt}", attributes={"notes": os.urandom(9000).hex()})
            put(replica, str(number), deleted=True)
            assert events.erase(f"user-{number}") == 50
        fill(small_disk)
        with pytest.raises(WritesRefused, match="is full"):
            items.check_writable()
        (small_disk / "filler").unlink()
        items.check_writable()


def test_a_read_only_disk_is_named(tmp_path, monkeypatch):
    """A file system with open files can't be made read-only, so its error is played back."""
    replica = Replica(open_store(Settings(model_dir="unused", store=str(tmp_path / "store"))))

    def refuse(*arguments, **options):
        raise OSError(30, "Read-only file system")

    monkeypatch.setattr(os, "open", refuse)
    for write in (
        replica.store.check_writable,
        lambda: replica.update(["a"], lambda _: {"a": ItemRecord(item_id="a")}),
    ):
        with pytest.raises(WritesRefused, match="is read-only") as caught:
            write()
        assert caught.value.state == "read_only"
    replica.sync()
