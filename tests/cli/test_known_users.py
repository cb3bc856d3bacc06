"""A log's users get into the store: by training, or by an import."""

from contextlib import closing
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import tigon
from tests.support.planted import tiny_options, write_files
from tests.support.processes import Service
from tigon.known_users import store_users
from tigon_models.kinds import EventKinds
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.runtime.progress import unreported
from tigon_service.events.event import Event
from tigon_service.events.stores.base import START
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

T = 1_700_000_000
LOG = f"""user_id,item_id,timestamp,order_id,quantity
ann,a,{T},A,1
ann,a,{T},A,1
ann,a,{T},A,-1
ann,a,{T},B,1
cookie,b,{T + 1},C,1
gone,c,{T},D,1
guest,d,{T},E,1
"""
MANIFEST = SimpleNamespace(events=SimpleNamespace(kinds=EventKinds(), ties="basket"), trained_on={})


@pytest.fixture
def shop(tmp_path):
    """A store with one of the log's events, sent live, and with a merge and an erasure."""
    (log := tmp_path / "log.csv").write_text(LOG)
    with closing(open_event_store(Settings(model_dir=tmp_path / "model"))) as store:
        store.append([Event("a", T, "ann", None, 1, None, "A", "list-1")])
        store.merge("ann", "cookie")
        store.erase("gone")
        yield SimpleNamespace(log=log, model=tmp_path / "model", store=store)


def test_a_log_fills_histories_and_is_never_counted(shop):
    position = shop.store.position()
    for added in (4, 0):
        said = store_users(shop.log, InputOptions(), shop.model, MANIFEST, unreported)
        assert said.startswith(f"Added {added} events")
    assert sorted(event.item_id for event in shop.store.events_of("ann")) == list("aaaab")
    assert (shop.store.count_histories(), shop.store.position()) == (1, position)
    assert sum(map(len, shop.store.scan(position))) == 5
    assert shop.store.erase("ann") == 5


def test_an_update_adds_what_follows_the_stored_log(shop):
    updated = SimpleNamespace(events=MANIFEST.events, trained_on={"update": {"updates": 1}})
    shop.store.append([Event("z", T + 9, "bob")])  # no part of a log
    assert store_users(shop.log, InputOptions(), shop.model, updated, unreported).startswith(
        "Added 4 events"
    )
    shop.log.write_text(f"{LOG}bob,b,{T + 1},F,1\nbob,c,{T + 2},G,1\n")
    assert store_users(shop.log, InputOptions(), shop.model, updated, unreported).startswith(
        "Added 2 events"
    )


def test_a_log_whose_bucket_went_down_fails_no_finished_run(shop, s3_url, s3_outage):
    with s3_outage():
        said = store_users(f"{s3_url}/log.csv", InputOptions(), shop.model, MANIFEST, unreported)
    assert "can't be reached" in said
    assert "tigon events import" in said


def test_a_shared_store_is_filled_only_on_request(shop, monkeypatch):
    monkeypatch.setenv("TIGON_STORE", "redis://127.0.0.1:1")
    assert "tigon events import" in store_users(
        shop.log, InputOptions(), shop.model, MANIFEST, unreported
    )


def test_an_import_keeps_every_line_once(shop, run_tigon):
    for said in ("Imported 5 events", "Imported 0 events"):
        done = run_tigon("events", "import", "unused", shop.log, "--store", shop.store.name)
        assert done.out.startswith(said), done.err
    events = shop.store.events_of("ann")
    assert sorted((event.order_id, event.quantity) for event in events) == [
        ("A", -1), ("A", 1), ("A", 1), ("B", 1), ("C", 1)
    ]  # fmt: skip
    assert len(shop.store.read(START).entries) == 6


def test_an_import_says_what_the_limit_dropped(shop, run_tigon, monkeypatch):
    monkeypatch.setenv("TIGON_MAX_USER_EVENTS", "3")
    done = run_tigon("events", "import", "unused", shop.log, "--store", shop.store.name)
    assert "Dropped the oldest 2 events" in done.out


def test_a_trained_log_s_customers_are_known_or_else_serve_says_so(run_tigon, stories, tmp_path):
    out, user_id = tmp_path / "model", stories.events["user_id"][0]
    quick = tiny_options({"training.steps": 2})
    run_tigon("train", *write_files(stories, tmp_path), "--out", out, *quick)
    with tigon.Recommender.load(out) as recommender:
        assert not recommender.recommend(user_id=user_id).fallback
        assert recommender.feed.counted == 0
        assert recommender.erase_user(user_id) == (stories.events["user_id"] == user_id).sum()
        assert recommender.recommend(user_id=user_id).fallback
    with Service(out) as service:  # on an empty store
        assert f"tigon events import {out} LOG" in service.log()


def test_guests_have_a_rank_among_the_users():
    """SciPy, which sorts by these ranks, writes outside its arrays for a negative one."""
    ids, ranks = Coded(pl.Series(["b", None, "a"]), np.array([0, 1, 2, 1])).ranks()
    assert (ids.to_list(), ranks.tolist()) == ([None, "a", "b"], [2, 0, 1, 0])
