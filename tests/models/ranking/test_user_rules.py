"""What a user's events rule in and out, and variant groups, in every kind of list."""

from dataclasses import replace

import pytest

from tests.support.planted import START, described, listed, open_ranker, registered, store
from tests.support.shop import MODES
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import RequestError
from tigon_models.query import Boost, Pin, Query, Selection
from tigon_models.timestamps import DAY

PRINTER, CABLE, INK, PAPER = (f"alder-{each}" for each in ("printer", "cable", "ink", "paper"))


@pytest.fixture
def ranker(story_model):
    return open_ranker(story_model())


def after(*events, **fields):
    """Return the query for (type, item) pairs a day apart, asked a day after the last."""
    times = [START + DAY * place for place in range(len(events))]
    types, item_ids = zip(*events, strict=True)
    asked = {"k": 100, "exclude_seen": False, "now": times[-1] + DAY} | fields
    return Query(item_ids=item_ids, timestamps=times, event_types=types, **asked)


def every_list(ranker, query):
    ink = {"boost": [Boost({"category": "ink"}, 1e9)], "pin": [Pin(INK, 1)]}
    for each in (query, replace(query, **ink)):
        yield from (listed(ranker.recommend(replace(each, mode=mode))) for mode in MODES)
        yield listed(ranker.similar(PAPER, each))
        yield listed(ranker.together([PAPER], each))


@pytest.mark.parametrize("before", [[], [("view", PRINTER)]], ids=["fallback", "history"])
@pytest.mark.parametrize(
    "events", [[("dislike", INK)], [("purchase", INK), ("refund", INK)]], ids=["dislike", "return"]
)
def test_what_a_user_ruled_out_is_in_no_list_until_their_next_interest(ranker, before, events):
    lists = list(every_list(ranker, after(*before, *events)))
    assert all(each and INK not in each for each in lists)
    assert all(INK in each for each in every_list(ranker, after(*before, *events, ("view", INK))))


def test_buy_again_is_what_was_bought_and_kept(ranker):
    events = [("view", PRINTER), ("purchase", CABLE), ("purchase", INK), ("add_to_cart", PAPER)]
    assert listed(ranker.recommend(after(*events, ("refund", INK), only_seen=True))) == [CABLE]
    returned = after(("view", PRINTER), ("purchase", INK), ("refund", INK), only_seen=True)
    assert listed(ranker.recommend(returned)) == []


def test_without_purchases_anywhere_buy_again_is_the_history(ranker):
    query = after((None, PRINTER), (None, INK), ("impression", CABLE), only_seen=True)
    assert set(listed(ranker.recommend(query))) == {PRINTER, INK}


def test_only_a_purchase_was_bought_before(ranker):
    answer = ranker.recommend(after(("view", PRINTER), ("purchase", INK), explain=True))
    kinds = {item.item_id: item.reason.kind for item in answer.items}
    assert (kinds.pop(PRINTER), kinds.pop(INK)) == ("seen_before", "bought_before")
    assert not {"seen_before", "bought_before"} & set(kinds.values())


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("most", [0, 1, 3])
def test_max_seen_holds_over_all_pages(ranker, mode, most):
    own = [PRINTER, CABLE, INK, PAPER]
    query = after(*(("view", each) for each in own), mode=mode, max_seen=most)
    whole = listed(ranker.recommend(query))
    assert len(set(whole) & set(own)) == most
    assert len(whole) == ranker.catalogue.item_count - len(own) + most
    pages = (replace(query, k=5, offset=offset) for offset in range(0, len(whole), 5))
    assert [item for page in pages for item in listed(ranker.recommend(page))] == whole


def test_exclude_bought_days_counts_back_from_the_request(ranker):
    events = ("purchase", PRINTER), ("purchase", CABLE), ("purchase", INK), ("view", PAPER)
    found = set(listed(ranker.recommend(after(*events, exclude_bought_days=3.5))))
    assert found & {PRINTER, CABLE, INK, PAPER} == {PRINTER, PAPER}
    (warning,) = ranker.recommend(after((None, INK), exclude_bought_days=7)).warnings
    assert warning.startswith("exclude_bought_days:")
    with pytest.raises(RequestError, match="only_seen"):
        ranker.recommend(after(*events, only_seen=True, max_seen=0))


@pytest.mark.parametrize("brand", ["birch", "cedar"])
def test_a_users_taste_reorders_similar_items(ranker, brand):
    query = after(("view", f"{brand}-printer"), candidates=["birch-cable", "cedar-cable"])
    plain, personal = (
        {item.item_id: item.score for item in ranker.similar(CABLE, each).items}
        for each in (Selection(candidates=query.candidates), query)
    )
    assert max(plain, key=lambda item_id: personal[item_id] - plain[item_id]) == f"{brand}-cable"


def test_variants_take_one_place_and_follow_their_edits(ranker):
    sizes = [f"ink-{size}" for size in range(30)]
    group = {"item_group_id": "inks"}
    store(ranker, *(registered(each, described("alder", "ink") | group) for each in sizes))
    store(ranker, ItemRecord(item_id=INK, attributes=group))
    inks, query = {INK, *sizes}, after(("view", PRINTER), ("view", CABLE))
    for found in every_list(ranker, query):
        assert len(inks & set(found)) == 1
        assert len(found) >= ranker.catalogue.item_count - len(inks)
    pages = (replace(query, k=4, offset=offset) for offset in range(0, 28, 4))
    paged = [item for page in pages for item in listed(ranker.recommend(page))]
    assert paged == listed(ranker.recommend(query))
    for answer in (ranker.similar(sizes[0], Selection()), ranker.together([INK], Selection())):
        assert len(answer.items) == 10
        assert inks.isdisjoint(listed(answer))
    store(ranker, removed=[INK])
    assert INK in listed(ranker.similar(sizes[0], Selection()))
