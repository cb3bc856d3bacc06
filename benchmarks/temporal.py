"""ChronoSID's two temporal settings, and what its gap tokens cost.

python -m benchmarks.temporal sweep DATA_FOLDER --out FOLDER --max-minutes 10
python -m benchmarks.temporal overhead
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
import torch

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.engines.base import Engine, HistoryBatch
from tigon_models.engines.onnx import OnnxEngine
from tigon_models.engines.pytorch import TorchEngine
from tigon_models.networks.architecture import Dimensions
from tigon_models.networks.backbones import build_network
from tigon_models.networks.base import Histories
from tigon_models.networks.gaps import PAPER_EDGES
from tigon_models.networks.generator import Generator
from tigon_models.ranker import Ranker
from tigon_models.semantic_ids.trie import fit_widths
from tigon_models.timestamps import DAY, HOUR, MINUTE, MONTH, WEEK
from tigon_offline import pipeline
from tigon_offline.config.input import InputOptions
from tigon_offline.config.recipes import build_config, parse_setting
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.evaluation_set import EvaluationSet, K, QuerySettings
from tigon_offline.evaluation.intervals import Difference, Estimate, mean_interval, paired_bootstrap
from tigon_offline.evaluation.metrics import ndcg, recall
from tigon_offline.export.graphs import export_graphs
from tigon_offline.runtime.precision import autocast

WEIGHTS = (0.0, 0.01, 0.05, 0.1, 0.2)
# The paper gives the edges for five bins only.
EDGES = {
    3: (DAY, MONTH),
    5: PAPER_EDGES,
    7: (HOUR, DAY, WEEK, MONTH, 3 * MONTH, 12 * MONTH),
    10: (10 * MINUTE, HOUR, DAY, 3 * DAY, WEEK, MONTH, 3 * MONTH, 6 * MONTH, 12 * MONTH),
}
PAPER = 0.1, 5
CODE_SIZES, ITEMS = (32, 40, 19), 20_000


@dataclass(frozen=True)
class SweepRow:
    weight: float
    bins: int
    directory: Path
    steps: int
    recall: Estimate
    ndcg: Estimate
    change: Difference  # of Recall@10, against the paper's setting


def sweep(
    dataset: Dataset,
    out: Path,
    settings: Mapping[str, object],
    *,
    weights: Sequence[float] = WEIGHTS,
    bin_counts: Sequence[int] = tuple(EDGES),
    max_targets: int | None = None,
) -> Iterator[SweepRow]:
    """Vary one setting at a time from the paper's. A run that `out` already has is reused."""
    points = [PAPER, *((w, PAPER[1]) for w in weights), *((PAPER[0], n) for n in bin_counts)]
    data = sha256(dataset.log.items.tobytes() + dataset.log.timestamps.tobytes()).hexdigest()
    reference = None
    for weight, bins in dict.fromkeys(points):
        varied = {"tokenizer.time_loss_weight": weight, "gap_edges": EDGES[bins]}
        config = build_config(
            {"recipe": "chronosid", "split.kind": "leave-one-out", **settings, **varied}
        )
        identity = sha256((data + config.model_dump_json()).encode()).hexdigest()[:8]
        directory = ModelDirectory(out / f"weight-{weight}-bins-{bins}-{identity}")
        if not directory.has_current():
            pipeline.train(dataset, directory.path, config, resume=True)
        bundle = directory.open()
        evaluation_set = EvaluationSet.of(Ranker(bundle), dataset).sample(max_targets)
        ranks, users = (
            evaluation_set.ranks(QuerySettings(exclude_seen=False)),
            evaluation_set.cases.users,
        )
        hits = recall(ranks, K)
        reference = hits if reference is None else reference
        yield SweepRow(
            weight,
            bins,
            directory.path,
            bundle.document("training")["training"]["step"],
            mean_interval(hits, users),
            mean_interval(ndcg(ranks, K), users),
            paired_bootstrap(hits, reference, users),
        )


