"""What is particular to Redis, and to SQLite."""

import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from filelock import FileLock

from tests.support.processes import RedisServer, free_port, wait_until
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_service.errors import StoreError
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings


def replicate(url, **settings):
    return Replica(open_store(Settings(model_dir="unused", store=str(url), **settings)))


def put(replica, *item_ids, **fields):
    replica.update(
        item_ids, lambda stored: {key: ItemRecord(item_id=key, **fields) for key in stored}
    )


def keys_of(url):
    prefix = url.partition("prefix=")[2]
    return f"{prefix}:records", f"{prefix}:log"


def test_two_shops_share_one_redis(redis_url):
    one, other = replicate(redis_url), replicate(f"{redis_url}-other")
    put(one, "a")
    put(other, "b")
    one.sync()
    assert (set(one.records), set(other.records)) == ({"a"}, {"b"})


def test_redis_grows_with_items_and_not_with_writes(redis_url, shared_redis):
    replica = replicate(redis_url, store_log_length=100)
    sizes = []
    for _ in range(2):
        for _ in range(100):
            put(replica, *"abcdefghij", attributes={"title": "x" * 100})
        sizes.append(sum(shared_redis.client.memory_usage(key, 0) for key in keys_of(redis_url)))
    assert sizes[1] < 1.2 * sizes[0]


def test_sqlite_grows_with_items_and_not_with_writes(tmp_path):
    sizes = []
    for _ in range(2):
        replica = replicate(tmp_path / "store", store_log_length=100)
        for _ in range(30):
            put(replica, *map(str, range(100)), attributes={"title": "x" * 100})
        replica.store.close()
        sizes.append((tmp_path / "store").stat().st_size)
    assert sizes[1] < 1.2 * sizes[0]


@pytest.mark.parametrize("lost_keys", [slice(None), slice(1)], ids=["all", "evicted"])
def test_replicas_refill_a_wiped_redis_with_the_newest_records(redis_url, shared_redis, lost_keys):
    current, behind = replicate(redis_url), replicate(redis_url)
    put(current, "kept", "deleted")
    behind.sync()
    put(current, "deleted", deleted=True)
    expected = dict(current.records)
    shared_redis.client.delete(*keys_of(redis_url)[lost_keys])

    for replica in (behind, current, behind):
        replica.sync()
    assert behind.records == current.records == replicate(redis_url).records == expected


def test_a_replica_packs_embeddings_and_restores_them_bit_for_bit(redis_url, shared_redis):
    exact = np.random.default_rng(0).normal(size=65).astype(np.float32)
    vectors = {"exact": exact, "halved": exact.astype(np.float16).astype(np.float32)}
    vectors["too large"] = np.full(65, 1e6, np.float32)
    replica = replicate(redis_url)
    for item_id, vector in vectors.items():
        put(replica, item_id, embedding=vector)
    stored = replica.store.snapshot().records
    assert {key: len(stored[key]) - len(replica.records[key]) for key in vectors} == {
        "exact": 0,
        "halved": 129,
        "too large": 0,
    }
    assert replicate(redis_url).records == replica.records

    shared_redis.client.delete(*keys_of(redis_url))
    replica.sync()
    assert replica.store.snapshot().records == stored
    for item_id, record in replica.read(vectors).items():
        assert record.embedding.tobytes() == vectors[item_id].tobytes()


def test_a_redis_that_went_back_in_time_and_moved_on_is_repaired(needs_redis, tmp_path):
    with RedisServer(tmp_path, forgetful=True) as server:
        replica = replicate(server.url)
        put(replica, "a")
        server.client.save()
        put(replica, "a", deleted=True)
        server.kill()
        server.start()
        newcomer = replicate(server.url)
        assert not newcomer.read("a")["a"].deleted
        put(newcomer, "b", "c")

        replica.sync()
        newcomer.sync()
        assert newcomer.read("a")["a"].deleted
        assert replica.records == newcomer.records
        assert set(replica.records) == set("abc")


