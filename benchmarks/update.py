"""Compares `tigon train --update`, after 10% more events, with a full run on the same events.

Both models are then replayed, with live counts, on the events that follow.
"""

import argparse
import shutil
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.runs import Run, print_table, train_once
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.replay.questions import draw_questions
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.scores import NDCG, ratio
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.scores import MODEL

GROWTH = 1.1
# The shares of the log at which the first run, the update and the replay end.
PERIODS = {"validation": (0.9 / GROWTH**2, 0.9 / GROWTH, 0.9), "test": (0.9 / GROWTH, 0.9, 1.0)}


def log_up_to(data: Path, share: float, out: Path) -> Path:
    """Return a data folder with the oldest share of the events."""
    folder = out / f"{share:.0%}"
    if not folder.exists():
        folder.mkdir(parents=True)
        events = pl.read_csv(next(data.glob("events.*")), infer_schema=False)
        times = pl.col("timestamp").cast(pl.Int64)
        events.filter(times <= times.quantile(share)).write_csv(folder / "events.csv")
        shutil.copy(next(data.glob("items.*")), folder)
    return folder


def update(first: Run, data: Path, *options: str) -> Run:
    out = data / "updated"
    shutil.rmtree(out, ignore_errors=True)
    shutil.copytree(first.directory, out, ignore=shutil.ignore_patterns("cost.json"))
    return train_once(data, out, "--update", *options)


def compare(runs: dict[str, Run], later: Path, most: int) -> list[list[str]]:
    dataset, _ = read_dataset(later / "events.csv", next(later.glob("items.*")))
    visits, full = Visits(dataset), runs["full run"]
    since = full.ranker().bundle.manifest.trained_on["last_timestamp"]
    asked = draw_questions(visits, dataset.log.timestamps > since, most, by_type=False)
    scores = {
        name: Replay(visits, asked).visit_scores(run.ranker(), live=True, baselines=False)
        for name, run in runs.items()
    }
    rows = []
    for name, run in runs.items():
        row = [name, f"{run.cpu_seconds:.0f} ({run.cpu_seconds / full.cpu_seconds:.2f})"]
        for group, own in scores[name].items():
            values, theirs = (each.values[MODEL][NDCG] for each in (own, scores["full run"][group]))
            share = ratio(values, theirs, own.users)
            against = f" ({share.value:.1%}, {share.low:.1%} to {share.high:.1%})" if share else ""
            row.append(f"{np.mean(values):.4f}{'' if run is full else against}")
        rows.append(row)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="A folder with events (Unix seconds) and items.")
    parser.add_argument("--out", type=Path, required=True, help="Keeps the full runs.")
    parser.add_argument("--period", choices=PERIODS, default="test")
    parser.add_argument("--visits", type=int, default=3000)
    options, forwarded = parser.parse_known_args()
    before, after, later = (
        log_up_to(options.data, share, options.out) for share in PERIODS[options.period]
    )
    first, full = (train_once(data, data / "full", *forwarded) for data in (before, after))
    runs = {"full run": full, "update": update(first, after, *forwarded), "not retrained": first}
    header = ["", "CPU seconds", "NDCG@10, whole visits", "NDCG@10, items new to the user"]
    print_table(header, compare(runs, later, options.visits))


if __name__ == "__main__":
    main()
