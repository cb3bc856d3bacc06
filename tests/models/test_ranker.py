"""What the ranker makes of a history and of a query's fields."""

from dataclasses import replace

import numpy as np
import pytest

from tests.support.plain_ranking import PlainCatalogue
from tests.support.planted import (
    BRANDS,
    LATE,
    SOON,
    START,
    listed,
    open_ranker,
    query_after,
    recipe_settings,
    registered,
    store,
)
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import RequestError
from tigon_models.query import Query, Selection
from tigon_models.ranker import MAX_BATCH, STAGES, Ranker
from tigon_models.semantic_ids.trie import fit_widths
from tigon_offline.data.simulation import HABITS, product_id

PRINTER, TENT = "alder-pro-printer", "corvid-eco-tent"


@pytest.fixture(scope="module")
def ranker(shop_model):
    return open_ranker(shop_model)


def scores_of(recommendation):
    return pytest.approx([item.score for item in recommendation.items], abs=2e-3)


def generated(ranker, plain, encoding, widths):
    manifest = ranker.bundle.manifest
    widths = fit_widths(widths, manifest.trie_nodes, manifest.trie_fanouts)
    rows, scores = ranker.engine.generate(encoding, widths)
    return [plain.warm[row] for row in rows[scores > -1e8]]


@pytest.mark.parametrize("mode", ["hybrid", "liger", "generative", "dense"])
def test_now_decides_between_the_two_planted_answers(story_model, mode):
    ranker = open_ranker(story_model())
    for brand in BRANDS:
        for wait, product in ((SOON, "card"), (LATE, "lens")):
            query = query_after(f"{brand}-camera", wait=wait, k=1, mode=mode, max_new_share=0)
            assert listed(ranker.recommend(query)) == [f"{brand}-{product}"]


def test_the_default_recipe_without_its_time_inputs_cannot_give_both_answers(trained_once, stories):
    timeless = {"network.gap_tokens": False, "network.request_time": False}
    ranker = open_ranker(
        trained_once("timeless", recipe_settings("tigon") | timeless, data=stories)
    )

    def best(*item_ids, **times):
        query = query_after(*item_ids, k=1, mode="liger", max_new_share=0, **times)
        return listed(ranker.recommend(query))[0]

    assert best("alder-printer") == "alder-cable"
    assert best("alder-camera", wait=SOON) == best("alder-camera", wait=LATE)
    history = "alder-printer", "alder-cable"
    assert best(*history, gap=SOON) == best(*history, gap=LATE)


def test_the_simulated_shops_habits_are_learned(ranker):
    for habit in HABITS:
        for wait, product in ((SOON, habit.soon), (LATE, habit.later)):
            query = query_after(product_id("Alder", "Pro", habit.first), wait=wait, k=1)
            (item,) = ranker.recommend(replace(query, include_attributes=True)).items
            assert item.attributes["title"].endswith(product)


@pytest.mark.parametrize("beam", [20, 50])
@pytest.mark.parametrize("new_items", [0, 40])
def test_liger_mode_is_algorithm_1(shop_model, beam, new_items):
    """The beam's items and every cold item, ranked by cosine."""
    ranker = open_ranker(shop_model)
    plain = PlainCatalogue(ranker)
    for number, model in enumerate(plain.warm[::13][:new_items]):
        attributes = plain.bundled[model] | {"title": f"{model} mark {number}"}
        plain.records[f"new-{number}"] = registered(f"new-{number}", attributes)
    store(ranker, *plain.records.values())
    cold = [item_id for item_id in plain.items() if not ranker.catalogue.is_warm(item_id)]
    sources = set()
    for history in ([PRINTER], [TENT], [TENT, PRINTER, "alder-eco-ink-cartridge"]):
        query = query_after(*history, k=beam, mode="liger", beam=beam, exclude_seen=False)
        encoding = plain.encode(query)
        widths = [beam] * len(ranker.bundle.manifest.trie_nodes)
        union = generated(ranker, plain, encoding, widths) + cold
        scores = plain.dense_scores(encoding.queries[0], union)
        expected = sorted(union, key=scores.get, reverse=True)[:beam]
        answer = ranker.recommend(query)
        assert listed(answer) == expected
        assert [scores[item_id] for item_id in expected] == scores_of(answer)
        sources |= {item.source for item in answer.items}
    assert sources == {"generated", "new"}


@pytest.mark.parametrize("mode", ["hybrid", "liger", "generative", "dense"])
def test_a_beam_shorter_than_the_list_is_no_reason_to_exceed_the_cold_share(ranker, mode):
    items = ranker.recommend(query_after(PRINTER, mode=mode, beam=1, max_new_share=0.2)).items
    assert len(items) == 10
    assert sum(item.source == "new" for item in items) <= 2