def test_a_promoted_replica_that_was_behind_and_trimmed_its_log_is_repaired(needs_redis, tmp_path):
    with RedisServer(tmp_path, forgetful=True) as server:
        replica, reasons = replicate(server.url), []
        replica.on_resync = reasons.append
        put(replica, "pruned", "kept")
        server.client.save()
        put(replica, "lost")
        put(replica, "deleted", deleted=True)
        server.kill()
        server.start()
        newcomer = replicate(server.url, store_log_length=2)
        newcomer.update(["pruned"], lambda _: {"pruned": None})
        put(newcomer, *"abcde")

        replica.sync()
        assert replicate(server.url).records.keys() == {"kept", "lost", "deleted", *"abcde"}
        assert reasons == ["trimmed", "lost"]


def test_a_write_that_a_failover_drops_before_it_is_read_back_is_repeated(redis_url, monkeypatch):
    replica = replicate(redis_url)
    monkeypatch.setattr(replica.store, "commit", lambda *_: monkeypatch.undo() or True)
    put(replica, "a")
    assert "a" in replicate(redis_url).records


def test_a_password_and_tls_work_through_the_url(needs_redis, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=test -addext"
    subprocess.run(
        [*request.split(), "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    options = ["--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key]
    with RedisServer(tmp_path, *options, "--tls-auth-clients", "no", "--requirepass", "p@ss/1"):
        url = f"rediss://:p%40ss%2F1@127.0.0.1:{port}/0"
        replica = replicate(f"{url}?ssl_ca_certs={certificate}&prefix=shop")
        put(replica, "a")
        assert set(replica.records) == {"a"}
        assert "p%40" not in replica.store.name

        with pytest.raises(StoreError, match="certificate"):
            replicate(url)
        with pytest.raises(StoreError, match="password") as caught:
            replicate(f"rediss://:mistyped@127.0.0.1:{port}/0?ssl_ca_certs={certificate}")
        assert "mistyped" not in str(caught.value)


@pytest.mark.parametrize(
    "url", ["postgres://:secret@db", "redis://:secret/1@127.0.0.1", "redis://127.0.0.1?secret=1"]
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(InputError, match=r"^store: ") as caught:
        open_store(Settings(model_dir="unused", store=url))
    assert "secret" not in str(caught.value)


def test_a_redis_store_of_a_newer_format_is_refused(redis_url, shared_redis):
    replicate(redis_url)
    shared_redis.client.hset(keys_of(redis_url)[0], "format", 2)
    with pytest.raises(StoreError, match="has format 2"):
        replicate(redis_url)


def test_a_sqlite_store_of_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "store")) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(StoreError, match="has format 2"):
        replicate(f"sqlite://{tmp_path}/store")


def test_sqlite_writers_take_turns_by_a_lock_file(tmp_path):
    replica = replicate(tmp_path / "store", store_timeout_seconds=0.05)
    with FileLock(tmp_path / "store.lock"), pytest.raises(StoreError, match="another writer"):
        put(replica, "a")
    put(replica, "b")
    assert set(replica.records) == {"b"}


def test_a_starting_worker_outwaits_another_that_is_creating_the_file(tmp_path, caplog):
    caplog.set_level("DEBUG", "filelock")
    with ThreadPoolExecutor(1) as pool, FileLock(tmp_path / "store.lock"):
        opening = pool.submit(replicate, tmp_path / "store", store_timeout_seconds=0.01)
        wait_until(lambda: opening.done() or caplog.text.count("not acquired") > 50)  # 1 ms each
    assert opening.result().records == {}


def test_a_queued_write_does_not_wait_out_a_second_poll_of_a_failed_store(tmp_path):
    replica, asked_at = replicate(tmp_path / "store"), time.monotonic()
    (tmp_path / "store").unlink()
    with pytest.raises(StoreError):
        replica.sync()
    with ThreadPoolExecutor(1) as pool, replica.lock:  # as the next poll holds it
        write = pool.submit(replica.update, ["a"], dict, asked_at=asked_at)
        assert isinstance(write.exception(timeout=30), StoreError)


def test_sqlite_acknowledges_no_write_to_a_removed_file(tmp_path):
    replica = replicate(tmp_path / "store")
    (tmp_path / "store").unlink()
    with pytest.raises(StoreError):
        put(replica, "a")
