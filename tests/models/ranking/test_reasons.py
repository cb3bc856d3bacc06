"""Each cause is planted, and `explain` must name it."""

from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.planted import (
    BRANDS,
    START,
    USUAL,
    count_events,
    described,
    event_frame,
    listed,
    open_ranker,
    query_after,
    recipe_settings,
    registered,
    store,
)
from tests.support.shop import INK, LATER, PRINTER
from tigon_models.query import Boost, Pin, Query, Reason, Selection
from tigon_models.timestamps import DAY

CAMERA = "birch-camera"


@pytest.fixture
def ranker(story_model):
    return open_ranker(story_model())


def reasons(answer):
    return {item.item_id: item.reason for item in answer.items}


def explained(ranker, *history, **fields):
    return reasons(ranker.recommend(query_after(*history, explain=True, **fields)))


def interleaved_stories(items):
    """A printer's cable and a camera's card follow in any order, so an older item counts too."""
    rng, rows = np.random.default_rng(0), []
    for user in range(480):
        first, second = rng.choice(BRANDS, 2)
        stories = [f"{first}-printer", f"{first}-cable"], [f"{second}-camera", f"{second}-card"]
        start = START + int(rng.integers(100 * DAY))
        for step, story in enumerate(rng.permutation([0, 0, 1, 1])):
            rows.append((user, stories[story].pop(0), start + step * USUAL))
    return SimpleNamespace(events=event_frame(rows), items=items)


@pytest.mark.parametrize("order", [1, -1])
def test_often_with_names_the_item_without_which_it_would_fall(trained_once, stories, order):
    data, settings = interleaved_stories(stories.items), {"ranking.examples": 600}
    ranker = open_ranker(
        trained_once("interleaved", recipe_settings("tigon") | settings, data=data)
    )
    history, asked = ["alder-printer", CAMERA][::order], {"k": 26, "max_new_share": 0}
    found = explained(ranker, *history, **asked)
    for item_id, cause in (("alder-cable", "alder-printer"), ("birch-card", CAMERA)):
        assert found[item_id] == Reason("often_with", cause)
        (other,) = set(history) - {cause}
        without_cause, without_other = (
            list(explained(ranker, kept, **asked)).index(item_id) for kept in (other, cause)
        )
        assert without_cause > max(without_other, list(found).index(item_id))


def test_like_names_the_item_that_nothing_was_bought_with(ranker):
    store(ranker, registered("twin", described("cedar", "lens")))
    found = reasons(ranker.similar("twin", Selection(k=1, explain=True, max_new_share=0)))
    assert found == {"cedar-lens": Reason("like", "twin")}


def test_new(ranker):
    store(ranker, registered("fresh", described("birch", "card")))
    assert explained(ranker, CAMERA, candidates=["fresh"]) == {"fresh": Reason("new")}


def test_boosted_only_where_the_boost_moved_it(ranker):
    first, *_, last = explained(ranker, CAMERA, max_new_share=0)
    for item_id, moved in ((last, True), (first, False)):
        boost = Boost({"title": item_id.replace("-", " ")}, 1e30)
        found = explained(ranker, CAMERA, boost=[boost], max_new_share=0)
        assert next(iter(found)) == item_id
        assert (found[item_id].kind == "boosted") == moved


def test_pinned(ranker):
    found = explained(ranker, CAMERA, pin=[Pin("cedar-ink", 2)])
    assert list(found.items())[1] == ("cedar-ink", Reason("pinned"))


def test_popular_until_a_burst_of_events_makes_it_trend(shop_model):
    ranker, size = open_ranker(shop_model), 300
    query = Query(item_ids=[], timestamps=[], now=LATER + size, candidates=[INK], explain=True)
    assert reasons(ranker.recommend(query)) == {INK: Reason("popular")}
    count_events(ranker, INK, LATER + np.arange(size))
    assert reasons(ranker.recommend(query)) == {INK: Reason("trending")}


def test_a_named_cause_is_always_in_the_history_or_the_cart(shop_model):
    ranker = open_ranker(shop_model)
    store(ranker, registered("fresh", described("alder", "ink"), registered_at=START))
    for history in ([PRINTER], [PRINTER, INK], ["fresh", INK], ["fresh"]):
        for answer in (
            ranker.recommend(query_after(*history, k=50, explain=True)),
            ranker.together(history, Selection(k=50, explain=True)),
        ):
            assert len(listed(answer)) == 50
            assert {reason.item_id for reason in reasons(answer).values()} <= {*history, None}
