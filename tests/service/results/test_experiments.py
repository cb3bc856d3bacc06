"""`tigon experiment`, against running services."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import Service, wait_until
from tests.support.shop import AFTER_PRINTER, INK, add_version, event, ok, record, refused
from tigon_models.bundle.directory import ModelDirectory
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

USERS = [f"user-{number}" for number in range(200)]


@pytest.fixture
def versions(model_dir):
    """The variant, and the current version."""
    return add_version(model_dir), ModelDirectory(model_dir).current()


def ask_all(client, **fields):
    requests = [{"user_id": user_id, "k": 1} | fields for user_id in USERS]
    return ok(client.post("/recommend/batch", json={"requests": requests}))["results"]


def served(client):
    return [answer["model_version"] for answer in ask_all(client)]


def test_a_user_keeps_their_version_on_every_worker_and_through_a_restart(
    model_dir, versions, run_tigon
):
    variant, control = versions
    assert run_tigon("experiment", "start", model_dir, variant, "--share", 0.3).status == 0
    with Service(model_dir, workers=2) as service:
        first, second = map(served, service.connect_to_each_worker().values())
        assert first == second
        assert 30 < first.count(variant) < 90  # over four standard deviations
        assert ok(service.client.post("/recommend", json=AFTER_PRINTER))["model_version"] == control
        service.kill()
        assert served(service.start().client) == first


def test_the_report_finds_the_better_version_and_promoting_it_fails_no_request(
    model_dir, versions, run_tigon, tmp_path
):
    (variant, control), store, done = versions, tmp_path / "store.sqlite", threading.Event()

    def keep_asking(client):
        while not done.is_set():
            served(client)

    with Service(model_dir, store=store) as service, ThreadPoolExecutor() as pool:
        client = service.client
        run_tigon("experiment", "start", model_dir, variant, "--share", 0.5)
        wait_until(lambda: variant in served(client))
        answers, now = ask_all(client), int(time.time())
        clicks = [
            event(user_id, INK, timestamp=now, recommendation_id=answer["recommendation_id"])
            for number, (user_id, answer) in enumerate(zip(USERS, answers, strict=True))
            if answer["model_version"] == variant or number % 10 == 0
        ]
        record(client, *clicks)
        report = ok(client.get("/experiment"))
        in_variant = sum(answer["model_version"] == variant for answer in answers)
        assert [arm["model_version"] for arm in report["arms"]] == [control, variant]
        assert [arm["users"] for arm in report["arms"]] == [len(USERS) - in_variant, in_variant]
        assert [arm["clicks"] for arm in report["arms"]] == [len(clicks) - in_variant, in_variant]
        assert [rate["verdict"] for rate in report["rates"]] == ["better", *["too_early"] * 2]
        command = "experiment", "report", model_dir, "--store", store
        assert json.loads(run_tigon(*command, "--json").out) == report
        assert (report["verdict"], report["deciding_metric"]) == ("better", "clicks_per_user")
        assert run_tigon(*command).out.startswith(f"Version {variant} added ")

        asking = pool.submit(keep_asking, service.connect())
        try:
            assert run_tigon("experiment", "stop", model_dir, "--promote").status == 0
            wait_until(lambda: set(served(client)) == {variant})
        finally:
            done.set()
        asking.result()
        assert ok(client.get("/experiment"))["experiment"]["promoted"]
        results = ok(client.get("/results"))
        assert [row["model_version"] for row in results["results"] if row["current"]] == [variant]
        (total,) = results["placements"]
        assert total["lists"] == sum(row["lists"] for row in results["results"])


def test_a_version_under_test_is_not_pruned(model_dir, versions, run_tigon):
    run_tigon("experiment", "start", model_dir, versions[0])
    assert run_tigon("models", "prune", model_dir, "--keep", 1).status == 0
    assert set(ModelDirectory(model_dir).versions()) == set(versions)


def test_mistakes_are_named(model_dir, versions, run_tigon):
    variant, control = versions
    for (command, *arguments), cause in (
        (["stop"], "no running experiment"),
        (["start", control], "is the current version"),
        (["start", "nothing"], "nothing"),
        (["start"], "exactly one"),
        (["start", "--holdout", "--popular"], "exactly one"),
        (["start", "--rules", "absent.json"], "can't be read"),
        (["start", variant, "--share", 10], "not between 0 and 1"),
    ):
        assert cause in run_tigon("experiment", command, model_dir, *arguments).err
    assert run_tigon("experiment", "start", model_dir, variant).status == 0
    assert "already being tested" in run_tigon("experiment", "start", model_dir, variant).err


@pytest.mark.parametrize("change", ["promote", "third", "rollback", "unnoticed"])
def test_a_change_of_the_current_version_ends_the_experiment(
    model_dir, versions, run_tigon, tmp_path, change
):
    (variant, first), control = versions, add_version(model_dir)
    directory, store = ModelDirectory(model_dir), tmp_path / "store"
    open_event_store(Settings(model_dir=model_dir, store=str(store))).close()
    directory.activate(control)
    run_tigon("experiment", "start", model_dir, variant)
    assert "ends the test" not in run_tigon("models", "activate", model_dir, control).out
    if change == "unnoticed":  # as an earlier release, or a copy of `current.json`, does it
        directory.activate(variant)
    else:
        commands = {"promote": ["activate", variant], "third": ["activate", first]}
        verb, *version = commands.get(change, ["rollback"])
        assert "ends the test" in run_tigon("models", verb, model_dir, *version).out

    def reported():
        done = run_tigon("experiment", "report", model_dir, "--store", store, "--json")
        return json.loads(done.out)["experiment"]

    ended, promoted = reported(), change in ("promote", "unnoticed")
    assert ended["stopped_at"] >= ended["started_at"]
    assert (ended["promoted"], ended["replaced_by"]) == (promoted, None if promoted else first)
    assert "no running experiment" in run_tigon("experiment", "stop", model_dir).err
    run_tigon("models", "activate", model_dir, control)
    assert reported() == ended


def test_the_admin_starts_and_stops_each_kind_over_http(model_dir, versions):
    variant, control = versions
    with Service(model_dir, admin_key="admin", api_key="reader") as service:
        client = service.client
        client.headers["Authorization"] = "Bearer reader"
        assert client.post("/experiment", json={"holdout": True}).status_code == 403
        listed = ok(client.get("/experiment/versions"))
        assert (listed["current"], listed["versions"][0]["version"]) == (control, variant)
        client.headers["Authorization"] = "Bearer admin"
        assert "exactly one" in refused(client.post("/experiment", json={}), 422)
        assert "share" in refused(
            client.post("/experiment", json={"holdout": True, "share": 1}), 422
        )

        started = ok(client.post("/experiment", json={"holdout": True, "share": 0.5}))
        held_out = [answer["holdout"] for answer in ask_all(client)]
        assert held_out == [not answer["items"] for answer in ask_all(client)]
        user = {"user_id": USERS[held_out.index(True)]}
        assert ok(client.post("/similar", json=user | {"item_id": INK}))["holdout"]
        assert ok(client.post("/together", json=user | {"item_ids": [INK]}))["holdout"]
        refused(client.post("/similar", json=user | {"item_id": "unknown"}), 404)
        refused(client.post("/experiment", json={"popular": True}), 409)
        refused(client.post("/experiment/stop", json={"id": "another"}), 409)
        refusal = refused(client.post("/experiment/stop", json={"promote": True}), 409)
        assert started["promotion"] == {"allowed": False, "effect": refusal}
        arms = ok(client.post("/experiment/stop", json={}))["arms"]
        assert [arm["users"] for arm in arms] == [held_out.count(False), held_out.count(True)]
        assert all(answer["items"] for answer in ask_all(client))

        ok(client.post("/experiment", json={"popular": True, "share": 0.5}))
        ok(client.post("/events", json={"events": [event(each) for each in USERS]}))
        sources = [answer["items"][0]["source"] for answer in ask_all(client)]
        assert 70 < sources.count("popular") < 130  # over four standard deviations
        ok(client.post("/experiment/stop", json={}))

        assert "rules.k" in refused(client.post("/experiment", json={"rules": {"k": 0}}), 422)
        ok(client.post("/experiment", json={"rules": {"exclude": [INK]}, "share": 0.5}))
        assert 70 < sum(bool(each["items"]) for each in ask_all(client, candidates=[INK])) < 130
        ok(client.post("/experiment/stop", json={"promote": True}))
        assert not any(each["items"] for each in ask_all(client, candidates=[INK]))

        ok(client.post("/experiment", json={"version": variant, "placement": "cart"}))
        assert set(served(client)) == {control}
        ok(client.post("/experiment/stop", json={"promote": True}))
        assert set(served(client)) == {variant}
        table = client.get("/results.csv")
        assert table.headers["content-type"] == "text/csv; charset=utf-8"
        assert f",none,{variant},{len(USERS)},0," in table.text
