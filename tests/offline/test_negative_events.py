"""Made-up exports in which the commonest item is one that nobody wants."""

from pathlib import Path

import polars as pl
import pytest

from tests.support.planted import FEW_STEPS, START, listed, open_ranker, train_tiny
from tigon_models.query import Query
from tigon_offline.data.queries import query_of
from tigon_offline.data.reading.load import read_dataset

EXPORTS = Path(__file__).parent / "data" / "reading" / "exports"


@pytest.mark.parametrize(
    ("export", "unwanted"),
    [
        ("negative-events", "clip-spam"),
        ("low-ratings", "film-flop"),
        ("impressions", "story-banner"),
    ],
)
def test_an_item_without_interest_is_last_for_everyone(export, unwanted, tmp_path):
    dataset, _ = read_dataset(events := EXPORTS / export / "events.csv")
    # With a title, it would get the start that a new item gets.
    items = pl.DataFrame({"item_id": dataset.catalogue.item_ids}).with_columns(title="item_id")
    train_tiny(events, items, tmp_path, FEW_STEPS)
    ranker, now = open_ranker(tmp_path), int(dataset.log.timestamps.max()) + 600
    assert not ranker.catalogue.is_warm(unwanted)
    for history in [[], *([each] for each in ranker.catalogue.item_ids[:8])]:
        query = Query(item_ids=history, timestamps=[now - 600] * len(history), now=now, k=100)
        assert listed(ranker.recommend(query))[-1] == unwanted


def test_buy_again_is_what_was_bought_and_kept(tmp_path):
    train_tiny(EXPORTS / "buy-again-unbought" / "events.csv", None, tmp_path, FEW_STEPS)
    query = Query(
        item_ids=["p1", "p7", "p2", "p2"],
        timestamps=[START + step for step in range(4)],
        event_types=["purchase", "view", "purchase", "refund"],
        only_seen=True,
    )
    assert listed(open_ranker(tmp_path).recommend(query)) == ["p1"]


def test_targets_are_interest_that_was_kept_and_no_view_of_what_is_owned():
    story = [
        ("a", "view", False),  # nothing comes before it
        ("a", "purchase", True),
        ("a", "view", False),
        ("a", "purchase", True),
        ("b", "impression", False),
        ("b", "purchase", False),
        ("b", "refund", False),
        ("b", "view", True),
        ("c", "dislike", False),
        ("d", "add_to_cart", True),
        ("d", "remove_from_cart", False),
    ]
    rows = [("ann", item, START + 60 * n, kind) for n, (item, kind, _) in enumerate(story)]
    frame = pl.DataFrame(rows, ["user_id", "item_id", "timestamp", "event_type"], orient="row")
    dataset, _ = read_dataset(frame)
    assert dataset.log.is_target.tolist() == [expected for *_, expected in story]
    query = query_of(dataset.log, dataset.catalogue.item_ids.to_list(), slice(0, len(story)))
    assert query.event_types == frame["event_type"].to_list()
