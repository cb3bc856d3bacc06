"""Trains the papers' recipes for a fixed time each, and tests the papers' claims on them.

An interrupted run continues from its checkpoint when the command is repeated.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.accuracy import KEPT, evaluation_set_of, gain, scores
from benchmarks.runs import print_table, train_once
from tigon_offline.evaluation.analyses.cold_generation import cold_generation
from tigon_offline.evaluation.baselines import baseline_lists
from tigon_offline.evaluation.evaluation_set import EvaluationSet, K
from tigon_offline.evaluation.intervals import Estimate, mean_interval
from tigon_offline.evaluation.metrics import recall, target_ranks
from tigon_offline.evaluation.results import ColdGeneration
from tigon_offline.runtime.progress import Reporter

LOGS = {
    "liger": "beauty",
    "resid": "electronics",
    "chronosid": "electronics",
    "liger-chrono": "electronics",
}
# A CPU has time for a few passes, not 200,000 steps: it needs more and cheaper updates.
SHORT_SCHEDULE = {
    "training__batch_size": 64,
    "training__learning_rate": 1e-3,
    "training__token_rate": 30,
    "training__negatives": 512,
}
# LIGER's dropout suits hundreds of passes.
FEW_PASSES = {"network__dropout": 0.0, "network__input_dropout": 0.2}
# Balanced codes leave the decoder few empty branches to learn. These networks read no text.
CODES_ALONE = {"tokenizer__balance_second_level": "true", "text__encoder": "hashed"}
SETTINGS = {
    "liger": FEW_PASSES | {"split__last_events": 20},
    "resid": CODES_ALONE,
    "chronosid": CODES_ALONE,
    # No paper has figures for this one, so it may trade depth for passes.
    "liger-chrono": FEW_PASSES | {"network__layers": 2},
}
BEAMS = (10, 20, 80)
CONTROL_TARGETS = 300


def percent(share: Estimate | None) -> str:
    return f"{share.value:.1%} ({share.low:.1%} to {share.high:.1%})" if share else ""


def union_table(name: str, warm: EvaluationSet, cold: EvaluationSet) -> None:
    variants = {"`generative`, beam 20": replace(KEPT, mode="generative", beam=20)}
    variants |= {f"`liger`, beam {beam}": replace(KEPT, mode="liger", beam=beam) for beam in BEAMS}
    variants["`dense`"] = replace(KEPT, mode="dense")
    rows, above = [], None
    for label, settings in variants.items():
        warm_ranks, cold_ranks = warm.ranks(settings), cold.ranks(settings)
        change = "" if above is None else gain(warm, warm_ranks, above)
        found = mean_interval(recall(cold_ranks, K), cold.cases.users)
        rows.append([label, scores(warm_ranks), change, scores(cold_ranks), percent(found)])
        above = warm_ranks
    counts = f"{len(warm.cases):,} warm", "Against the row above", f"{len(cold.cases)} cold"
    print_table([name, *counts, "Their recall (95%)"], rows)


def reach_table(name: str, warm: EvaluationSet, cold: EvaluationSet, threads: int) -> None:
    """Serving never generates a cold item, so ask whether an open beam would."""
    with Reporter(quiet=True).stage("Cold generation") as advance:
        found = cold_generation(cold, warm.sample(CONTROL_TARGETS), KEPT, threads, advance)
    if isinstance(found, ColdGeneration):
        rows = [[str(each.beam), percent(each.cold), percent(each.warm)] for each in found.reach]
        print_table([f"{name}, an open beam of", "Reaches cold targets", "Warm ones"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with beauty/ and electronics/")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parser.add_argument("--recipes", nargs="+", choices=list(LOGS), default=list(LOGS))
    parser.add_argument("--minutes", type=int, default=60, help="for each recipe")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--targets", type=int, help="score a sample of this many warm targets")
    options = parser.parse_args()

    rows, results = [], {}
    for recipe in options.recipes:
        run = train_once(
            options.data / LOGS[recipe],
            options.work / f"{recipe}-{options.minutes}-minutes",
            f"--recipe={recipe}",
            "--split=leave-one-out",
            f"--max-minutes={options.minutes}",
            threads=options.threads,
            **SHORT_SCHEDULE | SETTINGS[recipe],
        )
        evaluation_set = evaluation_set_of(run)
        warm = evaluation_set.take(evaluation_set.groups["warm"]).sample(options.targets)
        ranks = warm.ranks(KEPT)
        results[recipe] = warm, ranks
        lists = baseline_lists(
            "most popular", warm.training_log, warm.cases, k=K, exclude_seen=False
        )
        popular = target_ranks(lists, warm.cases.target_ids)
        examples = evaluation_set.ranker.bundle.document("training")["training"]["examples"]
        cost = f"{examples:,} examples in {run.cpu_seconds / 60:.0f} CPU minutes"
        figures = scores(ranks), scores(popular), gain(warm, ranks, popular)
        rows.append([recipe, f"{LOGS[recipe]}, {len(ranks):,} warm targets", cost, *figures])
        if "liger" in evaluation_set.ranker.modes:
            cold = evaluation_set.take(evaluation_set.groups["cold"])
            union_table(recipe, warm, cold)
            reach_table(recipe, warm, cold, options.threads)
    print_table(["Recipe", "Log", "Budget", "Seen kept", "Most popular", "Gain (95%)"], rows)
    if {"resid", "chronosid"} <= results.keys():
        print("chronosid against resid:", gain(*results["chronosid"], results["resid"][1]))


if __name__ == "__main__":
    main()
