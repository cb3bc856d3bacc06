"""Placements in the store: revisions, replicas, backups, and the ways to manage them."""

import json
from contextlib import ExitStack, closing
from datetime import date

import polars as pl
import pytest

import tigon
from tests.support.processes import wait_until
from tests.support.shop import event, ok, refused
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import RequestError
from tigon_service.errors import ApiError, StoreError
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.placements.placement import content_of
from tigon_service.placements.store import Placements
from tigon_service.settings import Settings

PRINTER = "alder-plus-printer"


def sized(k):
    return content_of({"rules": {"k": k}})


@pytest.fixture
def connect(tmp_path):
    with ExitStack() as opened:
        yield lambda **given: opened.enter_context(
            closing(Placements(Settings(model_dir=tmp_path / "model", **given)))
        )


@pytest.mark.parametrize("backend", ["sqlite", "redis", "cluster"])
def test_every_store_keeps_revisions_and_refuses_a_stale_edit(connect, request, backend, tmp_path):
    url = None if backend == "sqlite" else request.getfixturevalue(f"{backend}_url")
    first, second = connect(store=url), connect(store=url)
    for k in range(1, 24):
        first.save("home", sized(k), revision=k - 1)
    with pytest.raises(ApiError, match="is at revision 23, not at revision 22"):
        second.save("home", sized(99), revision=22)
    assert second.save("home", sized(23), revision=22)["revision"] == 23  # a retry
    assert [it["rules"]["k"] for it in second.revisions("home")] == list(range(23, 2, -1))

    second.delete("home")
    first.sync()
    assert first.all() == [] and first.rulebook.fields("home", 0, False) is None
    assert first.save("home", sized(5), revision=0)["revision"] == 25
    assert connect(store=url).get("home")["rules"] == {"k": 5}
    assert first.make_secret() == second.make_secret()
    with closing(open_store(Settings(model_dir=tmp_path / "model", store=url))) as items:
        assert items.snapshot().records == {}


def test_a_replica_puts_back_what_the_store_lost(connect, redis_url, shared_redis):
    running = connect(store=redis_url)
    running.save("home", sized(3))
    shared_redis.client.delete(*shared_redis.client.keys(f"{redis_url.partition('=')[2]}*"))
    running.sync()
    assert connect(store=redis_url).get("home")["rules"] == {"k": 3}


def test_limits_and_a_later_format_are_refused(connect, tmp_path):
    stored = connect(max_stored_placements=1, max_placement_bytes=100)
    stored.save("home", sized(1))
    stored.save("home", sized(2))
    with pytest.raises(RequestError, match="TIGON_MAX_STORED_PLACEMENTS"):
        stored.save("cart", sized(1))
    with pytest.raises(RequestError, match="TIGON_MAX_PLACEMENT_BYTES"):
        stored.save("home", content_of({"rules": {"exclude": ["x" * 100]}}))
    with closing(open_store(Settings(model_dir=tmp_path / "model"), "placements")) as store:
        later = ItemRecord(item_id="home", attributes={"format": 2})
        Replica(store).update(["home"], lambda _: {"home": later})
    with pytest.raises(StoreError, match="format 2"):
        connect()


def test_a_change_reaches_another_worker_and_two_editors_meet(serve):
    first, second = serve(admin_key="a", api_key="r"), serve(api_key="r")
    first.headers["Authorization"] = second.headers["Authorization"] = "Bearer r"
    refused(first.put("/placements/home", json={}), 403)
    refused(first.post("/placements/home/preview", json={}), 403)
    first.headers["Authorization"] = "Bearer a"

    def size(client):
        answer = ok(client.post("/recommend", json={"history": [], "placement": "home"}))
        return len(answer["items"])

    loaded = ok(first.put("/placements/home", json={"rules": {"k": 3}}))
    assert size(first) == 3
    wait_until(lambda: size(second) == 3)
    ok(second.put("/placements/home", json=loaded | {"rules": {"k": 4}}))
    assert "someone else" in refused(first.put("/placements/home", json=loaded), 409)
    refused(first.delete("/placements/home?revision=1"), 409)
    assert ok(first.delete("/placements/home"))["deleted"]
    refused(first.get("/placements/home"), 404)
    refused(first.delete("/placements/never"), 404)
    revisions = ok(first.get("/placements/home/revisions"))["revisions"]
    assert [each["rules"] for each in revisions] == [{}, {"k": 4}, {"k": 3}]
    wait_until(lambda: size(second) == 10)


def test_python_manages_and_follows_them(model_dir):
    with tigon.Recommender.load(model_dir) as writer:
        spring = {"name": "spring", "from": date(2030, 3, 1), "rules": {"k": 2}}
        saved = writer.placements.save("home", rules={"k": 3}, campaigns=[spring])
        assert saved["campaigns"][0]["from"] == "2030-03-01"
        assert len(writer.recommend([], placement="home", now="2030-02-01").items) == 3
        assert len(writer.similar(PRINTER, placement="home", now="2030-03-01").items) == 2
        assert len(writer.together([PRINTER], 10, placement="home").items) == 10
        assert len(writer.placements.preview("home", {"rules": {"k": 7}}, user_id="a").items) == 7
        with tigon.Recommender.load(model_dir) as reader:
            writer.placements.save("all", rules={"k": 4})
            wait_until(lambda: len(reader.recommend([]).items) == 4)
            assert [each["name"] for each in reader.placements.all()] == ["all", "home"]


def test_the_commands_manage_apply_and_back_them_up(model_dir, tmp_path, run_tigon, connect):
    def run(*arguments):
        result = run_tigon(*arguments)
        assert result.status == 0, result.err
        return result.out

    file, backup, out = tmp_path / "home.json", tmp_path / "backup.jsonl", tmp_path / "lists.csv"
    for rules in ({"k": 3, "explain": True, "only_seen": False}, {"k": 1}):
        file.write_text(json.dumps({"rules": rules}))
        run("placements", "set", model_dir, "home", file)
    assert "revision 3" in run("placements", "restore", model_dir, "home", 1)
    assert json.loads(run("placements", "show", model_dir, "home"))["rules"]["k"] == 3
    with tigon.Recommender.load(model_dir) as recommender:
        recommender.record([event("ann", PRINTER)])
    run("recommend", model_dir, "--placement", "home", "--out", out)
    assert pl.read_csv(out)["reason"].count() == 3

    run("items", "export", model_dir, "--out", backup)
    run("items", "import", model_dir, backup, "--store", other := str(tmp_path / "other.sqlite"))
    assert connect(store=other).histories() == connect().histories()
    run("placements", "delete", model_dir, "home")
    assert run("placements", "list", model_dir) == "No placement is stored.\n"
    run("items", "import", model_dir, backup)
    assert "revision 5" in run("placements", "list", model_dir)
    assert connect().get("home")["rules"]["k"] == 3
