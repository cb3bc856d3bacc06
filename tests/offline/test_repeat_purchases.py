import numpy as np
import polars as pl

from tests.support.planted import open_ranker, train_tiny
from tigon_models.query import Query


def test_staples_are_recommended_from_beyond_what_the_network_reads(tmp_path):
    rng = np.random.default_rng(0)
    rows = []
    for user in range(400):
        staples = rng.choice(400, 8, replace=False)
        bought = np.where(rng.random(40) < 0.8, rng.choice(staples, 40), rng.integers(400, size=40))
        rows += [
            (user, f"item-{item}", 1_700_000_000 + day * 86_400) for day, item in enumerate(bought)
        ]
    events = pl.DataFrame(rows, ["user_id", "item_id", "timestamp"], orient="row")
    train_tiny(events, None, tmp_path, {"training.steps": 30, "history": 2})

    ranker = open_ranker(tmp_path)
    staples = ranker.catalogue.item_ids[:400:60]
    history = staples * 5
    answer = ranker.recommend(Query(item_ids=history, timestamps=range(len(history))))
    assert {item.item_id for item in answer.items[: len(staples)]} == set(staples)
