"""Two workers on one Redis: shared items, metrics, retraining and supervision."""

import json
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.planted import open_ranker, registered
from tests.support.processes import Service, wait_until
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
from tigon_models.query import Selection
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings


@pytest.fixture(scope="module")
def directory(shop_model, tmp_path_factory):
    return ModelDirectory(writable_copy(shop_model, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def store(shared_redis):
    return f"{shared_redis.url}?prefix=two-workers"


@pytest.fixture(scope="module")
def service(directory, store):
    with Service(directory.path, "--workers", "2", store=store, model_poll_seconds=0.05) as running:
        yield running


@pytest.fixture
def clients(service):
    one, other = service.connect_to_each_worker().values()
    return one, other


def serving(clients, version):
    return all(ok(client.get("/model"))["version"] == version for client in clients)


def test_a_new_item_reaches_both_workers_within_a_second_and_outlives_them(service, clients):
    register(clients[0], new_ink("new-ink"))
    wait_until(lambda: all("new-ink" in recommended(c, mode="liger") for c in clients), seconds=1)
    tent = [{"item_id": "corvid-pro-tent", "timestamp": AFTER_PRINTER["now"] - 600}]
    assert "new-ink" not in recommended(clients[1], history=tent, mode="liger")

    assert service.stop() == 0
    for client in service.start().connect_to_each_worker().values():
        assert "new-ink" in recommended(client, mode="liger")


def test_hiding_and_deleting_reach_every_worker_and_outlast_a_swap(clients, directory):
    register(clients[0], new_ink("hidden-ink"), new_ink("deleted-ink"))
    hidden, deleted = ["hidden-ink", "alder-pro-tent"], ["deleted-ink", "alder-eco-tent"]
    gone = {*hidden, *deleted}
    wait_until(lambda: listed_anywhere(clients[1]) >= gone)

    changes = [{"item_id": item_id, "hidden": True} for item_id in hidden]
    ok(clients[0].patch("/items", json={"items": changes}))
    for item_id in deleted:
        ok(clients[0].delete(f"/items/{item_id}"))
    wait_until(lambda: not recommended(clients[1], candidates=list(gone)), seconds=1)
    assert not any(listed_anywhere(client) & gone for client in clients)

    directory.activate(version := add_version(directory.path))
    assert ok(clients[0].post("/model/reload"))["version"] == version
    wait_until(lambda: serving(clients, version))
    assert not any(listed_anywhere(client) & gone for client in clients)


def test_patches_through_different_workers_never_undo_each_other(clients):
    register(clients[0], {"item_id": "contested"})

    def patch(number):
        ok(clients[number % 2].patch("/items/contested", json={f"field-{number}": number}))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(patch, range(40)))
    assert len(ok(clients[0].patch("/items/contested", json={}))["attributes"]) == 40


def test_another_server_on_the_same_redis_is_a_replica(clients, directory, store):
    with Service(directory.path, store=store) as replica:
        register(replica.client, new_ink("from-afar"))
        wait_until(lambda: all(c.get("/items/from-afar").is_success for c in clients), seconds=1)


def test_swaps_and_a_rollback_lose_no_request_and_no_write(service, clients, directory):
    first, second = directory.current(), add_version(directory.path)
    written = []

    def traffic_until(version):
        def step():
            written.append(register(clients[0], new_ink(f"mid-swap-{len(written)}"))[0]["item_id"])
            answers = [ok(client.post("/recommend", json=AFTER_PRINTER)) for client in clients]
            return all(answer["model_version"] == version for answer in answers)

        wait_until(step)
        for client in clients:
            wait_until(
                lambda c=client: len(recommended(c, candidates=written, k=999)) == len(written)
            )

    directory.activate(second)
    traffic_until(second)
    directory.rollback()
    traffic_until(first)
    wait_until(lambda: service.metric("tigon_model_info", version=first) == 2)
    assert len([sample for sample in service.samples() if sample.name == "tigon_model_info"]) == 1


def test_a_bad_bundle_is_refused_and_the_old_one_goes_on(service, clients, directory):
    good, bad = directory.current(), add_version(directory.path)
    (directory.peek(bad).path / "item_ids.json").write_text("[]")
    pointer = directory.path / "current.json"
    draft = pointer.with_name("draft")
    draft.write_text(json.dumps(json.loads(pointer.read_text()) | {"version": bad}))
    draft.replace(pointer)

    wait_until(lambda: service.metric("tigon_model_loads_total", outcome="refused") == 2)
    assert "item_ids.json" in refused(clients[0].post("/model/reload"), 409)
    assert "Refused the current version" in service.log()
    assert serving(clients, good)
    assert all(INK in recommended(client) for client in clients)
    directory.activate(good)


def test_items_are_embedded_again_when_the_encoder_changes(clients, directory, store, story_model):
    item = new_ink("re-embedded", category="lens")  # a text column of the stories alone
    register(clients[0], item)
    replica = Replica(open_store(Settings(model_dir="unused", store=store)))

    def stored_encoder():
        replica.sync()
        return replica.read(["re-embedded"])["re-embedded"].encoder

    def check_against_a_fresh_embedding():
        ranker = open_ranker(directory.path)
        (fresh,) = ranker.embedder.embed([item]).astype("float16").astype("float32")  # as stored
        stored = registered(
            "re-embedded", item, embedding=fresh, encoder=ranker.embedder.fingerprint
        )
        ranker.catalogue.apply(ranker.catalogue.prepare([stored]))
        warm = ranker.catalogue.item_ids[:10]
        expected = ranker.similar("re-embedded", Selection(k=3, candidates=warm)).items
        wait_until(lambda: serving(clients, directory.current()))
        for client in clients:
            body = {"item_id": "re-embedded", "k": 3, "candidates": warm}
            scores = [each["score"] for each in ok(client.post("/similar", json=body))["items"]]
            assert scores == pytest.approx([each.score for each in expected], abs=1e-3)
        wait_until(lambda: stored_encoder() == ranker.embedder.fingerprint)

    first_encoder = stored_encoder()
    directory.activate(add_version(directory.path, story_model()))
    check_against_a_fresh_embedding()
    assert stored_encoder() != first_encoder
    directory.rollback()
    check_against_a_fresh_embedding()


def test_metrics_add_up_over_workers(service, clients):
    def totals():
        return [
            service.metric("tigon_request_duration_seconds_count", route="/recommend"),
            service.metric("tigon_stage_duration_seconds_count", stage="prepare"),
            service.metric("tigon_batch_size_sum"),
            service.metric("tigon_results_total", source="popular"),
            service.metric("tigon_fallbacks_total"),
            service.metric("tigon_unknown_items_total"),
            service.metric("tigon_errors_total", route="/recommend", code="invalid_request"),
        ]

    before = totals()
    for client in clients:
        recommended(client, history=[{"item_id": name, "timestamp": 0} for name in "xyz"], k=7)
        refused(client.post("/recommend", json={}), 422)
        ok(client.get("/healthz"))  # a request is counted just after it is answered
    assert [new - old for new, old in zip(totals(), before, strict=True)] == [4, 2, 2, 14, 2, 6, 2]
    cold_items = ok(clients[0].get("/model"))["cold_items"]
    wait_until(lambda: service.metric("tigon_cold_items") == cold_items)


def test_a_dead_worker_is_replaced_and_leaves_no_gauge_behind(service):
    victim, survivor = service.workers()
    victim.kill()
    wait_until(lambda: set(service.workers()) - {victim, survivor})
    (newcomer,) = set(service.workers()) - {survivor}
    wait_until(lambda: any(record["worker"] == newcomer.pid for record in service.log_records()))
    assert service.connect_to_each_worker().keys() == {survivor.pid, newcomer.pid}
    service.client = service.connect()
    assert service.metric("tigon_workers") == 2


def test_workers_stop_when_their_supervisor_is_killed(service):
    def has_ended(worker):
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    workers = service.workers()
    service.process.kill()
    service.process.wait()
    wait_until(lambda: all(map(has_ended, workers)))
