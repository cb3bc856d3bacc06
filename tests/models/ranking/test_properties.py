"""Random catalogues, edits and queries, against a brute-force reference."""

import math
from dataclasses import replace
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.plain_ranking import PlainCatalogue
from tests.support.planted import (
    BRANDS,
    COLD_ITEMS,
    LATE,
    PRODUCTS,
    SOON,
    START,
    USUAL,
    described,
    listed,
    registered,
    store,
)
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.catalogue.items import ItemRecord
from tigon_models.counts.trends import HALF_LIVES
from tigon_models.errors import RequestError
from tigon_models.query import Query, Selection
from tigon_models.ranker import Ranker

WARM = [f"{brand}-{product}" for brand in BRANDS for product in PRODUCTS]
NEW = [f"new-{number}" for number in range(12)]
WHOLE_CATALOGUE = 1000  # as a beam
TOLERANCE = 2e-3

item_ids = st.sampled_from(NEW) | st.sampled_from(WARM) | st.sampled_from(COLD_ITEMS)
colours = st.sampled_from(["red", "blue", "dark > red"])
prices = st.sampled_from([0, 1, 9.5, 10, 10.0, 20])
values = st.fixed_dictionaries(
    {},
    optional={
        "colour": st.none() | colours | st.lists(colours, max_size=2),
        "price": st.none() | prices | st.lists(prices, max_size=2) | st.just("10"),
        "in_stock": st.booleans() | st.just(1),
    },
)
texts = st.builds(described, st.sampled_from([*BRANDS, "other"]), st.sampled_from(PRODUCTS))
edits = st.one_of(
    st.tuples(st.just("register"), item_ids, st.builds(dict.__or__, texts, values)),
    st.tuples(st.just("patch"), item_ids, values | texts),
    st.tuples(st.sampled_from(["hide", "show", "delete", "prune"]), item_ids, st.none()),
)
ranges = st.dictionaries(st.sampled_from(["lt", "lte", "gt", "gte", "not"]), prices, min_size=1)
conditions = st.one_of(
    st.tuples(st.just("brand"), st.lists(st.sampled_from(BRANDS), max_size=3)),
    st.tuples(st.just("colour"), colours | st.fixed_dictionaries({"not": colours})),
    st.tuples(st.just("price"), prices | ranges),
    st.tuples(st.just("in_stock"), st.booleans() | st.just({"not": False})),
)


def mostly(usual, other):
    """Most restrictions are absent from any one query, or hardly an item would be left."""
    return st.sampled_from([False, False, True]).flatmap(lambda on: other if on else st.just(usual))


@st.composite
def selections(draw, *, dense_head):
    shares = st.lists(st.sampled_from([0, 0.1, 0.3, 0.5, 1]), min_size=2, max_size=2).map(sorted)
    low, high = draw(mostly([0, 1], shares))
    return {
        "k": draw(st.sampled_from([1, 2, 3, 5, 10, 25, 60])),
        "exclude": draw(mostly([], st.lists(item_ids, max_size=12))),
        "candidates": draw(mostly(None, st.lists(item_ids, max_size=20))),
        "filter": draw(mostly(None, st.lists(conditions, min_size=1, max_size=2).map(dict))),
        "min_new_share": low if dense_head else 0,
        "max_new_share": high,
        "diversity": draw(mostly(0, st.sampled_from([0.3, 1]))) if dense_head else 0,
        "include_attributes": True,
    }


@st.composite
def queries(draw, ranker):
    times = st.sampled_from([START, START + SOON, START + USUAL, START + LATE])
    events = draw(st.lists(st.tuples(item_ids, times), max_size=12))
    return Query(
        item_ids=[item_id for item_id, _ in events],
        timestamps=[time for _, time in events],
        now=draw(st.sampled_from([None, START + LATE + SOON])),
        mode=draw(st.sampled_from(ranker.modes)),
        beam=draw(st.sampled_from([WHOLE_CATALOGUE, 1, 4, None])),
        exclude_seen=draw(st.booleans()),
        **draw(selections(dense_head=ranker.bundle.manifest.network.dense_head)),
    )


def apply_edits(ranker, plain, batch):
    """Do what the routes do to a store, and pass the records that changed to the ranker."""
    ranker.catalogue.kinds.learn([{"price": 1, "in_stock": True}])  # or a filter may be refused
    for action, item_id, attributes in batch:
        record = plain.records.get(item_id, ItemRecord(item_id=item_id))
        match action:
            case "register":  # also revives
                record = registered(item_id, attributes)
            case "patch":
                record = replace(record, attributes=record.attributes | attributes)
            case "hide" | "show":
                record = replace(record, hidden=action == "hide")
            case "delete":
                record = ItemRecord(item_id=item_id, deleted=True)
        plain.records[item_id] = record
        if action == "prune":
            del plain.records[item_id]
    changed = dict.fromkeys(item_id for _, item_id, _ in batch)
    records = [plain.records[item_id] for item_id in changed if item_id in plain.records]
    store(ranker, *records, removed=[each for each in changed if each not in plain.records])


