"""What is particular to SQLite, and to one Redis."""

import random
import shutil
import sqlite3
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from tests.released.redis_contents import write_contents
from tests.released.release import RELEASES, Release
from tests.support.processes import TIGON, RedisServer, free_port, wait_until
from tigon_models.errors import InputError
from tigon_service.errors import StoreError, WritesRefused
from tigon_service.events.event import Event
from tigon_service.events.stores.base import StreamLost
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings

USER = "ada@example.org"


def settings(url, seconds=10):
    return Settings(model_dir="unused", store=str(url), store_timeout_seconds=seconds)


def crowd(item_id, size=100):
    return [Event(item_id, 1, f"user-{number}") for number in range(size)]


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


def test_no_byte_stays_of_many_erased_users(tmp_path):
    """Pages split and join meanwhile, which moves rows and may leave copies of them."""
    store, draw = open_event_store(settings(tmp_path / "store")), random.Random(1)
    names = [f"<{draw.randbytes(draw.randint(8, 100)).hex()}>" for _ in range(200)]
    for start in range(0, 2000, 200):
        store.append([Event(f"i{n}", n, draw.choice(names)) for n in range(start, start + 200)])
    for visitor_id, user_id in zip(names[:20], names[20:], strict=False):
        store.merge(user_id, visitor_id)
    for user_id in names[20:100]:
        store.erase(user_id)
    store.append([Event("a", 1, name.replace("<", "[")[:-1] + "]") for name in names[:50]])
    contents = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert [name.encode() in contents for name in names] == [False] * 100 + [True] * 100
    assert store.count_histories() == 150


def test_an_erasure_is_not_acknowledged_while_a_reader_keeps_its_bytes(tmp_path):
    store = open_event_store(settings(tmp_path / "store", seconds=0.01))
    store.append([Event("a", 1, USER)])
    with closing(sqlite3.connect(tmp_path / "store")) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM events").fetchall()
        with pytest.raises(StoreError, match="keeps the deleted bytes"):
            store.erase(USER)
    store.erase(USER)
    assert not any(USER.encode() in path.read_bytes() for path in tmp_path.iterdir())


def test_only_its_owner_can_read_a_store_or_a_released_one(tmp_path):
    def modes():
        return {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}

    ends = "", "-wal", "-shm", ".lock", ".reserve", ".pending"
    private = {f"store{end}": 0o600 for end in ends}
    store = open_event_store(settings(tmp_path / "store"))
    store.check_writable()
    assert modes() == private
    for path in tmp_path.iterdir():
        path.chmod(0o644)
    open_store(settings(tmp_path / "store")).close()
    assert modes() == private


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_workers_that_start_at_once_migrate_a_released_store(kind, tmp_path, request):
    folder, url = RELEASES / "2b579af" / "traffic", tmp_path / "store"
    if kind == "sqlite":
        shutil.copyfile(folder / "store.db", url)
    else:
        request.getfixturevalue("needs_redis")
        server = RedisServer(tmp_path).start()
        request.addfinalizer(server.__exit__)
        contents = Release(folder.parent).document("traffic/redis-contents")
        write_contents(server.client, contents)
        url = server.url
    patient = settings(url).model_copy(update={"event_retention_days": 100_000})

    def resend(_):
        """With fields that the release didn't keep, as when the same file is imported again."""
        store = open_event_store(patient)
        events = [each for block in store.scan() for each in block if each.item_id != "new"]
        resent = [each._replace(received_at=None, rating=5.0) for each in events]
        return len(events), sum(store.append([*resent, Event("new", 1, USER)]))

    with ThreadPoolExecutor(4) as pool:
        found, new = zip(*pool.map(resend, range(4)), strict=True)
    assert min(found) == max(found) > 20
    assert sum(new) == 1


@pytest.mark.parametrize(
    ("setting", "value", "remedy"),
    [("appendonly", "no", "appendonly yes"), ("maxmemory-policy", "volatile-lru", "noeviction")],
)
def test_a_redis_that_loses_writes_is_refused(needs_redis, tmp_path, setting, value, remedy):
    with RedisServer(tmp_path) as server:
        store, items = open_event_store(settings(server.url)), open_store(settings(server.url))
        store.append(crowd("a"))
        epoch = items.snapshot().position.epoch
        server.client.config_set(setting, value)
        for refused in (
            store.check_writable,
            items.check_durable,
            lambda: store.append(crowd("b")),
            lambda: open_event_store(settings(server.url)).append(crowd("b")),
            lambda: items.commit(epoch, []),
        ):
            with pytest.raises(WritesRefused, match=f"{remedy}.*durable=false"):
                refused()
        assert len(store.events_of("user-7")) == 1
        assert all(open_event_store(settings(f"{server.url}?durable=false")).append(crowd("b")))


def test_the_service_does_not_start_on_a_stock_redis(needs_redis, shop_model, tmp_path):
    with RedisServer(tmp_path, forgetful=True) as server:
        command = [*TIGON, "serve", shop_model, "--port=0", "--store", server.url.split("?")[0]]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "appendonly yes" in done.stderr


def test_a_full_redis_refuses_events_but_erases_them(needs_redis, tmp_path):
    with RedisServer(tmp_path, "--rdbcompression", "no", forgetful=True) as server:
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
    with RedisServer(tmp_path, forgetful=True) as server:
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
    with RedisServer(tmp_path, forgetful=True) as server:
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
    shared_redis.client.hset(f"{redis_url.partition('prefix=')[2]}:events:head", "format", 3)
    open_event_store(settings(tmp_path / "store")).close()
    with closing(sqlite3.connect(tmp_path / "store")) as database, database:
        database.execute("UPDATE event_head SET format = 3")
    for url in (redis_url, tmp_path / "store"):
        with pytest.raises(StoreError, match="events of format 3"):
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
        "redis+cluster://:secret@127.0.0.1:1?min_replicas=-1",
        "redis://:secret@127.0.0.1:1?durable=perhaps",
    ],
)
def test_a_bad_url_is_refused_without_quoting_it(url):
    with pytest.raises(InputError, match=r"^store: expected") as caught:
        open_event_store(settings(url))
    assert "secret" not in str(caught.value)


def test_a_cluster_named_as_one_redis_says_so(shared_cluster):
    with pytest.raises(StoreError, match=r"redis\+cluster://"):
        open_event_store(settings(shared_cluster.primaries[0].url)).append(crowd("a"))
