"""Trains the papers' recipes at `--size small`, with several seeds, and tests the papers' claims.

WORK keeps each finished run's ranks, so a repeated command trains only what is missing.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import paper_runs, paper_tables
from tigon_offline.config.recipes import build_config, parse_setting
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.baselines import baseline_lists
from tigon_offline.evaluation.cases import Cases
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.metrics import target_ranks


class Variant(NamedTuple):
    log: str
    recipe: str
    settings: dict[str, object]


LIGERS_CUT = {"split.last_events": 20}
VARIANTS = {
    "liger": Variant("beauty", "liger", LIGERS_CUT),
    "tiger": Variant("beauty", "tiger", LIGERS_CUT),
    "resid": Variant("electronics", "resid", {}),
    "resid+time-loss": Variant("electronics", "chronosid", {"network.gap_tokens": False}),
    "resid+gap-tokens": Variant("electronics", "chronosid", {"tokenizer.time_loss_weight": 0.0}),
    "chronosid": Variant("electronics", "chronosid", {}),
    "liger-chrono": Variant("electronics", "liger-chrono", {}),
}


def run(data: Path, out: Path, variant: Variant, settings: dict[str, object]) -> None:
    """Train once, and save each mode's ranks of the validation and the test events."""
    files = (next((data / variant.log).glob(f"{name}.*")) for name in ("events", "items"))
    dataset, _ = read_dataset(*files)
    shape = {"recipe": variant.recipe, "size": "small", "split.kind": "leave-one-out"}
    started = time.process_time()
    prepared, trainer = paper_runs.train(dataset, build_config(shape | variant.settings | settings))
    passes = trainer.state.examples / prepared.training_log.has_history.sum()
    saved = {"passes": passes, "seconds": time.process_time() - started}
    for part in ("validation", "test"):
        cases = Cases(prepared.dataset, events := getattr(prepared.split, part))
        popular = baseline_lists(
            "most popular", prepared.training_log, cases, k=K, exclude_seen=False
        )
        arrays = paper_runs.rank(prepared, trainer, events) | {
            "most popular": target_ranks(popular, cases.target_ids),
            "users": cases.users,
            "cold": prepared.log.items[events] >= prepared.warm_count,
        }
        saved |= {f"{part}/{name}": array for name, array in arrays.items()}
    np.savez_compressed(out, **saved)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with beauty/ and electronics/")
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=list(VARIANTS), default=list(VARIANTS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="runs at once, with a thread each")
    parser.add_argument("--events", choices=["validation", "test"], default="test")
    parser.add_argument("--set", action="append", default=[], help="as for `tigon train`")
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    settings = dict(map(parse_setting, options.set))
    paths = {
        (name, seed): options.work / f"{name}-{seed}.npz"
        for seed in range(options.seeds)
        for name in options.only
    }
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        jobs = [
            pool.submit(run, options.data, path, VARIANTS[name], settings | {"seed": seed})
            for (name, seed), path in paths.items()
            if not path.exists()
        ]
        for job in jobs:
            job.result()
    results = {
        name: paper_tables.Runs([paths[name, s] for s in range(options.seeds)], options.events)
        for name in options.only
    }
    paper_tables.print_all(results)


if __name__ == "__main__":
    main()