def cold_bounds(selection, eligible, plain):
    """The fewest and the most cold items in a list. Both give way to filling it."""
    size, cold = min(selection.k, len(eligible)), len(eligible - set(plain.warm))
    most = math.floor(Fraction(str(selection.max_new_share)) * selection.k)
    fewest = min(math.ceil(Fraction(str(selection.min_new_share)) * selection.k), most, cold)
    return fewest, max(most, size - (len(eligible) - cold))


def check_list(answer, selection, eligible, plain):
    ids, items = listed(answer), plain.items()
    assert len(ids) == len(set(ids)) == min(selection.k, len(eligible))
    assert set(ids) <= eligible
    assert [item.attributes for item in answer.items] == [items[item_id] for item_id in ids]
    cold = [item_id not in plain.warm for item_id in ids]
    assert [item.source == "new" for item in answer.items] == cold
    fewest, most = cold_bounds(selection, eligible, plain)
    assert fewest <= sum(cold) <= most
    scores = [item.score for item in answer.items]
    assert all(map(math.isfinite, scores))
    assert selection.diversity or scores == sorted(scores, reverse=True)


def check_scores(answer, selection, scores, plain):
    """Ties may fall either way, so the list is compared by what its items score."""
    if selection.diversity:
        return
    ranked = sorted(scores, key=scores.get, reverse=True)
    cold = [item_id for item_id in ranked if item_id not in plain.warm]
    fewest, most = cold_bounds(selection, set(scores), plain)
    rest = [item_id for item_id in ranked if item_id not in cold[:fewest] + cold[most:]]
    expected = sorted(map(scores.get, (cold[:fewest] + rest)[: selection.k]), reverse=True)
    assert [scores[each] for each in listed(answer)] == pytest.approx(expected, abs=TOLERANCE)


def exact_scores(query, eligible, plain, popularity):
    """Return what each eligible item scores, or None where the mode isn't exact."""
    if not set(query.item_ids) & set(plain.items()):
        return {item_id: popularity.get(item_id, 0) for item_id in eligible}
    exhaustive = query.beam == WHOLE_CATALOGUE or query.candidates is not None
    if query.mode == "dense" or (query.mode == "liger" and exhaustive):
        return plain.dense_scores(plain.encode(query).queries[0], eligible)
    if query.mode == "generative" and exhaustive:
        scores = plain.log_probabilities(plain.encode(query))
        return {item_id: scores.get(item_id, -1e4) for item_id in eligible}
    return None


def popularity_in(ranker):
    """Decayed counts over training's prior. Each longer half-life breaks the last one's ties."""
    first = list(HALF_LIVES).index(ranker.bundle.manifest.hybrid.popular_half_life)
    numbers, trained = ranker.catalogue.item_indexes.of_ids(WARM), ranker.model.popularity
    trend = ranker.model.counts.trends.read(numbers)
    sums = sum(0.01**step * each for step, each in enumerate(trend.counts[first:]))
    prior = 4 / (1 + trend.totals[first] / 200)
    sums = sums + prior * trained.of(numbers) / trained.highest
    return dict(zip(WARM, sums.tolist(), strict=True))


def check_recommend(ranker, plain, batch, popularity):
    for query, answer in zip(batch, ranker.recommend_many(batch), strict=True):
        eligible = plain.eligible(query, query.item_ids if query.exclude_seen else ())
        unknown = [each for each in dict.fromkeys(query.item_ids) if each not in plain.items()]
        assert answer.unknown_items == unknown
        assert answer.fallback == (set(unknown) == set(query.item_ids))
        check_list(answer, query, eligible, plain)
        if (scores := exact_scores(query, eligible, plain, popularity)) is not None:
            check_scores(answer, query, scores, plain)


def check_similar(ranker, plain, anchor, selection):
    if anchor not in plain.items():
        with pytest.raises(RequestError, match="item_id") as refusal:
            ranker.similar(anchor, selection)
        assert refusal.value.code == "unknown_item"
        return
    answer, eligible = ranker.similar(anchor, selection), plain.eligible(selection, [anchor])
    check_list(answer, selection, eligible, plain)
    check_scores(answer, selection, plain.dense_scores(plain.vector(anchor), eligible), plain)


@pytest.mark.parametrize(("recipe", "examples"), [("tigon", 60), ("tiger", 10)])
def test_lists_are_full_distinct_eligible_and_exact_where_the_mode_is(
    story_model, recipe, examples
):
    bundle = ModelDirectory(story_model(recipe)).open()
    popularity = popularity_in(Ranker(bundle))

    @settings(max_examples=examples)
    @given(st.data())
    def check(data):
        ranker = Ranker(bundle, device="cpu")
        plain = PlainCatalogue(ranker)
        for _ in range(2):
            for batch in data.draw(st.lists(st.lists(edits, min_size=3), min_size=1, max_size=3)):
                apply_edits(ranker, plain, batch)
            assert ranker.catalogue.item_count == len(plain.items())
            shown = filter(None, map(ranker.catalogue.get, [*WARM, *COLD_ITEMS, *NEW]))
            assert {item.item_id: item.attributes for item in shown} == plain.items()
            check_recommend(
                ranker, plain, [data.draw(queries(ranker)) for _ in range(3)], popularity
            )
            if bundle.manifest.network.dense_head:
                selection = Selection(**data.draw(selections(dense_head=True)))
                check_similar(ranker, plain, data.draw(item_ids), selection)

    check()
