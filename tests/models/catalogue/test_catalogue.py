"""Cold items over time and in great numbers, and the approximate indexes."""

import time

import numpy as np
import polars as pl
import pytest

from tests.released.release import MAIN_MODEL, RELEASES, Release
from tests.support.planted import START, listed, open_ranker, query_after, registered, store
from tigon_models.arrays import unit_rows
from tigon_models.catalogue.growing import CompactUnitRows
from tigon_models.catalogue.items import ItemRecord
from tigon_models.query import Selection
from tigon_models.search import registered_index, vector_index
from tigon_models.timestamps import DAY
from tigon_offline.data.simulation import BRANDS, HABITS, product_id

QUERIES = [product_id(brand, "Pro", habit.first) for brand in BRANDS[:3] for habit in HABITS]


def variants(items, count, prefix="new"):
    """New items that resemble the shop's own."""
    rows = items.drop("item_id").sample(count, with_replacement=True, seed=0).to_dicts()
    return [
        registered(f"{prefix}-{number}", row | {"title": f"{row['title']} {prefix}{number}"})
        for number, row in enumerate(rows)
    ]


def lists(ranker, queries=QUERIES, **fields):
    return ranker.recommend_many([query_after(item_id, **fields) for item_id in queries])


def cold_share(answers):
    return np.mean([item.source == "new" for answer in answers for item in answer.items])


def overlap(answers, references):
    pairs = zip(map(listed, answers), map(listed, references), strict=True)
    return np.mean([len(set(ours) & set(theirs)) / len(theirs) for ours, theirs in pairs])


def flooded_shares(model, items, queries=QUERIES):
    ranker = open_ranker(model)
    store(ranker, *variants(items, 2000))
    return {m: cold_share(lists(ranker, queries, mode=m, k=20)) for m in ("liger", "hybrid")}


def test_a_large_cold_set_does_not_flood_a_hybrid_list(tmp_path):
    # A stored model, because what training learns differs with the CPU's precision.
    release = Release(RELEASES / "a92b979")
    items = pl.read_csv(release.folder / "items.csv")
    queries = [each for each in items["item_id"] if each.endswith(("printer", "camera", "tent"))]
    shares = flooded_shares(release.unpack_models(tmp_path) / MAIN_MODEL, items, queries)
    assert shares["hybrid"] < min(0.25, shares["liger"] / 2)


def test_a_newly_trained_model_floods_a_hybrid_list_less_than_a_liger_one(shop, shop_model):
    shares = flooded_shares(shop_model, shop.items)
    assert shares["hybrid"] < shares["liger"] / 2


def test_hybrid_lists_do_not_bury_the_new_items_that_suit_them(shop_model):
    assert cold_share(lists(open_ranker(shop_model), mode="hybrid", k=20)) > 0


def test_a_cold_item_leaves_the_lists_at_its_age_and_still_counts_in_histories(
    shop_model, monkeypatch
):
    ranker = open_ranker(shop_model, max_cold_age=10 * DAY)
    manifest = ranker.bundle.manifest
    born, bundled = manifest.created_at, manifest.item_count - manifest.warm_count

    def cold_items_on(day):
        monkeypatch.setattr(time, "time", lambda: born + day * DAY)
        answer = ranker.recommend(query_after(QUERIES[0], k=1000, mode="dense"))
        cold = {item.item_id for item in answer.items if item.source == "new"}
        assert len(cold) == ranker.catalogue.cold_count
        return cold

    store(
        ranker,
        registered("old", {"title": "old ink"}, registered_at=born - 9 * DAY),
        registered("young", {"title": "young ink"}, registered_at=born + 5 * DAY),
    )
    assert len(cold_items_on(0)) == bundled + 2
    assert len(cold_items_on(2) - {"old"}) == len(cold_items_on(2)) == bundled + 1
    assert cold_items_on(11) == {"young"}
    assert cold_items_on(16) == set()
    assert not ranker.recommend(query_after("old")).fallback
    store(ranker, registered("old", {"title": "old ink"}, registered_at=born + 16 * DAY))
    assert cold_items_on(17) == {"old"}


def test_a_price_feed_is_followed_through_many_rewrites(shop_model):
    ranker = open_ranker(shop_model)
    item_ids = ranker.catalogue.item_ids[:100]
    for price in range(1000, 1006):
        store(ranker, *(ItemRecord(item_id=i, attributes={"price": price}) for i in item_ids))
        for wanted, expected in ((price, item_ids), ({"gte": 1000, "lt": price}, [])):
            answer = ranker.recommend(query_after(k=200, filter={"price": wanted}))
            assert sorted(listed(answer)) == sorted(expected)


