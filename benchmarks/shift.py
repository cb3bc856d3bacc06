"""Scores a model against plain trends in a simulated shop whose sales change after training."""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.runs import print_table, train_once
from benchmarks.traffic import times
from tigon_models.ranker import Ranker
from tigon_models.timestamps import DAY
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.simulation import FIRST_DAY, simulate_shop
from tigon_offline.evaluation.replay.baselines import TRENDS
from tigon_offline.evaluation.replay.questions import WHOLE, sample, whole_visits
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.scores import NDCG
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.scores import MODEL

SHIFT = FIRST_DAY + 110 * DAY  # the shop sells at its usual rate on both sides of this
SLOW_ITEMS, HIT_SHARE, BESTSELLER_SHARE = 6, 0.3, 0.15
BESTSELLER = "alder-classic-printer"

# Each takes the items sold after the shift, and all items from the slowest up.
Change = Callable[[np.ndarray, np.ndarray, np.random.Generator], np.ndarray]
CASES: dict[str, Change] = {
    "no change": lambda sold, _, rng: _with(BESTSELLER, BESTSELLER_SHARE, sold, rng),
    "six slow items are the only sales": lambda sold, slowest, rng: rng.choice(
        slowest[:SLOW_ITEMS], len(sold)
    ),
    "a discontinued bestseller": lambda sold, _, __: np.char.replace(
        sold, BESTSELLER, "alder-compact-printer"
    ),
    "a sudden hit": lambda sold, slowest, rng: _with(
        slowest[0], HIT_SHARE, _with(BESTSELLER, BESTSELLER_SHARE, sold, rng), rng
    ),
}


def _with(item_id: str, share: float, sold: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(len(sold)) < share, item_id, sold)


def simulate(users: int, days: int, seed: int) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """Return the events before the shift, the sales after it to change, and the items."""
    events, items = simulate_shop(users, seed)
    before = events.filter(pl.col("timestamp") < SHIFT)
    sold = _with(BESTSELLER, BESTSELLER_SHARE, _sold(before), np.random.default_rng(seed))
    after = events.filter(pl.col("timestamp").is_between(SHIFT, SHIFT + days * DAY))
    return before.with_columns(item_id=pl.Series(sold)), after, items


def _sold(events: pl.DataFrame) -> np.ndarray:
    return events["item_id"].to_numpy().astype(str)


def changed(case: str, before: pl.DataFrame, after: pl.DataFrame, seed: int) -> pl.DataFrame:
    slowest = _sold(before["item_id"].value_counts().sort("count", "item_id"))
    sold = CASES[case](_sold(after), slowest, np.random.default_rng([seed, 1]))
    return pl.concat([before, after.with_columns(item_id=pl.Series(sold))])


def compare(ranker: Ranker, events: pl.DataFrame, items: pl.DataFrame, most: int) -> list[str]:
    visits = Visits(read_dataset(events, items)[0])
    chosen = sample(visits.among(visits.dataset.log.timestamps >= SHIFT), most)
    scores = Replay(visits, whole_visits(visits, chosen)).visit_scores(ranker, live=True)[WHOLE]
    ndcg = {name: scores.values[name][NDCG].mean() for name in (MODEL, *TRENDS)}
    best = max(TRENDS, key=ndcg.__getitem__)
    listed = (scores.lists[MODEL] == visits.item_ids.index(BESTSELLER)).any(axis=1).mean()
    figures = f"{ndcg[MODEL]:.3f}", f"{ndcg[best]:.3f} ({best})", times(scores.ratio_to(best))
    return [*figures, f"{listed:.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work", type=Path, help="where the model is kept, and reused by a later run"
    )
    parser.add_argument("--users", type=int, default=3000)
    parser.add_argument("--days", type=int, default=10, help="after the shift")
    parser.add_argument("--visits", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    before, after, items = simulate(options.users, options.days, options.seed)
    (data := options.work / f"shift-{options.seed}").mkdir(parents=True, exist_ok=True)
    before.write_csv(data / "events.csv")
    items.write_csv(data / "items.csv")
    run = train_once(data, data / "model", threads=1, text__encoder="hashed")
    rows = []
    for case in CASES:
        events = changed(case, before, after, options.seed)
        rows.append([case, *compare(run.ranker(), events, items, options.visits)])
    header = ["Live NDCG@10, simulated", "Tigon", "best plain trend", "ratio"]
    print_table([*header, "lists with the old bestseller"], rows)


if __name__ == "__main__":
    main()
