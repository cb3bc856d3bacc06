"""A simulated shop with one effect planted for each thing that the re-ranker should learn."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests.support.planted import (
    FITTED,
    START,
    count_events,
    listed,
    open_ranker,
    registered,
    store,
)
from tigon_models.query import Query
from tigon_models.timestamps import DAY, HOUR, MINUTE, WEEK

DAYS, USERS, GOODS, STAPLES = 70, 100, 40, 20
END = START + DAYS * DAY
GOOD, OTHER_GOOD, THIRD_GOOD = "good-1", "good-2", "good-3"


def simulate():
    """No item has text. Each user buys two staples a week, on two days of their own, and browses.

    A browsed good is bought if it was put in the cart. Each day has one story, which is read on
    that day alone. One item sells best of all until the middle of the log, and then never again.
    """
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        staples = dict(zip(rng.choice(7, 2, False), rng.choice(STAPLES, 2, False), strict=True))
        for day in range(DAYS):
            events = [(f"staple-{staples[day % 7]}", "purchase")] if day % 7 in staples else []
            if rng.random() < 0.25:
                events.append((f"story-{day}", "view"))
            if day < DAYS / 2 and rng.random() < 0.2:
                events.append(("discontinued", "purchase"))
            if rng.random() < 0.15:
                wanted, other = (f"good-{number}" for number in rng.choice(GOODS, 2, False))
                browsed = [(wanted, "cart"), (other, "view")][:: rng.choice([1, -1])]
                events += [*browsed, (wanted, "purchase")]
            time = START + day * DAY + int(rng.integers(8 * HOUR, 16 * HOUR))
            rows += [(user, *event, time + step * MINUTE) for step, event in enumerate(events)]
    events = pl.DataFrame(rows, ["user_id", "item_id", "event_type", "timestamp"], orient="row")
    return SimpleNamespace(events=events, items=None)


@pytest.fixture
def ranker(trained_once):
    return open_ranker(
        trained_once("planted-effects", FITTED | {"training.steps": 60}, data=simulate())
    )


def scores(ranker, history, now, **fields):
    item_ids, types, times = zip(*history, strict=True)
    query = Query(item_ids=item_ids, timestamps=times, event_types=types, now=now, **fields)
    return {item.item_id: item.score for item in ranker.recommend(query).items}


def ask(ranker, history, now, **fields):
    return list(scores(ranker, history, now, **fields))


def count_views(ranker, item_id, start, size=USERS // 4):
    count_events(ranker, item_id, start + np.arange(size) * 10 * MINUTE, event_type="view")


def weekly_history(first, second):
    """The first is due at noon of the log's last day, and the second three days before."""
    noon = END - 12 * HOUR
    return [
        (item_id, "purchase", noon - lag - week * WEEK)
        for week in range(1, 8)
        for item_id, lag in ((first, 0), (second, 3 * DAY - WEEK))
    ]


@pytest.mark.parametrize("pair", [("staple-1", "staple-2"), ("staple-2", "staple-1")])
def test_a_weekly_purchase_leads_when_it_is_due(ranker, pair):
    assert ask(ranker, weekly_history(*pair), END - 7 * HOUR, predict="purchase")[0] == pair[0]


@pytest.mark.parametrize("types", [("cart", "view"), ("view", "cart")])
def test_what_is_in_the_cart_is_bought_next(ranker, types):
    history = list(zip((GOOD, OTHER_GOOD), types, (END, END + MINUTE), strict=True))
    carted = history[types.index("cart")][0]
    assert ask(ranker, history, END + 2 * MINUTE, predict="purchase")[0] == carted


def test_predict_ranks_for_one_type(ranker):
    history, now = weekly_history("staple-1", "staple-2"), END - 7 * HOUR
    assert ask(ranker, history, now, predict="view")[0] == f"story-{DAYS - 1}"


def test_a_new_item_without_text_rises_with_its_events_and_fades_when_they_stop(ranker):
    history = [(THIRD_GOOD, "purchase", END - 3 * DAY)]
    store(ranker, registered("scoop", {}), registered("next-scoop", {}))
    assert "scoop" not in ask(ranker, history, END + 8 * HOUR, k=30)
    count_views(ranker, "scoop", END + 8 * HOUR)
    assert ask(ranker, history, END + 13 * HOUR, predict="view")[0] == "scoop"
    assert listed(ranker.recommend(Query(item_ids=[], timestamps=[])))[0] == "scoop"
    count_views(ranker, "next-scoop", END + 2 * DAY + 8 * HOUR)
    later = scores(ranker, history, END + 2 * DAY + 13 * HOUR, predict="view", k=100)
    first, *others = later
    assert first == "next-scoop"
    # The goods are nearly tied, so its place among them depends on the processor's rounding.
    assert later["scoop"] < later[first] - np.log(1000)
    assert later["scoop"] < max(later[item] for item in others if item.startswith("good")) + 0.5


def test_the_best_seller_fades_once_it_is_discontinued(ranker):
    history = [("discontinued", "purchase", START + day * DAY) for day in range(0, 30, 5)]
    history += weekly_history("staple-1", "staple-2")
    assert "discontinued" not in ask(ranker, history, END, predict="purchase")


def test_the_served_model_has_seen_the_whole_log(ranker):
    trained_on, newest = ranker.bundle.manifest.trained_on, f"story-{DAYS - 1}"
    assert trained_on["events"] == len(simulate().events)
    assert ranker.model.counts.trends.latest == trained_on["last_timestamp"]
    earlier = ranker.bundle.before_catch_up()
    row = ranker.catalogue.rows_of([newest])[0]
    assert earlier.array("trained_events")[row] == 0 < ranker.bundle.array("trained_events")[row]
