"""One suite for every recipe, on the planted stories."""

import pytest

from tests.support.planted import (
    BRANDS,
    COLD_ITEMS,
    FEW_STEPS,
    LATE,
    SOON,
    START,
    described,
    listed,
    open_ranker,
    query_after,
    recipe_settings,
    registered,
    store,
    train_tiny,
)
from tests.support.processes import Service
from tigon_models.catalogue import live
from tigon_models.errors import RequestError
from tigon_models.query import Selection
from tigon_offline.config.recipes import RECIPES

WITH_GAPS = ("tigon", "chronosid", "liger-chrono")
GENERATOR_ALONE = ("tiger", "resid", "chronosid")
ALL_MODES = ("hybrid", "liger", "generative", "dense")
DENSE_ALONE = {"network.sid_head": False}
ABLATIONS = {
    "tiger with text": ("tiger", {"network.text_input": True}, ("generative",)),
    "dense on semantic IDs": ("liger", DENSE_ALONE, ("dense",)),
    "dense on item IDs": (
        "liger",
        DENSE_ALONE | {"network.code_input": False, "network.item_residual": True},
        ("dense",),
    ),
    "detached SID head": ("liger", {"network.detach_sid_head": True}, ALL_MODES),
    "gap tokens alone": ("chronosid", {"tokenizer.time_loss_weight": 0.0}, ("generative",)),
    "time loss alone": ("chronosid", {"network.gap_tokens": False}, ("generative",)),
}


def best(ranker, *item_ids, k=1, **fields):
    return listed(ranker.recommend(query_after(*item_ids, k=k, max_new_share=0, **fields)))


def body_of(query, **fields):
    events = zip(query.item_ids, query.timestamps, strict=True)
    history = [{"item_id": item_id, "timestamp": time} for item_id, time in events]
    return {"history": history, "now": "unknown", "k": query.k, **fields}


def served(client, body):
    response = client.post("/recommend", json=body)
    assert response.status_code == 200, response.text
    return response.json()["items"]


@pytest.mark.parametrize("recipe", RECIPES)
def test_it_learns_the_stories_in_every_mode_that_it_has(story_model, recipe):
    ranker = open_ranker(story_model(recipe))
    assert ranker.modes == (("generative",) if recipe in GENERATOR_ALONE else ALL_MODES)
    for mode in ranker.modes:
        for brand in BRANDS:
            assert best(ranker, f"{brand}-printer", mode=mode) == [f"{brand}-cable"], mode
            (after_camera,) = best(ranker, f"{brand}-camera", mode=mode)
            assert after_camera in (f"{brand}-card", f"{brand}-lens"), mode


@pytest.mark.parametrize("recipe", RECIPES)
def test_only_gap_tokens_tell_the_same_items_at_different_gaps_apart(story_model, recipe):
    ranker = open_ranker(story_model(recipe))
    for brand in BRANDS:
        history = f"{brand}-printer", f"{brand}-cable"
        soon, late = (best(ranker, *history, gap=gap) for gap in (SOON, LATE))
        if recipe in WITH_GAPS:
            assert (soon, late) == ([f"{brand}-ink"], [f"{brand}-paper"])
        else:
            assert soon == late


@pytest.mark.parametrize("recipe", RECIPES)
def test_both_engines_and_the_service_give_the_same_list(story_model, recipe):
    query = query_after("birch-printer", k=3)
    expected = open_ranker(story_model(recipe), engine="torch").recommend(query)
    with Service(story_model(recipe)) as service:
        items = served(service.client, body_of(query))
        description = service.client.get("/model").json()
    assert [item["item_id"] for item in items] == listed(expected)
    assert [item["score"] for item in items] == pytest.approx(
        [item.score for item in expected.items], abs=5e-3
    )
    assert description["recipe"] == recipe
    assert description["ranks_cold_items"] == (recipe not in GENERATOR_ALONE)


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_new_item_gets_a_code_moves_no_other_and_counts_in_a_history(
    story_model, recipe, monkeypatch
):
    # Rounding a registered item's text to 8 bits has its own test, and would blur this one.
    monkeypatch.setattr(live, "CompactUnitRows", live.RowTable)
    ranker = open_ranker(story_model(recipe))
    known = list(ranker.catalogue.item_ids)
    before = [ranker.catalogue.get(item_id).semantic_id for item_id in known]
    store(ranker, registered("new", described("novel", "ink")))
    assert [ranker.catalogue.get(item_id).semantic_id for item_id in known] == before
    # It is described as a cold item of the catalogue is, so the two must be treated alike.
    assert ranker.catalogue.get("new").semantic_id == ranker.catalogue.get("novel-ink").semantic_id
    ours, theirs = (
        ranker.recommend(query_after(item_id, max_new_share=0)) for item_id in ("new", "novel-ink")
    )
    assert not ours.fallback
    assert [item.score for item in ours.items] == pytest.approx(
        [item.score for item in theirs.items], abs=1e-5
    )


@pytest.mark.parametrize("recipe", GENERATOR_ALONE)
def test_without_a_dense_head_it_says_that_it_cannot_rank_cold_items(story_model, recipe):
    ranker = open_ranker(story_model(recipe))
    requests = [{"mode": mode} for mode in ("hybrid", "liger", "dense")] + [{"min_new_share": 0.5}]
    for fields in requests:
        with pytest.raises(RequestError, match=r"no dense head.*can't rank cold items") as failure:
            ranker.recommend(query_after("alder-printer", **fields))
        assert failure.value.code == "unsupported_mode"
    with pytest.raises(RequestError, match="no dense head"):
        ranker.similar("alder-ink", Selection())
    everything = listed(ranker.recommend(query_after("alder-printer", k=100, exclude_seen=False)))
    assert len(everything) == ranker.bundle.manifest.warm_count
    assert not set(everything) & set(COLD_ITEMS)


def test_liger_chrono_recommends_an_item_registered_in_redis(story_model, redis_url):
    items = [{"item_id": f"new-{kind}", **described("alder", kind)} for kind in ("ink", "paper")]
    with Service(story_model("liger-chrono"), store=redis_url) as service:
        assert service.client.post("/items", json={"items": items}).is_success
        for gap, kind in ((SOON, "ink"), (LATE, "paper")):
            query = query_after("alder-printer", "alder-cable", gap=gap, k=2)
            sources = {i["item_id"]: i["source"] for i in served(service.client, body_of(query))}
            assert sources == {f"alder-{kind}": "generated", f"new-{kind}": "new"}
        history = [{"item_id": "new-ink", "timestamp": START}]
        answer = service.client.post("/recommend", json={"history": history}).json()
        assert (answer["fallback"], answer["unknown_items"]) == (False, [])


@pytest.mark.parametrize("name", ABLATIONS)
def test_each_ablation_trains_and_exports(stories, tmp_path, name):
    recipe, changes, modes = ABLATIONS[name]
    settings = recipe_settings(recipe) | FEW_STEPS | changes
    train_tiny(stories.events, stories.items, tmp_path, settings)
    ranker = open_ranker(tmp_path)
    assert ranker.modes == modes
    assert len(set(best(ranker, "alder-printer", "alder-cable", k=10))) == 10
    recorded = ranker.bundle.document("training")["config"]
    for key, value in changes.items():
        table, setting = key.split(".")
        assert recorded[table][setting] == value