def test_level_widths_shape_the_default_beam(trained_once, stories):
    widths = [1, 100, 4]
    settings = {"tokenizer.sizes": [6, 2], "ranking.level_widths": widths, "training.steps": 4}
    ranker = open_ranker(trained_once("level-widths", settings, data=stories))
    plain = PlainCatalogue(ranker)
    for item_id in plain.warm:
        query = query_after(item_id, mode="generative", exclude_seen=False)
        expected = generated(ranker, plain, plain.encode(query), widths)
        assert listed(ranker.recommend(replace(query, k=len(expected)))) == expected


def test_a_history_may_come_in_any_order(ranker):
    ordered = query_after(TENT, PRINTER)
    shuffled = Query(item_ids=[PRINTER, "?", TENT], timestamps=[ordered.timestamps[1], 5, START])
    assert ranker.recommend(shuffled).items == ranker.recommend(ordered).items


@pytest.mark.parametrize("ties", ["basket", "sequence"])
def test_ties_keep_their_order_only_if_the_logs_did(shop_model, ties):
    bundle = ModelDirectory(shop_model).open()
    bundle.manifest = replace(bundle.manifest, events=replace(bundle.manifest.events, ties=ties))
    first, second = (
        listed(Ranker(bundle).recommend(query_after(*ids, gap=0)))
        for ids in ([TENT, PRINTER], [PRINTER, TENT])
    )
    assert (first != second) == (ties == "sequence")


def test_exclude_seen_covers_events_that_the_network_no_longer_reads(ranker):
    recent = [PRINTER] * ranker.bundle.manifest.dimensions.history
    favourite = listed(ranker.recommend(query_after(*recent, mode="dense")))[0]
    query = query_after(favourite, *recent, mode="dense")
    assert favourite not in listed(ranker.recommend(query))
    assert listed(ranker.recommend(replace(query, exclude_seen=False)))[0] == favourite


def test_a_batch_gives_each_query_its_own_answer_or_error(ranker):
    rng, item_ids = np.random.default_rng(0), ranker.catalogue.item_ids
    queries = [
        query_after(*rng.choice(item_ids, 1 + number % 11).tolist(), mode=ranker.modes[number % 4])
        for number in range(MAX_BATCH + 6)
    ]
    timings = {}
    refusal, *answers = ranker.recommend_many([query_after(PRINTER, k=0), *queries], timings)
    assert isinstance(refusal, RequestError)
    for query, answer in zip(queries, answers, strict=True):
        assert [item.score for item in ranker.recommend(query).items] == scores_of(answer)
    assert set(timings) == set(STAGES)


def test_diversity_spreads_a_list_and_keeps_its_first_item(ranker):
    plain = PlainCatalogue(ranker)

    def likeness(item_ids):
        return sum(sum(plain.dense_scores(plain.vector(i), item_ids).values()) for i in item_ids)

    narrow, wide = (listed(ranker.recommend(query_after(PRINTER, diversity=d))) for d in (0, 0.9))
    assert wide[0] == narrow[0]
    assert likeness(wide) < likeness(narrow)


def test_similar_items_are_of_the_same_kind(ranker):
    assert all("printer" in each for each in listed(ranker.similar(PRINTER, Selection(k=3))))


def test_a_hidden_item_still_counts_in_a_history(ranker, shop_model):
    edited = open_ranker(shop_model)
    store(edited, ItemRecord(item_id=PRINTER, hidden=True))
    assert edited.recommend(query_after(PRINTER)) == ranker.recommend(query_after(PRINTER))


def test_a_little_clock_skew_is_tolerated(ranker):
    behind, exact = (query_after(PRINTER, wait=wait, mode="dense") for wait in (-60, 0))
    assert ranker.recommend(behind) == ranker.recommend(exact)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"k": 0}, "k"),
        ({"beam": 0}, "beam"),
        ({"wait": -LATE}, "now"),
        ({"mode": "psychic"}, "mode"),
        ({"diversity": 1.5}, "diversity"),
        ({"min_new_share": 0.6, "max_new_share": 0.5}, "new_item_share"),
        ({"filter": {"price": {"near": 3}}}, "filter.price"),
        ({"filter": {"price": {}}}, "filter.price"),
        ({"filter": {"price": {"lt": "cheap"}}}, "filter.price.lt"),
        ({"filter": {"price": {"gt": float("nan")}}}, "filter.price.gt"),
        ({"filter": {"brand": [["a"]]}}, "filter.brand"),
        ({"filter": {"brand": {"not": None}}}, "filter.brand.not"),
    ],
)
def test_a_bad_field_is_named(ranker, fields, named):
    with pytest.raises(RequestError, match=f"^{named}: "):
        ranker.recommend(query_after(PRINTER, **fields))
