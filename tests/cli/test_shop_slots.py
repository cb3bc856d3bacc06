"""A feed with sizes and dates, from its files to its lists, and through a retraining."""

import json
import time
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

import tigon
from tests.released.release import MAIN_MODEL, RELEASES, Release
from tests.support.planted import FEW_STEPS, copy_model, event_frame, listed, train_tiny
from tigon_models.timestamps import DAY

MARCH = 1_772_360_000
PRODUCTS = ("Harbour T-shirt", "Ridge hoodie", "Canal chinos", "Dune cap", "Fell coat", "Bay sock")
SIZES = ("S", "M", "L", "XL")


@pytest.fixture(scope="module")
def feed():
    rows = [
        {"id": f"{number}-{size}", "title": f"{product} {size}", "item_group_id": f"G{number}"}
        for number, product in enumerate(PRODUCTS, start=1)
        for size in SIZES
    ]
    rows += [
        {"id": f"story{n}", "title": f"Garden story {n}", "published": f"2026-03-{n + 1:02}"}
        for n in range(24)
    ]
    rng, items = np.random.default_rng(0), pl.DataFrame(rows)
    events = [
        (f"u{rng.integers(35)}", rows[n % len(rows)]["id"], MARCH + 3000 * n) for n in range(400)
    ]
    return SimpleNamespace(events=event_frame(events), items=items)


@pytest.fixture(scope="module")
def feed_model(trained_once, feed):
    return trained_once("feed-model", FEW_STEPS, data=feed)


def test_similar_items_are_other_products_in_one_size_each(feed_model):
    with tigon.Recommender.load(feed_model) as recommender:
        found = listed(recommender.similar("1-M", k=100))
    assert sorted(each[0] for each in found if "-" in each) == list("23456")
    assert len(found) == 5 + 24


def test_a_range_on_dates_leaves_out_stale_items(feed_model, run_tigon, tmp_path):
    (asked := tmp_path / "ask.csv").write_text("user_id,item_id,timestamp\nann,story2,1773567000\n")
    for bound in ("2026-03-19", "now-6d"):
        wanted = json.dumps({"published": {"gte": bound}})
        options = "--filter", wanted, "--now", "2026-03-25", "--max-seen", 0
        done = run_tigon("recommend", feed_model, asked, *options, "--out", tmp_path / "lists.csv")
        assert done.status == 0, done.err
        lists = pl.read_csv(tmp_path / "lists.csv")
        assert set(lists["item_id"]) == {f"story{n}" for n in range(18, 24)}


def test_a_users_dislike_holds_in_python_and_in_a_file(feed_model, run_tigon, tmp_path):
    directory, out = copy_model(feed_model, tmp_path / "model").path, tmp_path / "lists.csv"
    dislike = {"user_id": "ann", "item_id": "story3", "timestamp": MARCH, "event_type": "dislike"}
    with tigon.Recommender.load(directory) as recommender:
        recommender.record([dislike])
        assert "story3" not in listed(recommender.similar("story2", k=100, user_id="ann"))
        options = "--together", "--user", "ann", "--k", 100, "--out", out
        assert run_tigon("recommend", directory, *options).status == 0
        assert {"story3", "story4"} & set(pl.read_csv(out)["item_id"]) == {"story4"}
        assert recommender.take_back("ann", "story3") == 1
        assert "story3" in listed(recommender.together(["story2"], k=100, user_id="ann"))


def added_since(directory, bound):
    with tigon.Recommender.load(directory) as recommender:
        return set(listed(recommender.recommend([], k=1000, filter={"_added": {"gte": bound}})))


def test_an_item_keeps_its_age(feed, feed_model, run_tigon, tmp_path, monkeypatch):
    directory = copy_model(feed_model, tmp_path / "model").path

    def register(*items):
        pl.DataFrame(items).write_csv(tmp_path / "new.csv")
        assert run_tigon("items", "import", directory, tmp_path / "new.csv").status == 0

    assert added_since(directory, "now-1d") == set()
    assert added_since(directory, MARCH + 3000 * 47) == {"story23"}  # by its first event
    clock = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: clock() - 3 * DAY)
        register({"item_id": "new", "title": "Pier scarf"}, {"item_id": "story0", "title": "Story"})
    register({"item_id": "new", "title": "Pier scarf, blue"})
    assert (added_since(directory, "now-4d"), added_since(directory, "now-2d")) == ({"new"}, set())

    later = pl.DataFrame({"id": ["new", "newer"], "title": ["Pier scarf, blue", "Quay belt"]})
    events = pl.concat([feed.events, event_frame([("u1", "new", MARCH)])])
    items = pl.concat([feed.items, later], how="diagonal")
    result = train_tiny(events, items, directory, FEW_STEPS, activate=False)
    assert run_tigon("models", "activate", directory, result.version).status == 0
    assert run_tigon("items", "prune", directory).status == 0
    assert added_since(directory, "now-4d") == {"new", "newer"}
    assert added_since(directory, "now-2d") == {"newer"}


def test_a_released_models_items_are_as_old_as_its_log_or_itself(tmp_path):
    directory = Release(RELEASES / "a92b979").unpack_models(tmp_path) / MAIN_MODEL
    with tigon.Recommender.load(directory) as recommender:
        catalogue, manifest = recommender.ranker.catalogue, recommender.ranker.bundle.manifest
    assert added_since(directory, manifest.created_at) == {
        *catalogue.item_ids[manifest.warm_count :]
    }
    assert len(added_since(directory, "1990-01-01")) == manifest.item_count
