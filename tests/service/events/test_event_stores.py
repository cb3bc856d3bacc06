"""What is particular to SQLite, to one Redis, to Cluster and to Sentinel."""

import sqlite3
from contextlib import closing, suppress

import pytest

from tests.support.processes import RedisServer, free_port, wait_until
from tests.support.redis_groups import RedisCluster, wait_for_replica
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_service.errors import StoreError
from tigon_service.events.event import Event
from tigon_service.events.stores.base import START, StreamLost
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings

USER = "ada@example.org"


def settings(url, seconds=10):
    return Settings(model_dir="unused", store=str(url), store_timeout_seconds=seconds)


def crowd(item_id, size=100):
    return [Event(item_id, 1, f"user-{number}") for number in range(size)]


def put(replica, item_id):
    replica.update([item_id], lambda _: {item_id: ItemRecord(item_id=item_id)})


def retry(action):
    def succeeds():
        with suppress(StoreError):
            action()
            return True

    wait_until(succeeds)


def test_no_byte_of_an_erased_user_stays_in_sqlite(tmp_path):
    store = open_event_store(settings(tmp_path / "store"))
    store.append([*crowd("a"), *(Event(f"secret-{n}", n, USER) for n in range(200))])
    store.erase(USER)
    contents = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"user-7" in contents
    assert USER.encode() not in contents
    assert b"secret" not in contents


def test_a_full_redis_refuses_events_but_erases_them(needs_redis, tmp_path):
    with RedisServer(tmp_path, "--rdbcompression", "no") as server:
        store = open_event_store(settings(server.url))
        store.append([*crowd("a"), Event("secret", 1, USER)])
        server.client.config_set("maxmemory", 1)
        with pytest.raises(StoreError, match="maxmemory") as caught:
            store.append([Event("b", 2, USER)])
        assert USER not in str(caught.value)
        assert store.erase(USER) == 1
        server.client.save()
    contents = (tmp_path / "dump.rdb").read_bytes()
    assert b"user-7" in contents
    assert USER.encode() not in contents
    assert b"secret" not in contents


def test_a_crash_loses_no_acknowledged_event(needs_redis, tmp_path):
    with RedisServer(tmp_path, durable=True) as server:
        store = open_event_store(settings(server.url))
        store.append(crowd("a"))
        position = store.position()
        server.kill()
        with pytest.raises(StoreError):
            store.histories([USER])
        server.start()
        retry(store.position)
        assert not any(store.append(crowd("a")))
        assert store.read(position).entries == []


def test_a_reader_notices_a_redis_that_went_back_and_moved_on(needs_redis, tmp_path):
    with RedisServer(tmp_path) as server:
        store = open_event_store(settings(server.url))
        store.append(crowd("kept"))
        server.client.save()
        store.append(crowd("lost"))
        position = store.position()
        server.kill()
        server.start()
        retry(lambda: store.append(crowd("later", 200)))
        with pytest.raises(StreamLost):
            store.read(position)


def test_a_reader_notices_an_erasure_that_was_undone(needs_redis, tmp_path):
    with RedisServer(tmp_path) as server:
        store = open_event_store(settings(server.url))
        store.append(crowd("a"))
        server.client.save()
        store.erase("user-7")
        position = store.position()
        server.kill()
        server.start()
        with pytest.raises(StreamLost):
            retry(lambda: store.read(position))


def test_a_newer_format_is_refused(redis_url, shared_redis, tmp_path):
    shared_redis.client.hset(f"{redis_url.partition('prefix=')[2]}:events:head", "format", 2)
    open_event_store(settings(tmp_path / "store")).close()
    with closing(sqlite3.connect(tmp_path / "store")) as database, database:
        database.execute("UPDATE event_head SET format = 2")
    for url in (redis_url, tmp_path / "store"):
        with pytest.raises(StoreError, match="events of format 2"):
            open_event_store(settings(url)).histories([USER])


def test_a_demoted_primary_is_connected_to_anew(needs_redis, tmp_path):
    with RedisServer(tmp_path) as server:
        store = open_event_store(settings(server.url))
        store.append(crowd("a"))
        server.client.replicaof("127.0.0.1", free_port())
        before = server.client.info()["total_connections_received"]
        with pytest.raises(StoreError, match="read only"):
            store.append(crowd("b"))
        assert server.client.info()["total_connections_received"] == before + 1


@pytest.mark.parametrize(
    "url",
    [
        "redis+sentinel://:secret@127.0.0.1:1",
        "redis+sentinel://:secret@127.0.0.1:1,127.0.0.1:x/shop",
        "redis+cluster://:secret@127.0.0.1:1/3",
        "redis+cluster://:secret@127.0.0.1:1?min_replicas=1",
    ],
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(InputError, match=r"^store: expected") as caught:
        open_event_store(settings(url))
    assert "secret" not in str(caught.value)


def test_a_cluster_named_as_one_redis_says_so(shared_cluster):
    with pytest.raises(StoreError, match=r"redis\+cluster://"):
        open_event_store(settings(shared_cluster.primaries[0].url)).append(crowd("a"))


def test_a_cluster_spreads_users_and_outlives_a_node(needs_redis, tmp_path):
    with RedisCluster(tmp_path, replicated=True) as cluster:
        store = open_event_store(settings(cluster.url))
        items = Replica(open_store(settings(cluster.url)))
        store.append(crowd("a", 900))
        put(items, "a")
        position = store.position()
        assert all(250 < node.client.dbsize() < 450 for node in cluster.primaries)

        wait_for_replica(cluster.primaries[-1])
        cluster.primaries[-1].kill()
        with pytest.raises(StoreError) as caught:
            store.append(crowd("b"))
        assert "user-" not in str(caught.value)
        cluster.replica.client.execute_command("CLUSTER FAILOVER", "TAKEOVER")
        retry(lambda: store.append(crowd("b")))
        retry(lambda: put(items, "b"))

        assert [entry.earlier for entry in store.read(position).entries] == [["a"]] * 100
        assert set(Replica(open_store(settings(cluster.url))).records) == {"a", "b"}


def test_both_stores_follow_a_sentinel_failover(sentinel_group):
    url = sentinel_group.url
    store, items = open_event_store(settings(url)), Replica(open_store(settings(url)))
    careful = open_event_store(settings(f"{url}?min_replicas=1", seconds=2))
    put(items, "a")
    retry(lambda: careful.append(crowd("a")))
    position = store.position()

    sentinel_group.fail_over()
    retry(lambda: store.append(crowd("b")))
    retry(lambda: put(items, "b"))

    assert len(store.read(START).entries) == 200
    assert [entry.earlier for entry in store.read(position).entries] == [["a"]] * 100
    assert set(Replica(open_store(settings(sentinel_group.primary.url))).records) == {"a", "b"}
    with pytest.raises(StoreError, match="min_replicas=1"):
        careful.append(crowd("c"))
