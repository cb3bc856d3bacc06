"""Features against plain loops and worked examples. test_core.py has each one's reference."""

import math

import numpy as np
import pytest

from tests.support.planted import described, open_ranker, registered, store
from tigon_models.counts.events import NO_ITEM, WINDOW, CountedEvents
from tigon_models.query import Query
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.history import Freshness
from tigon_models.ranking.features.items import CoOccurrence
from tigon_models.ranking.features.registry import features_named
from tigon_models.ranking.request import read_request
from tigon_models.timestamps import DAY, HOUR, MINUTE

HISTORY = ["alder-printer", "birch-camera", "alder-printer", "birch-card"]
STORIES = ["old", "new", "newest"]


def features_of(kind, model, item_ids, timestamps, now):
    """Every item is a candidate, at the place of its row."""
    query = Query(item_ids=item_ids, timestamps=timestamps, now=now, exclude_seen=False)
    table = Candidates(read_request(query, model), np.zeros(0, np.float32), model.snapshot)
    table.add(np.arange(len(model.catalogue.item_ids)), "dense")
    return features_named(kind.names, model)(table), table.request.history


def count(model, items, timestamps, before=NO_ITEM):
    earlier = np.full((len(items), WINDOW), NO_ITEM)
    earlier[:, 0] = before
    zeros = np.zeros(len(items), np.int64)
    model.counts.add(
        CountedEvents(
            np.array(items),
            np.array(timestamps),
            zeros,
            zeros.astype(np.int8),
            zeros,
            earlier,
            zeros > 0,
        )
    )


@pytest.mark.parametrize("is_past", [False, True])
def test_pair_features_are_sums_over_the_recent_items(story_model, is_past):
    model = open_ranker(story_model()).model
    counts, rng = model.counts, np.random.default_rng(0)
    size = len(model.catalogue.item_ids)
    items, before = rng.integers(size, size=(2, 200))
    count(model, items, counts.log_end + np.arange(200) * MINUTE, before)
    now = counts.log_end - 1 if is_past else counts.trends.latest
    found, history = features_of(CoOccurrence, model, HISTORY, now - np.arange(4, 0, -1), now)

    expected = {name: np.zeros(size) for name in CoOccurrence.names}
    for table in ["pairs"] if is_past else ["pairs", "recent_pairs"]:
        read = getattr(counts, table).read(history.recent.rows, counts.trends.latest)
        for neighbours, weights, recency in zip(*read, history.recent.weights.T, strict=True):
            for item, kinds in zip(neighbours, weights, strict=True):
                says = [*np.log1p(kinds), kinds.sum() / (weights.sum() + 10)]
                for kind, value in zip(("after", "before", "next", "share"), says, strict=True):
                    for span, weight in zip(("last", "recent", "older"), recency, strict=True):
                        expected[f"{table}_{kind}_{span}"][item] += weight * value
    assert expected["pairs_next_older"].any()
    assert expected["recent_pairs_next_older"].any() != is_past
    for name, sums in expected.items():
        np.testing.assert_allclose(found[name] ** 2, sums, rtol=1e-4, atol=1e-7, err_msg=name)


def test_freshness_compares_ages_at_the_time_of_each_pick(story_model):
    model = (ranker := open_ranker(story_model())).model
    start, catalogue = model.counts.log_end + DAY, model.catalogue
    store(ranker, *(registered(name, described("birch", "card")) for name in STORIES))
    old, new, newest = rows = catalogue.rows_of(STORIES)
    count(model, rows, [start, start + 5 * HOUR, start + 6 * HOUR + MINUTE])
    times, now = [start + 2 * HOUR, start + 6 * HOUR], start + 6 * HOUR + 2 * MINUTE
    found, _ = features_of(Freshness, model, STORIES[:2], times, now)

    ages = math.log(2 * HOUR + 60), math.log(HOUR + 60)
    assert found["picked_age"] == pytest.approx(sum(ages) / 2)
    assert found["last_picked_age"] == pytest.approx(ages[1])
    assert found["session_events"] == pytest.approx(math.log(2))
    assert found["item_since_last_event"][[old, new, newest]].tolist() == [0, 0, 1]
    assert np.exp(found["item_age_gap"][rows]) - 60 == pytest.approx(
        [5 * HOUR, 0, HOUR + MINUTE], abs=0.1
    )
