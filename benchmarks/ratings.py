"""Counts the hits on films that users go on to rate low and high, among their last ten ratings."""

import argparse
import json
import shutil
import subprocess
import sys
import tarfile
from io import BytesIO
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.release import ROOT, Side
from benchmarks.runs import Run, print_table, train_once
from benchmarks.traffic import times
from tigon_offline.evaluation.replay.scores import ratio

HELD_OUT, K = 10, 10
GROUPS = {"1 or 2": (1, 2), "3": (3,), "4 or 5": (4, 5)}
# It uses only what every release has. One that reads no ratings is sent none.
LISTING = """
import json, sys
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.query import Query
from tigon_models.ranker import Ranker
queries = [
    Query(**{name: cell for name, cell in each.items() if name in Query.__dataclass_fields__})
    for each in json.load(sys.stdin)
]
answers = Ranker(ModelDirectory(sys.argv[1]).open()).recommend_many(queries)
json.dump([[item.item_id for item in answer.items] for answer in answers], sys.stdout)
"""


def split(data: Path, folder: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Return each user's earlier and last ratings, and write the earlier ones for training."""
    events = pl.read_csv(data / "events.csv.gz", schema_overrides={"item_id": pl.String})
    events = events.sort("timestamp", maintain_order=True)
    is_last = pl.int_range(pl.len()).reverse().over("user_id") < HELD_OUT
    folder.mkdir(parents=True, exist_ok=True)
    events.filter(~is_last).write_csv(folder / "events.csv")
    shutil.copyfile(data / "items.csv.gz", folder / "items.csv.gz")
    return events.filter(~is_last), events.filter(is_last)


def hits(run: Run, earlier: pl.DataFrame, last: pl.DataFrame) -> dict[str, np.ndarray]:
    """Ask for one list for each user, at the time of the first of their last ratings."""
    histories, targets = (
        each.group_by("user_id").agg(pl.all()).sort("user_id").rows(named=True)
        for each in (earlier, last)
    )
    queries = [
        {"item_ids": own["item_id"], "timestamps": own["timestamp"], "ratings": own["rating"]}
        | {"now": later["timestamp"][0], "k": K, "exclude_seen": True}
        for own, later in zip(histories, targets, strict=True)
    ]
    command = [sys.executable, "-c", LISTING, run.directory]
    lists = json.loads(subprocess.check_output(command, input=json.dumps(queries).encode()))
    found = [
        [
            rating
            for item, rating in zip(each["item_id"], each["rating"], strict=True)
            if item in listed
        ]
        for listed, each in zip(lists, targets, strict=True)
    ]
    return {
        name: np.array([np.isin(each, ratings).sum() for each in found], dtype=float)
        for name, ratings in GROUPS.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a log with ratings from 1 to 5, and its catalogue")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--release", default="2b579af", help="a commit that reads no ratings")
    options = parser.parse_args()
    work, name = options.work.resolve(), options.data.name
    earlier, last = split(options.data, data := work / f"{name}-earlier")
    archive = subprocess.check_output(["git", "archive", options.release], cwd=ROOT)
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(work / options.release, filter="data")
    with Side(work / options.release, work).running():
        run = train_once(data, work / f"{name}-ratings-{options.release}", threads=1)
        old = hits(run, earlier, last)
    new = hits(train_once(data, work / f"{name}-ratings", threads=1), earlier, last)
    rows = [
        [
            group,
            f"{last['rating'].is_in(ratings).sum():,}",
            *(f"{each[group].sum():,.0f}" for each in (new, old)),
            times(ratio(new[group], old[group], np.arange(len(new[group])))),
        ]
        for group, ratings in GROUPS.items()
    ]
    print_table(["Rated", "held out", f"hits in {K}", options.release, "ratio"], rows)


if __name__ == "__main__":
    main()
