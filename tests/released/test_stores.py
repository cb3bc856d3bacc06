"""A release's SQLite store, Redis store and backup open whole, and take further changes."""

import json
import shutil

import pytest

import tigon
from tests.released.answers import assert_none, differences, replay_in_process
from tests.released.redis_contents import write_contents
from tests.released.release import MAIN_MODEL
from tests.support.processes import RedisServer, Service
from tests.support.shop import LATER, event, ok, record, without_id


@pytest.fixture
def model(models):
    return models / MAIN_MODEL


@pytest.fixture(params=["sqlite", "redis", "backup"])
def store(request, release, model, tmp_path, run_tigon):
    """The `--store` of the release's edits, or None for the default, beside the model."""
    if request.param == "sqlite":
        shutil.copyfile(release.folder / "store.db", f"{model}.store.sqlite")
        yield None
    elif request.param == "redis":
        request.getfixturevalue("needs_redis")
        with RedisServer(tmp_path / "redis") as redis:
            write_contents(redis.client, release.document("redis"))
            yield redis.url
    else:
        url = f"sqlite://{tmp_path / 'restored.db'}"
        done = run_tigon("items", "import", model, release.folder / "backup.jsonl", "--store", url)
        assert done.status == 0, done.err
        yield url


def records(backup):
    """By ID. The format may rise, and each store was written at a time of its own."""
    rows = [json.loads(line) for line in backup.read_bytes().splitlines()]
    rows = [row for row in rows if "item_id" in row]
    for row in rows:
        del row["_tigon"]["format"]
        row["_tigon"]["registered_at"] = row["_tigon"]["registered_at"] is not None
    return {row["item_id"]: row for row in rows}


def test_the_stored_edits_hold_in_lists(release, model, store):
    recommender = tigon.Recommender.load(model, store=store)
    assert_none(replay_in_process(recommender, release.rankings(MAIN_MODEL, "edited")))


def test_a_released_store_takes_shown_lists(model, store):
    with tigon.Recommender.load(model, store=store, follow=False) as recommender:
        given = [item.item_id for item in recommender.recommend(user_id="u", now=LATER).items]
        recommender.record([event("u", given[0])])
        assert [each["item_ids"] for each in recommender.shown_lists("u")] == [given]
        assert sum(row["clicks"] for row in recommender.results()["results"]) == 1


def test_every_record_outlasts_a_further_change(release, model, store, tmp_path, run_tigon):
    options = ["--store", store] if store else []
    (tmp_path / "more.csv").write_text("item_id,title\nlater,Oak Tent\n")
    for command in (
        ("import", model, tmp_path / "more.csv"),
        ("export", model, "--out", tmp_path / "backup.jsonl"),
    ):
        done = run_tigon("items", *command, *options)
        assert done.status == 0, done.err
    then, now = records(release.folder / "backup.jsonl"), records(tmp_path / "backup.jsonl")
    assert now.keys() == {*then, "later"}
    assert_none(differences(then, now))


def test_a_released_model_takes_events_and_user_ids(release, models):
    with Service(models / MAIN_MODEL) as service:
        item_id = ok(service.client.get("/items?limit=1"))["items"][0]["item_id"]
        assert record(service.client, event("u", item_id))["recorded"] == 1
        by_user, inline = (
            ok(service.client.post("/recommend", json=subject | {"now": LATER + 60}))
            for subject in (
                {"user_id": "u"},
                {"history": [{"item_id": item_id, "timestamp": LATER}]},
            )
        )
    assert without_id(by_user) == without_id(inline)
    assert not inline["fallback"]
