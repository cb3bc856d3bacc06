"""Replay's baselines and metrics, against plain references."""

import math
from collections import Counter

import numpy as np
import polars as pl
import pytest

from tigon_models.timestamps import DAY, HOUR
from tigon_offline.data.dataset import Catalogue, Dataset, Log
from tigon_offline.data.statistics import recent_half_life
from tigon_offline.evaluation.replay import counting
from tigon_offline.evaluation.replay.baselines import TRENDS, Baselines
from tigon_offline.evaluation.replay.questions import NEW, WHOLE, draw_questions
from tigon_offline.evaluation.replay.scores import EMPTY, DeadStock, accuracy
from tigon_offline.evaluation.replay.visits import Visits

ITEMS, USERS = 40, 25


@pytest.fixture(scope="module")
def visits():
    """Baskets of up to three lines, with returns, a rare type, and moments that users share."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        for time in np.sort(rng.choice(200, 8, replace=False)) * HOUR // 2:
            visit = len(rows)
            rows += [(user, visit, time)] * rng.integers(1, 4)
    users, labels, times = np.array(rows).T
    log = Log(
        pl.Series(map(str, range(USERS))),
        users.searchsorted(np.arange(USERS + 1)),
        (rng.random(len(rows)) ** 2 * ITEMS).astype(np.int64),
        times,
        visits=labels,
        types=(rng.random(len(rows)) < 0.1).astype(np.int64),
        quantities=np.where(rng.random(len(rows)) < 0.1, -1, 1).astype(np.float32),
        type_names=("view", "purchase"),
        ties="basket",
    )
    return Visits(Dataset(log, Catalogue(pl.Series(map(str, range(ITEMS))), pl.DataFrame())))


def given_back(visits, question):
    """Return the items whose last event in the history is a return."""
    log, history = visits.dataset.log, visits.history(question.visit)
    events = sorted(
        zip(log.timestamps[history], log.returns[history], log.items[history], strict=True)
    )
    return {item for item, is_return in {i: r for _, r, i in events}.items() if is_return}


def plain_scores(visits, question, counted, live):
    """Return each baseline's score for each item that it would list."""
    log = visits.dataset.log
    items, times, starts, users = log.items, log.timestamps, log.visit_starts, log.users
    sold, now = np.flatnonzero(~log.returns).tolist(), times[question.visit]
    known = [e for e in sold if counted[e] or (live and times[e] < now)]
    earlier = [e for e in known if times[e] < now]

    def decayed(events, half_life):
        scores, end = Counter(), max(times[events], default=0)
        for e in events:
            scores[items[e]] += 0.5 ** ((end - times[e]) / half_life)
        return scores

    totals = decayed(known, math.inf)
    recent = recent_half_life(times[counted & ~log.returns])
    scores = {"most popular": totals, "recently popular": decayed(known, recent)}
    scores |= {name: decayed(earlier, half_life) for name, half_life in TRENDS.items()}

    own = [e for e in sold if users[e] == users[question.visit] and e < question.visit]
    own = [e for e in own if items[e] not in given_back(visits, question)]
    age = {e: len({starts[other] for other in own if starts[other] > starts[e]}) for e in own}
    for name, voters in (
        ("co-occurrence", [e for e in own if starts[e] >= starts[own[-10:][0]]]),
        ("co-occurrence, last visit", [e for e in own if not age[e]]),
    ):
        scores[name] = votes = Counter()
        for voter in voters:
            for e in (e for e in known if items[e] == items[voter]):
                for near in (n for n in known if 0 < abs(n - e) <= 5 and users[n] == users[e]):
                    weight = 0.8 ** (abs(near - e) - 1) * (1 if near > e else 0.5)
                    norm = totals[items[e]] ** 0.5 * totals[items[near]] ** 0.25
                    votes[items[near]] += weight / norm / (age[voter] + 1)

    sales, bought = scores["trending, 7 days"], Counter(items[own])
    ages = {item: [age[e] for e in own if items[e] == item] for item in bought}
    latest = {i: (-min(ages[i]), bought[i], sales[i]) for i in bought}
    if question.group != NEW:
        scores["buy again, most bought"] = {i: (bought[i], sales[i]) for i in bought}
        scores["buy again, most recent"] = latest
        scores["buy again, blended"] = {
            i: sum(0.9**each for each in ages[i]) * (1 + sales[i]) ** 0.25 for i in bought
        }
    if question.event_type is not None:
        done = {items[e] for e in own if log.types[e] == question.event_type}
        scores["seen, not yet this type"] = {i: latest[i] for i in latest.keys() - done}
    return scores


