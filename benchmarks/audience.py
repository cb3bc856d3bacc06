"""Counts later buyers among an item's first 100 users, against the most active users.

MODEL was trained on DATA with `--split time`. The items are halved by a checksum of their IDs:
the method was chosen on `--half 0`.
"""

import argparse
from pathlib import Path
from zlib import crc32

import numpy as np
import polars as pl

from benchmarks.runs import print_table
from tigon_models.audience import audiences
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.query import Query
from tigon_models.ranker import Ranker
from tigon_models.timestamps import DAY

K, LEAST_RECENT_SALES, RESAMPLES = 100, 10, 2_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path, help="a folder with events.csv.gz")
    parser.add_argument("--half", type=int, choices=(0, 1), default=1)
    options = parser.parse_args()
    ranker = Ranker(ModelDirectory(options.model).open())
    cut, time = ranker.bundle.manifest.trained_on["last_timestamp"], pl.col("timestamp")
    texts = {"item_id": pl.String, "user_id": pl.String}
    events = pl.read_csv(options.data / "events.csv.gz", schema_overrides=texts)
    earlier, later = events.filter(time <= cut), events.filter(time > cut)

    sales = earlier.filter(time > cut - 30 * DAY)["item_id"].value_counts().sort("item_id")
    item_ids = [
        item_id
        for item_id, count in sales.iter_rows()
        if count >= LEAST_RECENT_SALES and crc32(item_id.encode()) % 2 == options.half
    ]
    columns = {"item_ids": "item_id", "timestamps": "timestamp", "event_types": "event_type"}
    columns |= {"quantities": "quantity", "values": "value"}
    users = (
        (user["user_id"], Query(now=cut + 60, **{a: user[b] for a, b in columns.items()}))
        for user in earlier.group_by("user_id", maintain_order=True).all().iter_rows(named=True)
    )
    found = audiences(ranker.model, users, item_ids, K)
    had, bought = (
        {item_id: set(ids) for item_id, ids in each.group_by("item_id").agg("user_id").iter_rows()}
        for each in (earlier, later)
    )

    def hits(lists: list[list[str]]) -> np.ndarray:
        pairs = zip(item_ids, lists, strict=True)
        return np.array([len(bought.get(item_id, set()) & set(ids)) for item_id, ids in pairs])

    ours = hits([[each.user_id for each in audience] for audience in found])
    samples = np.random.default_rng(0).integers(len(ours), size=(RESAMPLES, len(ours)))
    activities = {
        "most events": pl.len(),
        "most distinct items": pl.col("item_id").n_unique(),
        "most orders": time.n_unique(),
        "most events in 90 days": (time > cut - 90 * DAY).sum(),
    }
    rows = [["tigon audience", f"{ours.mean():.2f}", ""]]
    for name, activity in activities.items():
        ranked = earlier.group_by("user_id").agg(n=activity).sort("n", "user_id", descending=True)
        active = ranked["user_id"].to_list()
        theirs = hits([[id_ for id_ in active if id_ not in had[it]][:K] for it in item_ids])
        low, high = np.quantile(ours[samples].sum(1) / theirs[samples].sum(1), [0.025, 0.975])
        ratio = f"{ours.sum() / theirs.sum():.2f}x ({low:.2f} to {high:.2f})"
        rows.append([name, f"{theirs.mean():.2f}", ratio])
    print(f"{len(item_ids)} items")
    print_table(["Users by", f"Later buyers in {K}", "Audience against it (95%)"], rows)


if __name__ == "__main__":
    main()