def _tasks(recipe: str, events: int, folder: Path, threads: int) -> dict[str, Callable[[], object]]:
    """Build a recipe's network with random weights, and return the work to time."""
    config, rng = build_config({"recipe": recipe}), np.random.default_rng(0)
    torch.manual_seed(0)
    keys = np.sort(rng.choice(np.prod(CODE_SIZES), ITEMS, replace=False))
    codes = np.stack(np.unravel_index(keys, CODE_SIZES), axis=1)
    dimensions = Dimensions(
        history=events,
        code_sizes=CODE_SIZES,
        embedding_width=8,
        field_sizes=(),
        gap_token_count=len(config.gap_edges) + 2,
    )
    generator = Generator(build_network(config.network, dimensions), codes)
    shape = config.training.batch_size, events
    batch = HistoryBatch(
        np.zeros((*shape, config.network.width), dtype=np.float32),
        codes[rng.integers(ITEMS, size=shape)],
        rng.integers(dimensions.gap_token_count, size=shape),
        np.ones(shape, dtype=np.int64),
        np.zeros(shape[0], dtype=np.int64),
    )
    histories, targets = Histories(*map(torch.tensor, batch)), torch.randint(ITEMS, (shape[0], 1))
    optimizer = torch.optim.AdamW(generator.parameters(), fused=True)

    def train() -> None:
        generator.train()
        with autocast(torch.device("cpu")):
            loss = -generator.score(*generator.network.encode(histories)[1:], targets).mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        generator.eval()

    levels = generator.levels
    nodes, fanouts = [len(level.code) for level in levels], [level.fanout for level in levels]
    widths = fit_widths([config.ranking.beam] * len(levels), nodes, fanouts)
    singles = [HistoryBatch(*(array[n : n + 1] for array in batch)) for n in range(16)]

    def infer(engine: Engine) -> Callable[[], object]:
        return lambda: [engine.generate(engine.encode(one), widths) for one in singles]

    in_torch = TorchEngine(generator)
    folder.mkdir()
    export_graphs(generator, HistoryBatch(*(array[:2] for array in batch)), folder)
    exported = OnnxEngine(folder, generates=True, device="cpu", threads=threads)
    return {
        f"training step, {shape[0]} examples": train,
        f"{len(singles)} requests, ONNX Runtime": infer(exported),
        f"{len(singles)} requests, PyTorch": infer(in_torch),
    }


def _seconds(task: Callable[[], object]) -> float:
    started = time.perf_counter()
    task()
    return time.perf_counter() - started


def overhead(lengths: Sequence[int], rounds: int, threads: int) -> None:
    """The recipes take turns, so that a busy moment slows both."""
    torch.set_num_threads(threads)
    print(f"Random weights, {ITEMS:,} simulated items, {threads} threads, medians of {rounds}.")
    print(f"{'Events':<8}{'Work':<32}{'resid':>10}{'chronosid':>12}  Ratio (lowest to highest)")
    for events in lengths:
        with tempfile.TemporaryDirectory() as folder:
            plain, timed = (
                _tasks(recipe, events, Path(folder) / recipe, threads)
                for recipe in ("resid", "chronosid")
            )
            for name in plain:
                pairs = [(_seconds(plain[name]), _seconds(timed[name])) for _ in range(rounds + 1)]
                del pairs[0]  # warming up
                without, with_gaps = 1000 * np.median(pairs, axis=0)
                ratios = [second / first for first, second in pairs]
                print(
                    f"{events:<8}{name:<32}{without:>7.0f} ms{with_gaps:>9.0f} ms  "
                    f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
                    flush=True,
                )


def _print_sweep(options: argparse.Namespace) -> None:
    settings = {"max_minutes": options.max_minutes, **dict(map(parse_setting, options.set))}
    dataset, _ = read_dataset(
        str(options.data / "events.*"), str(options.data / "items.*"), InputOptions(ratings=False)
    )
    print("Leave-one-out, all targets, seen items kept, with 95% intervals.")
    print(f"Weight  Bins    Steps  {'Recall@10':<25}{'NDCG@10':<25}Recall against the first row")
    rows = sweep(
        dataset,
        options.out,
        settings,
        weights=options.weights,
        bin_counts=options.bins,
        max_targets=options.max_targets,
    )
    for row in rows:
        cells = (
            f"{e.value:.4f} [{e.low:.4f}, {e.high:.4f}]" for e in (row.recall, row.ndcg, row.change)
        )
        print(f"{row.weight:<8}{row.bins:<4}{row.steps:>9,}", *cells, sep="  ", flush=True)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = parser.add_subparsers(dest="part", required=True)
    swept = parts.add_parser("sweep", help="Train chronosid at each weight and number of bins.")
    swept.add_argument("data", type=Path, help="A folder with events.* and items.*")
    swept.add_argument("--out", type=Path, required=True, help="Keeps the models, for resuming.")
    swept.add_argument("--max-minutes", type=float, default=10, help="For each run.")
    swept.add_argument("--weights", type=float, nargs="*", default=WEIGHTS)
    swept.add_argument("--bins", type=int, nargs="*", choices=EDGES, default=tuple(EDGES))
    swept.add_argument("--max-targets", type=int)
    swept.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    timed = parts.add_parser("overhead", help="Time chronosid against resid.")
    timed.add_argument("--events", type=int, nargs="+", default=(8, 32), help="History lengths.")
    timed.add_argument("--rounds", type=int, default=5)
    timed.add_argument("--threads", type=int, default=1)
    options = parser.parse_args(arguments)
    if options.part == "sweep":
        _print_sweep(options)
    else:
        overhead(options.events, options.rounds, options.threads)


if __name__ == "__main__":
    main()
