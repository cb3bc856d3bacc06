"""Trains the papers' recipes for a fixed time each, and tests the papers' claims on them.

An interrupted run continues from its checkpoint when the command is repeated.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.accuracy import gain, scores, trial_of
from benchmarks.runs import print_table, train_once
from tigon_offline.evaluation.baselines import baseline_lists
from tigon_offline.evaluation.metrics import target_ranks
from tigon_offline.evaluation.trial import K, Protocol, Trial

LOGS = {
    "liger": "beauty",
    "resid": "electronics",
    "chronosid": "electronics",
    "liger-chrono": "electronics",
}
# The papers' rate suits 200,000 steps, and a full softmax would take half of every step.
SHORT_SCHEDULE = {"training__learning_rate": 2e-3, "training__negatives": 512}
KEPT = Protocol(exclude_seen=False)
BEAMS = (10, 20, 80)


def union_table(name: str, warm: Trial, cold: Trial) -> None:
    protocols = {"`generative`, beam 20": replace(KEPT, mode="generative", beam=20)}
    protocols |= {f"`liger`, beam {beam}": replace(KEPT, mode="liger", beam=beam) for beam in BEAMS}
    protocols["`dense`"] = replace(KEPT, mode="dense")
    rows = [[label, scores(warm.ranks(p)), scores(cold.ranks(p))] for label, p in protocols.items()]
    print_table([name, f"{len(warm.cases):,} warm", f"{len(cold.cases)} cold"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with beauty/ and electronics/")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--recipes", nargs="+", choices=list(LOGS), default=list(LOGS))
    parser.add_argument("--minutes", type=int, default=60, help="for each recipe")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--targets", type=int, help="score a sample of this many warm targets")
    options = parser.parse_args()

    rows, results = [], {}
    for recipe in options.recipes:
        cut = {"split__last_events": 20} if recipe == "liger" else {}
        run = train_once(
            options.data / LOGS[recipe],
            options.work / f"{recipe}-{options.minutes}-minutes",
            f"--recipe={recipe}",
            "--split=leave-one-out",
            f"--max-minutes={options.minutes}",
            threads=options.threads,
            **SHORT_SCHEDULE | cut,
        )
        trial = trial_of(run)
        warm = trial.take(trial.groups["warm"]).sample(options.targets)
        results[recipe] = warm, warm.ranks(KEPT)
        lists = baseline_lists(
            "most popular", warm.training_log, warm.cases, k=K, exclude_seen=False
        )
        popular = target_ranks(lists, warm.cases.target_ids)
        steps = trial.ranker.bundle.document("training")["training"]["step"]
        cost = f"{steps:,} steps, {run.cpu_seconds / 60:.0f} CPU minutes"
        rows.append([recipe, LOGS[recipe], cost, scores(results[recipe][1]), scores(popular)])
        if "liger" in trial.ranker.modes:
            union_table(recipe, warm, trial.take(np.flatnonzero(trial.groups["cold"])))
    print_table(["Recipe", "Log", "Budget", "Warm targets, seen kept", "Most popular"], rows)
    if {"resid", "chronosid"} <= results.keys():
        print("chronosid against resid:", gain(*results["chronosid"], results["resid"][1]))


if __name__ == "__main__":
    main()
