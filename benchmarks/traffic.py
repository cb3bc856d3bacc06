"""Regenerates the tables of replay against counting, on a time split of three real logs."""

import argparse
import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import tigon
from benchmarks.runs import Run, print_table, train_once
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.ranker import Ranker
from tigon_models.ranking.features import likeness
from tigon_offline.data.held_out import later_targets
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.replay.baselines import BLENDED
from tigon_offline.evaluation.replay.evaluate import DEFAULT_VISITS
from tigon_offline.evaluation.replay.questions import NEW, WHOLE, draw_questions
from tigon_offline.evaluation.replay.run import Replay
from tigon_offline.evaluation.replay.scores import DEAD_STOCK, NDCG, PRECISION, VisitScores, ratio
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.scores import MODEL

LOGS = ("online-retail", "retailrocket", "globo")
NETWORK_PARTS = ["beam", "dense"] + [
    name
    for kind in (likeness.Cosine, likeness.BeamScore, likeness.NetworkView)
    for name in kind.names
]


def times(found: Estimate | None) -> str:
    return f"{found.value:.3f} ({found.low:.3f} to {found.high:.3f})" if found else "too few hits"


def paired(first: VisitScores, second: VisitScores) -> list[str]:
    """Both NDCGs, and the first over the second."""
    values = first.values[MODEL][NDCG], second.values[MODEL][NDCG]
    return [*(f"{each.mean():.3f}" for each in values), times(ratio(*values, first.users))]


@cache
def replay_of(run: Run, visits: int) -> Replay:
    dataset, _ = read_dataset(run.events, run.items)
    dataset, later = later_targets(dataset, ModelDirectory(run.directory).open())
    return Replay(found := Visits(dataset), draw_questions(found, later, visits, by_type=False))


@cache
def live_scores(run: Run, visits: int, dropped: str | None = None) -> dict[str, VisitScores]:
    bundle = ModelDirectory(run.directory).open()
    hybrid = bundle.manifest.hybrid
    kept = [name for name in hybrid.sources if name != dropped]
    bundle.manifest = replace(bundle.manifest, hybrid=replace(hybrid, sources=kept))
    return replay_of(run, visits).visit_scores(Ranker(bundle), live=True, baselines=False)


class Benchmark:
    def __init__(self, data: Path, work: Path, logs: list[str], visits: int) -> None:
        self._data, self._work, self._logs, self._visits = data, work, logs, visits

    def train(self, log: str, name: str = "replay", **settings: object) -> Run:
        out = self._work / f"{log}-{name}"
        return train_once(self._data / log, out, "--split=time", threads=1, **settings)

    def counting(self) -> None:
        accuracy, by_type, lists = [], [], []
        for log in self._logs:
            run = self.train(log)
            result = tigon.evaluate(
                run.directory, run.events, run.items, replay=True, max_targets=self._visits
            )
            for counts, groups in result.replay.items():
                for name, group in groups.items():
                    systems = MODEL, group.best_baseline
                    ndcg = (f"{group.systems[each][NDCG].value:.3f}" for each in systems)
                    row = [log, counts, name, f"{group.visits:,}", *ndcg, group.best_baseline]
                    table = accuracy if name in (WHOLE, NEW) else by_type
                    scores = {system: each[NDCG].value for system, each in group.systems.items()}
                    plain = max(scores[each] for each in scores.keys() - {MODEL, BLENDED})
                    table.append([*row, times(group.ratio), f"{plain:.3f}"])
                whole = groups[WHOLE]
                for system in (MODEL, whole.best_baseline):
                    precision, dead = (whole.systems[system][m] for m in (PRECISION, DEAD_STOCK))
                    shares = f"{whole.coverage[system]:.1%}", f"{dead.value:.1%}"
                    lists.append([log, counts, system, f"{precision.value:.3f}", *shares])
        header = ["NDCG@10", "counts", "targets", "visits", "Tigon", "best count", "which", "ratio"]
        header.append("best but for the blend")
        print_table(header, accuracy)
        print_table(header, by_type)
        header = ["Whole visits", "counts", "system", "precision@10", "coverage", "dead stock"]
        print_table(header, lists)

    def network(self) -> None:
        rows, parts = [], json.dumps(NETWORK_PARTS)
        for log in self._logs:
            runs = self.train(log), self.train(log, "no-network", ranking__without=parts)
            whole, ablated = (live_scores(run, self._visits) for run in runs)
            rows += [[log, name, *paired(whole[name], ablated[name])] for name in whole]
        print_table(["Live NDCG@10", "targets", "with the network", "without", "ratio"], rows)

    def sources(self) -> None:
        rows = []
        for log in self._logs:
            whole = live_scores(run := self.train(log), self._visits)
            for source in ModelDirectory(run.directory).open().manifest.hybrid.sources:
                if source != "given":  # it only serves requests that name their candidates
                    ablated = live_scores(run, self._visits, source)
                    rows += [[log, source, n, *paired(whole[n], ablated[n])] for n in whole]
        print_table(["Live NDCG@10", "source", "targets", "with it", "without", "ratio"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"a folder with {', '.join(LOGS)}")
    parser.add_argument("work", type=Path, help="where models are kept, and reused by a later run")
    parts = ["counting", "network", "sources"]
    parser.add_argument("--only", nargs="+", choices=parts, default=["counting"])
    parser.add_argument("--logs", nargs="+", default=LOGS, help="folders in DATA")
    parser.add_argument("--visits", type=int, default=DEFAULT_VISITS)
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    benchmark = Benchmark(options.data, options.work, options.logs, options.visits)
    for part in options.only:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
