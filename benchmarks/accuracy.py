"""Regenerates the default recipe's accuracy tables, on the test split of four real logs."""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np

from benchmarks.runs import Run, print_table, train_once
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.baselines import BASELINES, baseline_lists
from tigon_offline.evaluation.evaluation_set import (
    EvaluationSet,
    K,
    QuerySettings,
    register_missing,
)
from tigon_offline.evaluation.intervals import mean_interval, paired_bootstrap
from tigon_offline.evaluation.metrics import ndcg, recall, target_ranks

LOGS = ("beauty", "sports", "electronics", "movietweetings")
SASREC_MINUTES = 20
REMOVED, KEPT = QuerySettings(exclude_seen=True), QuerySettings(exclude_seen=False)
WITH_NOW = QuerySettings(exclude_seen=True, gives_now=True)
ALGORITHM_1 = QuerySettings(exclude_seen=False, mode="liger", beam=20)


def evaluation_set_of(run: Run) -> EvaluationSet:
    dataset, _ = read_dataset(run.events, run.items, InputOptions(ratings=False))
    register_missing(ranker := run.ranker(), dataset.catalogue)
    return EvaluationSet.of(ranker, dataset)


def scores(*ranks: np.ndarray) -> str:
    """Recall@10 / NDCG@10, as the mean of one or more runs."""
    means = (np.mean([metric(each, K).mean() for each in ranks]) for metric in (recall, ndcg))
    return " / ".join(f"{mean:.4f}" for mean in means)


def gain(evaluation_set: EvaluationSet, better: np.ndarray, base: np.ndarray) -> str:
    change = paired_bootstrap(
        recall(better, K), recall(base, K), evaluation_set.cases.users
    ).relative
    if change is None:
        return "too few hits to compare"
    return f"{change.value:+.1%} ({change.low:+.1%} to {change.high:+.1%})"


