"""The comparison with the current version, whose own lists prompted some of the visits."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from tests.support.planted import START, event_frame
from tigon_models.timestamps import DAY
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.shown import SCHEMA, ShownLog
from tigon_offline.evaluation.gate import Replaced, as_served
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