@pytest.mark.parametrize(
    ("case", "exclude_seen"), [("live", False), ("frozen", True), ("held out", False)]
)
def test_baselines_equal_plain_counting(visits, case, exclude_seen, monkeypatch):
    monkeypatch.setattr(counting, "LEADERS", 12)
    log, live = visits.dataset.log, case == "live"
    counted = log.timestamps <= 70 * HOUR
    if case == "held out":
        counted = ~np.isin(log.visit_starts, log.visit_starts[log.offsets[1:] - 1])
    questions = draw_questions(visits, ~counted, 8, by_type=True)
    assert {each.group for each in questions} == {WHOLE, NEW, "type: view", "type: purchase"}
    found = Baselines(visits, counted, live=live, exclude_seen=exclude_seen).lists(questions)
    for question, lists in zip(questions, found, strict=True):
        expected = plain_scores(visits, question, counted, live)
        assert lists.keys() == expected.keys()
        for name, scores in expected.items():
            scores = {item: scores[item] for item in scores.keys() - given_back(visits, question)}
            if (exclude_seen or question.group == NEW) and not name.startswith(("buy", "seen")):
                seen = log.items[visits.history(question.visit)]
                scores = {item: score for item, score in scores.items() if item not in seen}
            best, rows = sorted(scores.values(), reverse=True)[:10], lists[name]
            np.testing.assert_allclose([scores[row] for row in rows[: len(best)]], best, 1e-9)
            top_up = [row for row in lists["recently popular"] if row not in scores]
            if not name.startswith("trending"):
                assert rows[len(best) :] == top_up[: 10 - len(best)]


def test_co_occurrence_reads_an_items_newest_events(monkeypatch):
    items = np.array([0, 1, 0, 1, 0, 2])
    log = Log(pl.Series(["a", "b", "c"]), np.array([0, 2, 4, 6]), items, np.arange(6))
    pairs = counting.CoOccurrence(log, np.arange(6), 3)
    pairs.count_to(6)
    monkeypatch.setattr(counting, "MAX_OCCURRENCES", 1)
    assert pairs.votes(np.array([0]), np.ones(1))[0].tolist() == [2]


def test_a_rare_type_has_its_own_sample(visits):
    log = visits.dataset.log
    questions = draw_questions(visits, np.ones(len(log), dtype=bool), 20, by_type=True)
    sizes = Counter(each.group for each in questions)
    assert sizes[WHOLE] == sizes["type: purchase"] == 20
    assert (np.diff(log.timestamps[[each.visit for each in questions]]) >= 0).all()
    for each in questions:
        lines = (log.visit_starts == each.visit) & ~log.returns
        if each.event_type is not None:
            lines &= log.types == each.event_type
        seen = set(log.items[visits.history(each.visit)]) if each.group == NEW else set()
        assert set(each.targets) == set(log.items[lines]) - seen != set()


def test_metrics_equal_their_definitions():
    rng = np.random.default_rng(0)
    lists = np.array([rng.permutation(30)[:10] for _ in range(50)])
    lists[::3, 6:] = EMPTY
    targets = [rng.permutation(30)[: rng.integers(1, 16)] for _ in lists]
    found = accuracy(lists, targets)
    for number, (rows, wanted) in enumerate(zip(lists, targets, strict=True)):
        hits = [place for place, row in enumerate(rows) if row in wanted]
        ideal = sum(1 / math.log2(place + 2) for place in range(min(len(wanted), 10)))
        assert {name: values[number] for name, values in found.items()} == pytest.approx(
            {
                "ndcg@10": sum(1 / math.log2(place + 2) for place in hits) / ideal,
                "recall@10": len(hits) / len(wanted),
                "precision@10": len(hits) / 10,
            }
        )


def test_dead_stock_had_sold_before_but_not_lately(visits):
    log, rng = visits.dataset.log, np.random.default_rng(0)
    lists = np.array([rng.permutation(ITEMS + 3)[:10] for _ in range(40)])
    lists[::3, 6:] = EMPTY
    times, window = rng.choice(log.timestamps, len(lists)), np.ptp(log.timestamps) / 10

    def is_dead(row, now):
        sales = log.timestamps[(log.items == row) & ~log.returns & (log.timestamps < now)]
        return len(sales) > 0 and now - sales.max() > window

    expected = [
        np.mean([is_dead(row, now) for row in rows if row != EMPTY])
        for rows, now in zip(lists, times, strict=True)
    ]
    assert 0.1 < np.mean(expected) < 0.9
    np.testing.assert_allclose(DeadStock(log).share(lists, times), expected)
    long = Log(pl.Series(["a"]), np.array([0, 2]), np.array([0, 1]), np.array([0, 900 * DAY]))
    assert DeadStock(long).seconds == 30 * DAY
