"""Real processes are stopped, frozen, wiped and killed."""

import http.client
import itertools
import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from tests.support.processes import RedisServer, Service, wait_until
from tests.support.shop import (
    AFTER_PRINTER,
    INK,
    add_version,
    listed_anywhere,
    new_ink,
    ok,
    recommended,
    refused,
    register,
    writable_copy,
)
from tigon_models.bundle.directory import ModelDirectory

DELETED = "alder-pro-ink-cartridge"
SLOW_REQUEST = AFTER_PRINTER | {"beam": 1000, "k": 500, "diversity": 0.5}


@pytest.fixture(scope="module")
def redis(needs_redis, tmp_path_factory):
    """It keeps its writes when it is killed, but never waits for a busy disk."""
    options = ("--appendonly", "yes", "--appendfsync", "no")
    with RedisServer(tmp_path_factory.mktemp("redis"), *options) as server:
        yield server


@pytest.fixture
def durable_redis(needs_redis, tmp_path):
    with RedisServer(tmp_path, durable=True) as server:
        yield server


@pytest.fixture(scope="module")
def directory(shop_model, tmp_path_factory):
    return ModelDirectory(writable_copy(shop_model, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def pair(directory, redis):
    settings = {"store": redis.url, "store_log_length": 20, "store_timeout_seconds": 1}
    with Service(directory.path, workers=2, **settings) as running:
        register(running.client, new_ink("early"))
        ok(running.client.delete(f"/items/{DELETED}"))
        clients = running.connect_to_each_worker().values()
        wait_until(lambda: all(map(is_intact, clients)))
        yield running


@pytest.fixture(scope="module")
def clients(pair):
    return list(pair.connect_to_each_worker().values())


def is_intact(client):
    return recommended(client, candidates=["early", DELETED]) == ["early"]


def assert_writes_flow(clients, item_id):
    wait_until(lambda: clients[0].post("/items", json={"items": [new_ink(item_id)]}).is_success)
    wait_until(lambda: recommended(clients[1], candidates=[item_id]))
    assert all(map(is_intact, clients))


@pytest.mark.parametrize(("fault", "repair"), [("kill", "start"), ("freeze", "thaw")])
def test_an_outage_refuses_writes_quickly_and_stops_nothing_else(
    pair, clients, redis, directory, fault, repair
):
    def write(client):
        started = time.monotonic()
        response = client.post("/items", json={"items": [new_ink("in-outage")]})
        return response, time.monotonic() - started

    writers = [pair.connect() for _ in range(12)]
    getattr(redis, fault)()
    try:
        with ThreadPoolExecutor(len(writers)) as pool:
            outcomes = pool.map(write, writers)
            assert all(map(is_intact, clients))
        for response, seconds in outcomes:
            assert "store" in refused(response, 503)
            assert response.headers["retry-after"]
            assert seconds < 2
        wait_until(lambda: pair.metric("tigon_replica_lag_seconds") > 1)
        wait_until(lambda: ok(clients[0].get("/readyz"))["store"] == "unavailable")
        directory.activate(version := add_version(directory.path))
        assert ok(clients[0].post("/model/reload"))["version"] == version
        assert all(map(is_intact, clients))
    finally:
        getattr(redis, repair)()
    wait_until(lambda: pair.metric("tigon_replica_lag_seconds") < 0.5)
    assert_writes_flow(clients, f"after-{fault}")


def test_a_redis_that_comes_back_empty_is_refilled(pair, clients, redis, directory):
    redis.kill()
    for path in (redis.folder / "appendonlydir").iterdir():
        path.unlink()
    redis.start()

    wait_until(lambda: pair.metric("tigon_store_resyncs_total", reason="lost") >= 2)
    assert "has lost writes" in pair.log()
    assert_writes_flow(clients, "after-wipe")
    assert not any(DELETED in listed_anywhere(client) for client in clients)
    with Service(directory.path, store=redis.url) as newcomer:
        assert is_intact(newcomer.client)


def test_a_worker_that_the_log_left_behind_catches_up(pair):
    (_, writer), (sleeper_id, sleeper_client) = pair.connect_to_each_worker().items()
    sleeper = next(worker for worker in pair.workers() if worker.pid == sleeper_id)
    sleeper.suspend()
    try:
        ok(writer.delete(f"/items/{INK}"))
        for price in range(25):
            ok(writer.patch("/items/early", json={"price": price}))
    finally:
        sleeper.resume()
    wait_until(lambda: ok(sleeper_client.get("/items/early"))["attributes"]["price"] == 24)
    assert INK not in listed_anywhere(sleeper_client)
    assert pair.metric("tigon_store_resyncs_total", reason="trimmed") >= 1
    assert "log was trimmed" in pair.log()


def test_a_worker_that_dies_in_an_outage_is_replaced_once_the_store_answers(pair, redis):
    (victim_id, _), (_, survivor) = pair.connect_to_each_worker().items()
    redis.kill()
    try:
        next(worker for worker in pair.workers() if worker.pid == victim_id).kill()
        wait_until(lambda: "Waiting for the store" in pair.log())
        assert is_intact(survivor)
    finally:
        redis.start()
    clients = pair.connect_to_each_worker()
    assert len(clients.keys() - {victim_id}) == 2
    assert all(map(is_intact, clients.values()))


@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_killing_everything_amid_writes_loses_no_acknowledged_item(request, shop_model, store):
    redis = request.getfixturevalue("durable_redis") if store == "redis" else None
    settings = {"store": redis.url} if redis else {}
    sent, acknowledged, numbers = [], [], itertools.count()

    def write(client):
        while (number := next(numbers)) < 10_000:
            sent.append(call := [f"{number}-{part}" for part in "ab"])
            try:
                response = client.post("/items", json={"items": list(map(new_ink, call))})
            except httpx.TransportError:
                return
            if response.is_success:
                acknowledged.extend(call)

    with Service(shop_model, workers=2, **settings) as service, ThreadPoolExecutor(4) as pool:
        clients = [c for _ in range(2) for c in service.connect_to_each_worker().values()]
        writers = pool.map(write, clients)
        wait_until(lambda: len(acknowledged) > 100)
        if redis:
            redis.kill()
        service.kill()
        list(writers)
        if redis:
            redis.start()

        client = service.start().client
        kept = {key for call in sent for key in call if client.get(f"/items/{key}").is_success}
    assert kept >= set(acknowledged)
    assert all((one in kept) == (other in kept) for one, other in sent)


def send(service, path, body, *, withheld=0):
    connection = http.client.HTTPConnection("127.0.0.1", service.port, timeout=60)
    body = json.dumps(body).encode()
    connection.request("POST", path, body[: len(body) - withheld], {"Content-Length": len(body)})
    return connection


def test_overload_is_refused_probes_answer_and_abandoned_work_is_dropped(shop_model):
    requests = [SLOW_REQUEST] * 4096  # still running, however long this process is held up
    with Service(shop_model, queue_size=2, max_batch_requests=len(requests)) as service:
        slow = [send(service, "/recommend/batch", {"requests": requests}) for _ in range(2)]
        wait_until(lambda: service.metric("tigon_queue_depth") == 2)
        for withheld in (0, 1):  # the refusal may come before the body's end
            asked_at = time.monotonic()
            connection = send(service, "/recommend", AFTER_PRINTER, withheld=withheld)
            response = connection.getresponse()
            assert response.status == 503
            assert b"queue is full" in response.read()
            connection.send(b"}" * withheld)
            connection.request("GET", "/healthz")  # the connection is held back for as long
            assert connection.getresponse().status == 200
            assert time.monotonic() - asked_at > 0.9 * int(response.headers["retry-after"]) > 0
            connection.close()
        for _ in range(2):
            refused(service.connect().post("/recommend", content="not parsed"), 503)

        for connection in slow:
            connection.close()
        wait_until(lambda: service.metric("tigon_errors_total", code="client_gone") == 2)
        assert recommended(service.client)
        assert service.metric("tigon_batch_size_sum") < len(requests)


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_the_requests_in_flight(shop_model, workers):
    def refuses_connections():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", service.port)) != 0

    with Service(shop_model, workers=workers) as service:
        ranking = send(service, "/recommend/batch", {"requests": [SLOW_REQUEST] * 20})
        writing = send(service, "/items", {"items": [new_ink("last")]}, withheld=1)
        service.connect_to_each_worker()  # so both connections have been accepted
        service.process.terminate()
        wait_until(refuses_connections)

        writing.send(b"}")
        assert writing.getresponse().status == 200
        assert len(json.load(ranking.getresponse())["results"]) == 20
        assert service.process.wait(60) == 0


def test_workers_outlive_their_files_and_share_them(pair, directory, tmp_path):
    clients = pair.connect_to_each_worker().values()
    wait_until(lambda: all(ok(c.get("/model"))["version"] == directory.current() for c in clients))
    before, saved = list(map(recommended, clients)), writable_copy(directory.path, tmp_path)
    for path in directory.path.rglob("*.*"):
        path.write_bytes(b"")  # as `cp` begins
    try:
        assert list(map(recommended, clients)) == before
        for number, client in enumerate(clients):
            register(client, new_ink(f"without-files-{number}"))
    finally:
        writable_copy(saved, directory.path)
    if psutil.LINUX:
        one, other = (
            {each.path for each in worker.memory_maps() if each.path.endswith(".npy")}
            for worker in pair.workers()
        )
        assert any(path.endswith("directions.npy") for path in one & other)
