"""The comparison with the current version, whose own lists prompted some of the visits."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests.support.planted import START, event_frame
from tigon_models.timestamps import DAY
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.shown import SCHEMA, ShownLog
from tigon_offline.evaluation.gate import DEPTH, Replaced, as_served, with_parent
from tigon_offline.evaluation.replay.questions import Question
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.scores import NDCG, VisitScores
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.scores import MODEL

USERS = 100
CURRENT = SimpleNamespace(bundle=SimpleNamespace(version="1"))


@pytest.mark.parametrize(
    ("clickers", "elsewhere", "left_out", "passed"),
    [(60, 0.5, 60, True), (60, 0.2, 60, False), (90, 0.5, 0, False)],
)
def test_clicks_on_shown_lists_do_not_count(clickers, elsewhere, left_out, passed):
    """Everyone is shown a list and takes `b`, which only the clickers' lists hold."""
    users = [f"u{user:03}" for user in range(USERS)]
    rows = [(user, item, START + day * DAY) for user in users for day, item in enumerate("abc")]
    dataset, _ = read_dataset(event_frame(rows), None)
    log, visits = dataset.log, Visits(dataset)
    lists = [
        (user, START + DAY - 5, ["a", "b" if place < clickers else "c"], 0, None)
        for place, user in enumerate(users)
    ]
    clicks = ShownLog(pl.DataFrame(lists, SCHEMA, orient="row"), dataset).is_click
    asked = visits.among(log.timestamps == START + DAY)
    clicked = log.user_ids.gather(log.users[asked]).is_in(users[:clickers]).to_numpy()
    assert np.flatnonzero(clicks).tolist() == sorted(asked[clicked])

    own, theirs = (
        VisitScores(asked, log.users[asked], {}, {MODEL: {NDCG: np.where(clicked, *values)}})
        for values in ((0.6, elsewhere), (1.0, 0.5))
    )
    comparison = as_served(visits, own, theirs, Replaced(CURRENT, START, clicks=clicks))
    assert (comparison.clicked, comparison.passed) == (left_out, passed)
    assert ("leaves out 60 with a click" in str(comparison)) == bool(left_out)
    assert not as_served(visits, own, theirs, Replaced(CURRENT, START)).passed


def updates_on_unrecorded_clicks(item_count, damage):
    """Every visit is a click on the parent's list, by position alone. The update's scores are the
    parent's with noise. A little of it changes the order, as any update does."""
    rng, count = np.random.default_rng(0), 400
    rows = [(f"u{user}", "ab"[day], START + day * DAY) for user in range(count) for day in (0, 1)]
    dataset, _ = read_dataset(event_frame(rows), None)
    visits = Visits(dataset)
    asked = visits.among(dataset.log.timestamps > START).tolist()
    looks = np.arange(1, 11) ** -0.5
    clicks = rng.choice(10, count, p=looks / looks.sum())
    replay = Replay(visits, [Question(visit, clicks[[n]]) for n, visit in enumerate(asked)])
    scores = -np.log(np.arange(3, item_count + 3))
    noise = rng.normal(size=(count, item_count))
    own, theirs = (
        dict(zip(asked, np.argsort(size * noise - scores)[:, :DEPTH].tolist(), strict=True))
        for size in (damage, 0)
    )
    bundle = SimpleNamespace(version="1", manifest=SimpleNamespace(warm_count=item_count))
    return with_parent(replay, own, theirs, Replaced(SimpleNamespace(bundle=bundle), START))


@pytest.mark.parametrize(
    ("item_count", "damage", "passed"),
    [(200, 0.4, True), (200, 1.5, False), (200, 100, False), (20, 100, False)],
)
def test_unrecorded_clicks_refuse_only_a_damaged_update(item_count, damage, passed):
    comparison = updates_on_unrecorded_clicks(item_count, damage)
    assert comparison.gain.high < 0  # NDCG alone would refuse each
    assert comparison.passed == passed
    assert f"Recall@{min(DEPTH, item_count // 4)} decides" in str(comparison)
