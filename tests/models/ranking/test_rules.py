"""Boosts, pins, caps and `only_seen`, alone and with all else that shapes a list."""

import math
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.models.ranking.test_properties import (
    apply_edits,
    conditions,
    edits,
    item_ids,
    mostly,
    queries,
)
from tests.support.plain_ranking import PlainCatalogue
from tests.support.planted import listed, open_ranker, query_after, store
from tests.support.shop import INK, MODES, PRINTER
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import RequestError
from tigon_models.query import Boost, Pin, Selection

boosts = st.builds(
    Boost, conditions.map(lambda pair: dict([pair])), st.sampled_from([0.2, 1.5, 99])
)
pins = st.lists(
    st.builds(Pin, item_ids, st.integers(1, 12)),
    max_size=4,
    unique_by=(lambda pin: pin.item_id, lambda pin: pin.position),
)
caps = st.dictionaries(st.sampled_from(["brand", "category"]), st.integers(1, 3), min_size=1)


@pytest.fixture
def ranker(shop_model):
    return open_ranker(shop_model)


def check_rules(ids, query, eligible, items):
    assert len(ids) == len(set(ids)) <= query.k
    assert set(ids) <= eligible
    pinned = {pin.item_id: pin.position for pin in query.pin if pin.item_id in eligible}
    for item_id, position in pinned.items():
        if position <= len(ids) - len(pinned) or position <= len(ids) == query.k:
            assert ids[position - 1] == item_id
    blocked = set()
    for name, most in query.max_per.items():
        held = Counter(items[each].get(name) for each in {*ids, *pinned})
        for value, count in held.items():
            by_pins = sum(items[each].get(name) == value for each in pinned)
            assert value is None or count <= max(most, by_pins)
            if value is not None and count >= most:
                blocked |= {each for each in eligible if items[each].get(name) == value}
    if len(ids) < query.k:
        assert eligible - blocked <= set(ids)


def test_rules_hold_together_and_a_list_is_short_only_for_want_of_items(story_model):
    directory = story_model()

    @settings(max_examples=80)
    @given(st.data())
    def check(data):
        plain = PlainCatalogue(ranker := open_ranker(directory))
        apply_edits(ranker, plain, data.draw(st.lists(edits, min_size=6)))
        for _ in range(3):
            query = replace(
                data.draw(queries(ranker)),
                boost=data.draw(st.lists(boosts, max_size=3)),
                pin=data.draw(pins),
                max_per=data.draw(mostly({}, caps) | caps),
                explain=True,
            )
            query.only_seen = not query.exclude_seen and data.draw(mostly(False, st.just(True)))
            eligible = plain.eligible(query, query.item_ids if query.exclude_seen else ())
            if query.only_seen:
                eligible &= set(query.item_ids)
            answer = ranker.recommend(query)
            check_rules(listed(answer), query, eligible, plain.items())
            assert all(item.reason for item in answer.items)
            assert listed(ranker.recommend(replace(query, explain=False))) == listed(answer)
            if not query.has_share and (offset := query.k // 2):
                page = ranker.recommend(replace(query, offset=offset, k=query.k - offset))
                assert listed(page) == listed(answer)[offset:]

    check()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("factor", [1.01, 1.5, 20])
def test_a_boost_never_demotes(ranker, mode, factor):
    query = query_after(PRINTER, mode=mode, k=60, include_attributes=True)
    plain = ranker.recommend(query).items
    boosted = listed(ranker.recommend(replace(query, boost=[Boost({"brand": "Corvid"}, factor)])))
    places = {i.item_id: n for n, i in enumerate(plain) if i.attributes["brand"] == "Corvid"}
    assert places
    assert all(boosted.index(item_id) <= place for item_id, place in places.items())


def test_a_boost_multiplies_the_odds(ranker):
    query = query_after(PRINTER, k=1)
    (plain,) = ranker.recommend(query).items
    brand = ranker.catalogue.get(plain.item_id).attributes["brand"]
    (boosted,) = ranker.recommend(replace(query, boost=[Boost({"brand": brand}, 3)])).items
    assert boosted.item_id == plain.item_id
    assert boosted.score - plain.score == pytest.approx(math.log(3), abs=1e-4)


def test_a_boost_brings_in_what_retrieval_missed(ranker):
    query = query_after(PRINTER, k=1000)
    last = listed(ranker.recommend(query))[-1]
    store(ranker, ItemRecord(item_id=last, attributes={"sale": True}))
    boosted = replace(query, k=1, boost=[Boost({"sale": True}, 1e30)], explain=True)
    (item,) = ranker.recommend(boosted).items
    assert (item.item_id, item.reason.kind) == (last, "boosted")


@pytest.mark.parametrize(
    "fields", [{"exclude": [INK]}, {"filter": {"brand": "Corvid"}}, {"candidates": [PRINTER]}]
)
def test_a_pin_obeys_exclusions_and_says_so(ranker, fields):
    answer = ranker.similar(PRINTER, Selection(pin=[Pin(INK, 1)], **fields))
    assert INK not in listed(answer)
    assert any(INK in warning for warning in answer.warnings)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"filter": {"brnad": "Alder"}}, "brnad"),
        ({"boost": [Boost({"colour": "red"}, 2)]}, "colour"),
        ({"max_per": {"maker": 1}}, "maker"),
        ({"filter": {"brand": "corvid"}}, "did you mean 'Corvid'?"),
        ({"boost": [Boost({"brand": "CORVID"}, 2)]}, "did you mean 'Corvid'?"),
        ({"boost": [Boost({"brand": "Nobody"}, 2)]}, "no item has 'Nobody'"),
    ],
)
def test_a_mistyped_rule_is_warned_of(ranker, fields, named):
    (warning,) = ranker.recommend(query_after(PRINTER, **fields)).warnings
    assert named in warning


def test_buy_again_warns_only_of_a_pin_that_it_could_have_listed(ranker):
    def warnings(item_id, **fields):
        query = query_after(PRINTER, only_seen=True, pin=[Pin(item_id, 1)], **fields)
        return ranker.recommend(query).warnings

    assert warnings(INK) == []
    assert "unknown" in warnings("never-sold")[0]
    assert "ruled out" in warnings(PRINTER, exclude=[PRINTER])[0]


def test_a_value_that_no_item_could_have_is_refused_in_a_boost_too(ranker):
    with pytest.raises(RequestError, match=r"boost\[0\].filter.price: asks for a text value"):
        ranker.recommend(query_after(PRINTER, boost=[Boost({"price": "cheap"}, 2)]))


def test_a_filter_that_merely_matches_nothing_is_not(ranker):
    answer = ranker.recommend(query_after(PRINTER, filter={"brand": "Nobody"}))
    assert (answer.items, answer.warnings) == ([], [])


@pytest.mark.parametrize(
    "fields",
    [
        {"pin": [Pin(INK, 1), Pin(PRINTER, 1)]},
        {"pin": [Pin(INK, 1), Pin(INK, 2)]},
        {"only_seen": True, "exclude_seen": True},
    ],
)
def test_rules_that_contradict_each_other_are_refused(ranker, fields):
    with pytest.raises(RequestError, match=next(iter(fields))):
        ranker.recommend(query_after(PRINTER, **fields))
