"""Logs and catalogues that lack something, or have too much of it."""

import numpy as np
import polars as pl
import pytest

from tests.support.planted import (
    COLD_ITEMS,
    FEW_STEPS,
    START,
    described,
    event_frame,
    listed,
    open_ranker,
    query_after,
    recipe_settings,
    registered,
    store,
    train_tiny,
)
from tigon_models.errors import InputError, RequestError
from tigon_models.query import Selection
from tigon_models.timestamps import DAY

SHORT = {"training.steps": 50, "training.batch_size": 64, "ranking.gate_visits": 150}


def trained(events, items, out, settings=SHORT, **options):
    train_tiny(events, items, out, settings, **options)
    return open_ranker(out)


def best(ranker, *item_ids, **fields):
    return listed(ranker.recommend(query_after(*item_ids, k=1, max_new_share=0, **fields)))[0]


def frame_of(histories, gap=DAY):
    return event_frame(
        [
            (f"user-{user}", item_id, START + place * gap)
            for user, history in enumerate(histories)
            for place, item_id in enumerate(history)
        ]
    )


def test_a_log_without_a_catalogue(stories, tmp_path):
    ranker = trained(stories.events, None, tmp_path)
    assert best(ranker, "alder-printer") == "alder-cable"
    store(ranker, registered("new", {"title": "anything"}))
    answer = ranker.recommend(query_after("new", k=100, exclude_seen=False))
    assert "new" in listed(answer)
    assert np.isfinite([item.score for item in answer.items]).all()


def test_items_without_a_catalogue_row(stories, tmp_path):
    ranker = trained(stories.events, stories.items.filter(pl.col("brand") != "birch"), tmp_path)
    assert ranker.catalogue.get("birch-cable").attributes == {}
    assert best(ranker, "birch-printer") == "birch-cable"


def test_catalogue_items_without_events_are_cold_from_the_start(story_model):
    ranker = open_ranker(story_model())
    assert ranker.catalogue.cold_count == len(COLD_ITEMS)
    assert all(ranker.catalogue.get(item_id).cold for item_id in COLD_ITEMS)
    for product in ("ink", "lens"):
        nearest = ranker.similar(f"alder-{product}", Selection(k=1, min_new_share=1))
        assert listed(nearest) == [f"novel-{product}"]


def test_an_item_with_too_few_events_stays_cold(stories, tmp_path):
    rare = event_frame([("rare", "novel-ink", START), ("rare", "novel-ink", START + 9)])
    settings = FEW_STEPS | {"split.min_item_events": 3}
    ranker = trained(pl.concat([stories.events, rare]), stories.items, tmp_path, settings)
    assert ranker.catalogue.get("novel-ink").cold
    store(ranker, registered("twin", described("novel", "ink")))
    (twin,) = ranker.similar("novel-ink", Selection(k=1)).items
    assert twin.score == pytest.approx(1 / ranker.bundle.manifest.network.temperature, abs=1e-3)


def test_an_embedding_column_replaces_the_text_encoder(stories, tmp_path):
    vectors = np.random.default_rng(0).standard_normal((len(stories.items), 6), dtype=np.float32)
    items = stories.items.select("item_id", embedding=pl.Series(vectors.tolist()))
    ranker = trained(stories.events, items, tmp_path, SHORT | {"text.encoder": "never/opened"})
    embedder = ranker.embedder
    assert (embedder.takes_vectors, embedder.width) == (True, 6)
    assert best(ranker, "alder-printer") == "alder-cable"

    given = {"embedding": embedder.check_vector(vectors[-1]), "encoder": embedder.fingerprint}
    store(ranker, registered("twin", {}, **given), registered("no-vector", {"title": "ink"}))
    assert listed(ranker.similar("twin", Selection(k=1))) == [items["item_id"][-1]]
    assert ranker.catalogue.get("no-vector").semantic_id is None
    for bad in ([1.0] * 5, [0.0] * 6, [float("nan")] * 6, [1e300] * 6):
        with pytest.raises(RequestError, match=r"^embedding: "):
            embedder.check_vector(bad)


def test_a_log_rich_in_repeats_keeps_seen_items_by_default(story_model, tmp_path):
    histories = [
        [f"staple-{user % 6}", f"treat-{user % 5}", *[f"staple-{user % 6}"] * 3]
        for user in range(90)
    ]
    ranker = trained(frame_of(histories), None, tmp_path)
    assert best(ranker, "staple-2", "treat-0") == "staple-2"
    assert best(ranker, "staple-2", "treat-0", exclude_seen=True) != "staple-2"
    without_repeats = open_ranker(story_model()).recommend(query_after("alder-ink", k=100))
    assert "alder-ink" not in listed(without_repeats)


def test_one_user_with_a_very_long_history(tmp_path):
    cycle = [f"track-{number % 17}" for number in range(5000)]
    ranker = trained(frame_of([cycle], gap=200), None, tmp_path, SHORT | {"history": None})
    assert ranker.bundle.manifest.dimensions.history < 200
    assert ranker.bundle.manifest.metrics["validation"]["events"] > 100
    assert best(ranker, *cycle[:4000], gap=200) == cycle[4000]


SMALLEST = {
    "two items": (["ab", "ba"] * 10, DAY),
    "no item twice": ([[f"first-{n}", f"second-{n}"] for n in range(20)], DAY),
    "one moment": (["abcdefghijklmnopqrstu"], 0),
}


@pytest.mark.parametrize(
    ("name", "recipe"),
    [*((name, "tigon") for name in SMALLEST), ("two items", "chronosid"), ("two items", "tiger")],
)
def test_the_smallest_logs_train_and_fill_their_lists(tmp_path, name, recipe):
    histories, gap = SMALLEST[name]
    settings = recipe_settings(recipe) | {"training.steps": None, "training.epochs": 2}
    ranker = trained(frame_of(histories, gap), None, tmp_path, settings)
    item_ids = {item_id for history in histories for item_id in history}
    for mode in ranker.modes:
        query = query_after(histories[0][0], wait=5, k=50, mode=mode, exclude_seen=False)
        assert sorted(listed(ranker.recommend(query))) == sorted(item_ids)


@pytest.mark.parametrize(
    ("histories", "settings", "cause"),
    [
        (["ab"] * 19, {}, "at least 20 events"),
        (["abc"] * 20, {"split.kind": "leave-one-out", "training.catch_up": 0}, "nothing is left"),
        (["abc"] * 20, {"split.min_item_events": 21}, "nothing is left to train on"),
        (["abc"] * 20, {"ranking.level_widths": [5]}, "one for each of the"),
        (["abc"] * 20, {"training.learning_rate": 1e30}, "diverged"),
    ],
)
def test_a_run_that_cannot_work_says_why_and_adds_no_version(tmp_path, histories, settings, cause):
    with pytest.raises(InputError, match=cause):
        train_tiny(frame_of(histories), None, tmp_path, settings)
    assert not list(tmp_path.glob("versions/*"))
