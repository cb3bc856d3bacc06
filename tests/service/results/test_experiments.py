"""`tigon experiment`, against running services."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import Service, wait_until
from tests.support.shop import AFTER_PRINTER, INK, add_version, event, ok, record
from tigon_models.bundle.directory import ModelDirectory
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

USERS = [f"user-{number}" for number in range(200)]


@pytest.fixture
def versions(model_dir):
    """The variant, and the current version."""
    return add_version(model_dir), ModelDirectory(model_dir).current()


def ask_all(client):
    requests = [{"user_id": user_id, "k": 1} for user_id in USERS]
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
        answers = ask_all(client)
        clicks = [
            event(user_id, INK, recommendation_id=answer["recommendation_id"])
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
        assert "The variant is better" in run_tigon(*command).out

        asking = pool.submit(keep_asking, service.connect())
        try:
            assert run_tigon("experiment", "stop", model_dir, "--promote").status == 0
            wait_until(lambda: set(served(client)) == {variant})
        finally:
            done.set()
        asking.result()
        assert ok(client.get("/experiment"))["experiment"]["promoted"]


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
