"""Two workers on a real Redis, which hangs and crashes."""

from contextlib import closing

import pytest

from tests.support.processes import RedisServer, Service, wait_until
from tests.support.shop import (
    INK,
    LATER,
    add_version,
    counted,
    event,
    ok,
    record,
    refused,
    without_id,
    writable_copy,
)
from tigon_models.bundle.directory import ModelDirectory
from tigon_service.events.joining import NO_HISTORY
from tigon_service.events.snapshots import snapshot_name
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

ANN = {"user_id": "ann-private", "now": LATER + 600}


@pytest.fixture(scope="module")
def redis(needs_redis, tmp_path_factory):
    options = ("--appendonly", "yes", "--appendfsync", "no")
    with RedisServer(tmp_path_factory.mktemp("redis"), *options) as server:
        yield server


def ask(client, **fields):
    return without_id(ok(client.post("/recommend", json=ANN | fields)))


def test_a_hung_store_holds_up_no_list(shop_model, redis):
    """The store's own timeout is longer than the client's, so waiting for it would fail."""
    waits = {"store_timeout_seconds": 99, "history_timeout_seconds": 0.25}
    with Service(shop_model, store=f"{redis.url}?prefix=hung", **waits) as service:
        client = service.client
        record(client, event(ANN["user_id"]))
        expected = wait_until(lambda: not (answer := ask(client))["warnings"] and answer)
        redis.freeze()
        try:
            answers = [ask(client) for _ in range(20)]
            assert {(a["fallback"], *a["warnings"]) for a in answers} == {(True, NO_HISTORY)}
            history = [{"item_id": INK, "timestamp": LATER}]
            assert not ask(client, history=history)["fallback"]
            assert ask(client, user_id=None, history=history)["warnings"] == []
            assert service.metric("tigon_missing_histories_total") >= 21
        finally:
            redis.thaw()
        wait_until(lambda: ask(client) == expected)


def test_counts_outlast_a_crash_a_swap_and_a_restart(shop_model, redis, tmp_path):
    directory = ModelDirectory(writable_copy(shop_model, tmp_path / "model"))
    events = [event(ANN["user_id"], seconds=-3600 * n) for n in range(6)]
    settings = {"store": redis.url, "snapshot_seconds": 0.1, "model_poll_seconds": 0.05}
    with Service(directory.path, workers=2, **settings) as service:
        one, other = clients = list(service.connect_to_each_worker().values())
        record(one, *events[:3])
        assert len(ok(other.get("/users/ann-private"))["events"]) == 3
        wait_until(lambda: counted(other) == 3)

        redis.kill()
        assert ask(one)["warnings"] == [NO_HISTORY]
        refused(one.post("/events", json={"events": events}), 503)
        refused(other.delete("/users/ann-private"), 503)
        wait_until(lambda: service.metric("tigon_counts_lag_seconds") > 0.5)
        directory.activate(version := add_version(directory.path))
        wait_until(lambda: all(ok(c.get("/model"))["version"] == version for c in clients))

        redis.start()
        wait_until(lambda: [counted(client) for client in clients] == [3, 3])
        wait_until(lambda: other.post("/events", json={"events": events}).is_success)
        wait_until(lambda: [counted(client) for client in clients] == [6, 6])
        assert "private" not in service.log()
        with closing(open_event_store(Settings(model_dir="unused", store=redis.url))) as store:
            wait_until(lambda: store.load_blob(snapshot_name(directory.open())))
        service.kill()

    with Service(directory.path, **settings) as service:
        assert counted(service.client) == 6
        assert "start from a snapshot" in service.log()
