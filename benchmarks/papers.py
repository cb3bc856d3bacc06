"""Trains the papers' recipes at `--size small`, with several seeds, and tests the papers' claims.

WORK keeps each finished run's ranks, so a repeated command trains only what is missing.
"""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks import paper_runs, paper_tables
from tigon_offline.config.recipes import build_config, parse_setting
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.baselines import baseline_lists
from tigon_offline.evaluation.cases import Cases
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.metrics import target_ranks
from tigon_offline.training.preparation import Prepared
from tigon_offline.training.trainer import Trainer

SHARED = {"size": "small", "split.kind": "leave-one-out", "ranking.beam": 20}
VARIANTS: dict[str, dict[str, object]] = {
    **{name: {"recipe": name} for name in ("liger", "tiger", "resid", "chronosid", "liger-chrono")},
    "resid+time-loss": {"recipe": "chronosid", "network.gap_tokens": False},
    "resid+gap-tokens": {"recipe": "chronosid", "tokenizer.time_loss_weight": 0.0},
}
LIGERS_CUT = {"split.last_events": 20}
# Sixteen runs compare the uses of time, so each is made cheap.
NARROW = {
    "network.width": 64,
    "network.heads": 2,
    "network.feed_forward": 128,
    "network.dropout": 0.0,
    "training.epochs": 4,
    "tokenizer.famae_width": 64,
    "tokenizer.famae_steps": 300,
    "ranking.beam": 10,
}
# Each log's settings, and its variants. Only the last two have times finer than a day.
LOGS = {
    "beauty": (LIGERS_CUT, ("liger", "tiger", "resid", "chronosid")),
    "sports": (LIGERS_CUT | {"training.epochs": 6}, ("tiger", "resid", "chronosid")),
    "electronics": (NARROW, ("resid", *paper_tables.WITH_TIME)),
    "movietweetings": (NARROW, ("resid", *paper_tables.WITH_TIME)),
}


def run(folder: Path, out: Path, part: str, settings: dict[str, object]) -> None:
    dataset, _ = read_dataset(*(next(folder.glob(f"{name}.*")) for name in ("events", "items")))
    config = build_config(SHARED | settings)
    save(out, part, *paper_runs.train(dataset, config))


def save(out: Path, part: str, prepared: Prepared, trainer: Trainer) -> None:
    """Write each mode's ranks of the validation or the test events, and their likelihoods."""
    cases = Cases(prepared.dataset, events := getattr(prepared.split, part))
    popular = baseline_lists("most popular", prepared.training_log, cases, k=K, exclude_seen=False)
    arrays = paper_runs.rank(prepared, trainer, events) | {
        "log-likelihood": paper_runs.log_likelihoods(prepared, trainer, events),
        "most popular": target_ranks(popular, cases.target_ids),
        "users": cases.users,
        "cold": prepared.log.items[events] >= prepared.warm_count,
    }
    np.savez_compressed(
        out,
        passes=trainer.state.examples / prepared.training_log.has_history.sum(),
        seconds=trainer.state.seconds,
        **{f"{part}/{name}": array for name, array in arrays.items()},
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(LOGS)}")
    parser.add_argument("work", type=Path)
    parser.add_argument("--logs", nargs="+", choices=list(LOGS), default=list(LOGS))
    parser.add_argument("--only", nargs="+", choices=list(VARIANTS), help="else, each log's own")
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, with a thread each")
    parser.add_argument("--events", choices=["validation", "test"], default="test")
    parser.add_argument("--set", action="append", default=[], help="as for `tigon train`")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    given = dict(map(parse_setting, options.set))
    paths = {
        (log, name): [
            options.work / f"{log}-{name}-{seed}-{options.events}.npz"
            for seed in range(options.seeds)
        ]
        for log in options.logs
        for name in options.only or LOGS[log][1]
    }
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        jobs = [
            pool.submit(
                run,
                options.data / log,
                path,
                options.events,
                LOGS[log][0] | VARIANTS[name] | given | {"seed": seed},
            )
            for (log, name), seeds in paths.items()
            for seed, path in enumerate(seeds)
            if not path.exists()
        ]
        for job in jobs:
            job.result()
    paper_tables.print_all(
        {key: paper_tables.Runs(each, options.events) for key, each in paths.items()}
    )


if __name__ == "__main__":
    main()
