"""What each kind of event may do to a user's own list, and to other people's."""

import numpy as np
import pytest

from tests.support.planted import count_events, listed, open_ranker, registered, store
from tests.support.shop import INK, LATER, PRINTER
from tigon_models.counts.people import BUSY_PEOPLE
from tigon_models.query import Query, Selection
from tigon_models.timestamps import DAY, HOUR, MINUTE, WEEK

TENT, SLOW = "corvid-eco-tent", "fennel-eco-grass-seed"
STALE = LATER + 30 * WEEK


@pytest.fixture
def ranker(shop_model):
    return open_ranker(shop_model)


def ask(ranker, *events, now=LATER, **fields):
    item_ids, types = zip(*events, strict=True) if events else ((), ())
    times = [now - HOUR + step * MINUTE for step in range(len(events))]
    fields |= {"item_ids": item_ids, "timestamps": times, "event_types": types, "now": now}
    return ranker.recommend(Query(**fields))


def others_lists(ranker, now):
    answers = ask(ranker, now=now), ask(ranker, (PRINTER, "view"), now=now)
    return [listed(each) for each in (*answers, ranker.together([PRINTER], Selection()))]


@pytest.mark.parametrize(
    "events",
    [
        [(TENT, "impression")],
        [(TENT, "a name that nobody knows")],
        [(TENT, "add_to_cart"), (TENT, "remove_from_cart")],
    ],
)
def test_events_without_effect_change_no_list(ranker, events):
    assert ask(ranker, (PRINTER, "view"), *events) == ask(ranker, (PRINTER, "view"))


@pytest.mark.parametrize("events", [["dislike"], ["view", "hide"], ["purchase", "refund"]])
def test_a_rejected_item_is_left_out_and_is_no_guide(ranker, events):
    leader = listed(ask(ranker))[0]
    answer = ask(ranker, *((leader, each) for each in events), exclude_seen=False)
    assert answer.fallback
    assert listed(answer) == listed(ask(ranker, exclude=[leader]))
    rejections, printer = [(INK, each) for each in events], (PRINTER, "view")
    assert ask(ranker, printer, *rejections) == ask(ranker, printer, exclude=[INK])
    assert INK in listed(
        ask(ranker, *rejections, (INK, "view"), exclude_seen=False, candidates=[INK])
    )


@pytest.mark.parametrize("start", [LATER, STALE])
def test_one_user_changes_nobodys_list_in_a_quiet_shop(ranker, start):
    times = start + np.arange(500) * 10 * MINUTE
    before = others_lists(ranker, times[-1])
    count_events(ranker, SLOW, times, people=1, after=PRINTER)
    assert others_lists(ranker, times[-1]) == before


def test_in_a_busy_shop_one_user_counts_once_and_makes_no_pair(ranker):
    count_events(ranker, INK, STALE + np.arange(BUSY_PEOPLE))
    counts, (slow, printer) = ranker.model.counts, ranker.catalogue.rows_of([SLOW, PRINTER])

    def paired():
        neighbours, weights = counts.recent_pairs.read(np.array([printer]), counts.trends.latest)
        return bool(weights[neighbours == slow].any())

    count_events(ranker, SLOW, STALE + HOUR + np.arange(500), people=999, after=PRINTER)
    assert counts.trends.read(np.array([slow])).counts[0] == pytest.approx(1)
    assert not paired()
    assert SLOW not in listed(ask(ranker, now=STALE + 2 * HOUR))
    count_events(ranker, SLOW, [STALE + 2 * HOUR], people=998, after=PRINTER)
    assert paired()


def test_stale_counts_yield_to_training_popularity_until_several_people_agree(ranker):
    usual = ranker.catalogue.item_ids[ranker.model.popularity.recent.argmax()]
    count_events(ranker, SLOW, STALE + np.arange(2))
    assert listed(ask(ranker, now=STALE + HOUR))[0] == usual
    count_events(ranker, SLOW, STALE + HOUR + np.arange(10))
    assert listed(ask(ranker, now=STALE + 2 * HOUR))[0] == SLOW


@pytest.mark.parametrize("event_type", ["dislike", "refund"])
def test_many_peoples_rejections_count_against_an_item(ranker, event_type):
    leader = listed(ask(ranker))[0]
    count_events(ranker, leader, LATER + np.arange(300), event_type=event_type)
    assert leader not in listed(ask(ranker))


@pytest.mark.parametrize("event_type", ["dislike", "impression"])
def test_a_new_item_that_people_reject_or_ignore_loses_its_start(ranker, event_type):
    store(ranker, registered("new", ranker.catalogue.bundled(INK)))
    given = ["new", SLOW]
    assert listed(ask(ranker, (PRINTER, "view"), candidates=given)) == given
    count_events(ranker, "new", LATER + np.arange(30), event_type=event_type)
    assert listed(ask(ranker, (PRINTER, "view"), candidates=given)) == given[::-1]


def test_a_sudden_hit_leads_though_the_log_had_none_and_fades_when_it_stops(ranker):
    count_events(ranker, SLOW, LATER + np.arange(100) * 10 * MINUTE)
    assert listed(ask(ranker, (PRINTER, "view"), now=LATER + DAY))[0] == SLOW
    rng, usual = np.random.default_rng(0), ranker.model.popularity.recent.astype(float)
    rows = rng.choice(len(usual), 1000, p=usual / usual.sum())
    item_ids = [ranker.catalogue.item_ids[row] for row in rows]
    count_events(ranker, item_ids, LATER + DAY + np.arange(1000) * 30 * MINUTE)
    assert SLOW not in listed(ask(ranker, (PRINTER, "view"), now=LATER + 22 * DAY, k=3))
