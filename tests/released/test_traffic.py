"""A release's stored events, erasures, results and running experiment open whole."""

import shutil
import time
from types import SimpleNamespace

import pytest

import tigon
from tests.released import traffic
from tests.released.answers import assert_none, differences
from tests.released.redis_contents import write_contents
from tests.released.release import SHOP_MODEL
from tests.support.processes import RedisServer, Service, wait_until

FOR_EVER = 100_000  # days, since the recorded events grow older


@pytest.fixture
def shop(request, traffic_release, tmp_path, run_tigon, monkeypatch):
    """The model directory, the store's URL, and what that store said when it was recorded."""
    monkeypatch.setenv("TIGON_EVENT_RETENTION_DAYS", str(FOR_EVER))
    model = traffic_release.unpack_models(tmp_path / "models") / SHOP_MODEL
    folder, path = traffic_release.folder / "traffic", tmp_path / "store.db"
    then = traffic_release.document(f"traffic/{request.param.replace('backup', 'sqlite')}")
    if request.param == "redis":
        request.getfixturevalue("needs_redis")
        with RedisServer(tmp_path / "redis", durable=True) as redis:
            write_contents(redis.client, traffic_release.document("traffic/redis-contents"))
            yield SimpleNamespace(model=model, store=redis.url, then=then)
        return
    if request.param == "sqlite":
        shutil.copyfile(folder / "store.db", path)
    else:
        done = run_tigon("items", "import", model, folder / "backup.jsonl", "--store", path)
        assert done.status == 0, done.err
    yield SimpleNamespace(model=model, store=str(path), then=then)


def resent(user, events):
    fields = [{k: v for k, v in each.items() if k != "received_at"} for each in events]
    return [each | {"user_id": user} for each in fields]


@pytest.mark.parametrize("shop", ["sqlite", "redis", "backup"], indirect=True)
def test_every_event_is_there_and_is_a_duplicate_of_its_resend(shop):
    users = shop.then["users"]
    with Service(shop.model, store=shop.store, event_retention_days=FOR_EVER) as service:
        client = service.client
        wait_until(lambda: client.get("/readyz").json()["counted_events"] > len(users))
        assert_none(differences(users, traffic.read(client)["users"]))
        events = [each for user in users for each in resent(user, users[user])]
        receipt = client.post("/events", json={"events": events}).json()
        assert (receipt["recorded"], receipt["duplicates"]) == (0, len(events))
        for user in users:
            answer = client.post("/recommend", json={"user_id": user}).json()
            assert answer["fallback"] == (user == traffic.ERASED)


@pytest.mark.parametrize("shop", ["sqlite", "redis", "backup"], indirect=True)
def test_an_erasure_still_holds(shop, tmp_path, run_tigon):
    rows = [f"{user},elm-max-ink,{traffic.START - 5}" for user in (traffic.ERASED, "other")]
    (log := tmp_path / "old.csv").write_text("\n".join(["user_id,item_id,timestamp", *rows]))
    done = run_tigon("events", "import", shop.model, log, "--store", shop.store)
    assert done.status == 0, done.err
    with tigon.Recommender.load(shop.model, store=shop.store) as recommender:
        assert len(recommender.user_events("other")) == 1
        assert not recommender.user_events(traffic.ERASED)


@pytest.mark.parametrize("shop", ["sqlite", "redis"], indirect=True)
def test_the_results_and_the_experiment_keep_their_figures(shop, monkeypatch):
    clock, age = time.time, time.time() - shop.then["recorded_at"]
    monkeypatch.setattr(time, "time", lambda: clock() - age)
    with tigon.Recommender.load(shop.model, store=shop.store) as recommender:
        results, report = recommender.results(), recommender.experiment_report()

    def in_order(rows):
        return sorted(rows["results"], key=lambda row: (row["placement"], row["model_version"]))

    assert sum(row["purchases"] for row in results["results"]) > 0
    assert_none(differences(in_order(shop.then["results"]), in_order(results)))
    assert_none(differences(traffic.tallied(shop.then["experiment"]), report))
    assert report["summary"].startswith("Going by value per list, ")