def test_an_embedding_of_another_encoder_is_replaced(shop_model):
    ranker = open_ranker(shop_model)
    attributes = {"title": "Alder Ink Cartridge"}
    stale = {"embedding": np.ones(3, dtype=np.float32), "encoder": "another"}
    store(ranker, registered("stale", attributes, **stale), registered("fresh", attributes))
    (twin,) = ranker.similar("stale", Selection(k=1)).items
    assert twin.item_id == "fresh"
    assert twin.score == pytest.approx(1 / ranker.bundle.manifest.network.temperature, abs=1e-3)


def test_search_finds_every_word_in_any_case_and_follows_edits(shop_model):
    ranker = open_ranker(shop_model)
    store(
        ranker,
        registered("new", {"title": "Alder Tent XL"}, registered_at=START),
        ItemRecord(item_id="alder-pro-tent", deleted=True),
        ItemRecord(item_id="alder-eco-guitar", attributes={"note": "tent"}),
    )
    found = {item.item_id for item in ranker.catalogue.search("TENT alder", 50)}
    assert {"new", "alder-eco-tent", "alder-eco-guitar"} <= found
    assert not found & {"alder-pro-tent", "corvid-eco-tent", "alder-pro-guitar"}
    assert len(ranker.catalogue.search("tent", 3)) == 3


@pytest.fixture
def indexed(trained_once, shop_model, shop, monkeypatch):
    """Two rankers of the same weights and items: one searches approximately, one exactly."""
    exact, records = open_ranker(shop_model), variants(shop.items, 600)
    store(exact, *records)
    assert exact.catalogue.warm_index.approximate is None
    monkeypatch.setattr(registered_index, "EXACT_COLD_LIMIT", 300)
    monkeypatch.setattr(registered_index, "UNINDEXED_LIMIT", 50)
    monkeypatch.setattr(vector_index, "GATHER_LIMIT", 10)
    ranker = open_ranker(trained_once("shop-indexed", {"ranking.exact_search_limit": 100}))
    store(ranker, *records)
    ranker.catalogue.registered_index.wait()
    assert ranker.catalogue.warm_index.approximate
    assert ranker.catalogue.registered_index.approximate
    return ranker, exact


def test_approximate_search_keeps_most_of_the_exact_lists_under_any_filter(indexed):
    ranker, exact = indexed
    rare = {"brand": "Fennel", "categories": "Tuner"}
    for conditions in (None, {"brand": "Corvid"}, {"categories": "Pets"}, rare):
        for share in (0, 1):  # the warm index alone, and the cold ones alone
            shares = {"min_new_share": share, "max_new_share": share}
            fields = {"mode": "dense", "filter": conditions, **shares}
            ours, theirs = lists(ranker, **fields), lists(exact, **fields)
            assert [len(each.items) for each in ours] == [len(each.items) for each in theirs]
            assert overlap(ours, theirs) >= 0.9
            allowed = set(listed(exact.recommend(query_after(k=2000, filter=conditions))))
            assert all(set(listed(each)) <= allowed for each in ours)


@pytest.mark.parametrize("additions", [1, 80], ids=["before indexing", "after indexing"])
def test_approximate_search_follows_edits(indexed, shop, additions):
    ranker, _ = indexed
    cold_only = query_after(QUERIES[0], mode="dense", min_new_share=1)
    warm_only = query_after(QUERIES[0], mode="dense", max_new_share=0)
    gone = [listed(ranker.recommend(query))[0] for query in (cold_only, warm_only)]
    twin = registered("twin", ranker.catalogue.get(gone[0]).attributes)
    store(ranker, twin, *variants(shop.items, additions, "later"))
    store(
        ranker, ItemRecord(item_id=gone[0], deleted=True), ItemRecord(item_id=gone[1], hidden=True)
    )
    # This one takes the deleted item's row, where the index still has the old vector.
    store(
        ranker,
        registered("odd", {"title": "Zebra Xylophone"}),
        registered("odd-twin", {"title": "Zebra Xylophone"}),
    )
    ranker.catalogue.registered_index.wait()
    shown = listed(ranker.recommend(cold_only)) + listed(ranker.recommend(warm_only))
    assert "twin" in shown
    assert not set(shown) & {*gone, "odd"}
    assert listed(ranker.similar("odd-twin", Selection(k=1))) == ["odd"]


def test_compact_rows_keep_cosines_and_zeros():
    vectors = unit_rows(np.random.default_rng(0).standard_normal((50, 256), np.float32))
    vectors[7] = 0
    (table := CompactUnitRows(vectors[:5])).put(np.arange(5, 50), list(vectors[5:]))
    kept = table.take(np.arange(50))
    np.testing.assert_allclose(kept @ vectors.T, vectors @ vectors.T, atol=0.002)
    assert not kept[7].any()