class Benchmark:
    def __init__(self, data: Path, work: Path, seeds: int) -> None:
        self._data, self._work, self._seeds = data, work, range(seeds)

    def train(self, log: str, name: str, split: str = "leave-one-out", **settings: object) -> Run:
        out = self._work / f"{log}-{name}"
        return train_once(
            self._data / log, out, f"--split={split}", "--no-ratings", **{"threads": 1} | settings
        )

    def beauty(self) -> None:
        evaluation_sets = [
            evaluation_set_of(self.train("beauty", str(seed), seed=seed)) for seed in self._seeds
        ]
        warm, cold = (evaluation_sets[0].groups[name] for name in ("warm", "cold"))
        removed = [evaluation_set.ranks(REMOVED) for evaluation_set in evaluation_sets]
        unions = [evaluation_set.ranks(ALGORITHM_1) for evaluation_set in evaluation_sets]
        dense = QuerySettings(exclude_seen=False, mode="dense")
        hits = np.mean([recall(ranks[cold], K) for ranks in unions], axis=0)
        found = mean_interval(hits, evaluation_sets[0].cases.users[cold])
        interval = f"{found.low:.3f} to {found.high:.3f}"
        rows = [
            ["default, seen removed, all targets", scores(*removed)],
            ["the same, each seed", ", ".join(map(scores, removed))],
            [
                "default, seen kept, warm",
                scores(*(each.ranks(KEPT)[warm] for each in evaluation_sets)),
            ],
            [
                "`dense`, seen kept, warm",
                scores(*(each.ranks(dense)[warm] for each in evaluation_sets)),
            ],
            ["`liger`, beam 20, seen kept, warm", scores(*(ranks[warm] for ranks in unions))],
            [
                f"the same, {cold.sum()} cold targets",
                f"{scores(*(ranks[cold] for ranks in unions))}; recall {interval}",
            ],
        ]
        print_table([f"Beauty, mean of {len(self._seeds)} seeds", "Recall@10 / NDCG@10"], rows)

    def hidden(self) -> None:
        runs = (
            self.train("beauty", f"hidden-{s}", seed=s, split__hidden_items=0.05)
            for s in self._seeds
        )
        evaluation_sets = list(map(evaluation_set_of, runs))
        ranks = [evaluation_set.ranks(REMOVED) for evaluation_set in evaluation_sets]
        groups = {name: evaluation_sets[0].groups[name] for name in ("new", "warm")}
        rows = [
            [f"{chosen.sum():,} {name} targets", scores(*(each[chosen] for each in ranks))]
            for name, chosen in groups.items()
        ]
        print_table(["Beauty, 5% of items hidden, then registered", "Recall@10 / NDCG@10"], rows)

    def logs(self) -> None:
        self._each_log("leave-one-out", "0")

    def time(self) -> None:
        self._each_log("time", "time")

    def _each_log(self, split: str, name: str) -> None:
        rows = []
        for log in LOGS:
            evaluation_set = evaluation_set_of(run := self.train(log, name, split))
            unknown, given = evaluation_set.ranks(REMOVED), evaluation_set.ranks(WITH_NOW)
            cases, simple = evaluation_set.cases, []
            for baseline in BASELINES:
                lists = baseline_lists(
                    baseline, evaluation_set.training_log, cases, k=K, exclude_seen=True
                )
                simple.append(f"{recall(target_ranks(lists, cases.target_ids), K).mean():.4f}")
            cost = f"{run.cpu_seconds:.0f} s, {run.peak_bytes / 1e9:.1f} GB"
            rows.append(
                [
                    log,
                    scores(unknown),
                    scores(given),
                    gain(evaluation_set, given, unknown),
                    *simple,
                    cost,
                ]
            )
        print_table(
            [split, "`now` unknown", "`now` given", "its gain", *BASELINES, "CPU, memory"], rows
        )

    def gaps(self) -> None:
        evaluation_set = evaluation_set_of(self.train("electronics", "0"))
        blind = self.train(
            "electronics", "no-gaps", network__gap_tokens="false", network__request_time="false"
        )
        ours, theirs = evaluation_set.ranks(REMOVED), evaluation_set_of(blind).ranks(REMOVED)
        row = ["electronics", scores(ours), scores(theirs), gain(evaluation_set, ours, theirs)]
        print_table(["`now` unknown", "gap tokens", "none", "gain in Recall@10"], [row])

    def race(self, python: Path) -> None:
        """Double the epochs, each run from an empty embedding cache, until SASRec is matched."""
        receipt = self._work / "sasrec.json"
        if not receipt.exists():
            script, events = (
                Path(__file__).with_name("sasrec.py"),
                self._data / "beauty/events.csv.gz",
            )
            output = subprocess.check_output(
                [python, script, events, f"--minutes={SASREC_MINUTES}"]
            )
            receipt.write_bytes(output.splitlines()[-1])
        goal = json.loads(receipt.read_bytes())
        rows = [
            [
                f"SASRec, {goal['epochs']:.0f} epochs",
                f"{goal['recall']:.4f}",
                f"{60 * SASREC_MINUTES} s",
                "",
            ]
        ]
        for epochs in (1, 2, 4, 8):
            with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, TIGON_CACHE=cache):
                run = self.train("beauty", f"race-{epochs}", training__epochs=epochs)
            reached = recall(evaluation_set_of(run).ranks(REMOVED), K).mean()
            ratio = f"1/{60 * SASREC_MINUTES / run.cpu_seconds:.1f}"
            rows.append(
                [f"Tigon, {epochs} epochs", f"{reached:.4f}", f"{run.cpu_seconds:.0f} s", ratio]
            )
            if reached >= goal["recall"]:
                break
        print_table(["Beauty, one thread", "Recall@10", "CPU time", "ratio"], rows)


def main() -> None:
    parts = ["beauty", "hidden", "logs", "gaps", "time", "race"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(LOGS)}")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--seeds", type=int, default=3, help="for `beauty` and `hidden`")
    parser.add_argument("--rectools-python", type=Path, help="an interpreter that has RecTools")
    options = parser.parse_args()
    if "race" in options.only and not options.rectools_python:
        parser.error("the race needs --rectools-python; or choose other parts with --only")
    options.work.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(options.data, options.work, options.seeds)
    for part in options.only:
        getattr(benchmark, part)(*([options.rectools_python] if part == "race" else []))


if __name__ == "__main__":
    main()
