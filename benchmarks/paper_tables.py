"""The tables of docs/papers.md, from the ranks that `benchmarks.papers` saved."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.paper_runs import BEAMS
from benchmarks.runs import print_table
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.intervals import Values, mean_interval, paired_bootstrap
from tigon_offline.evaluation.metrics import ndcg, recall


class Runs:
    """One variant's seeds, on the same events."""

    def __init__(self, paths: list[Path], events: str) -> None:
        self._saved, self._events = [np.load(path) for path in paths], events
        self.cold, self.users = (self._saved[0][f"{events}/{key}"] for key in ("cold", "users"))
        self.mode = "liger 20" if f"{events}/dense" in self._saved[0] else "generative"

    def mean(self, name: str) -> float:
        return float(np.mean([saved[name] for saved in self._saved]))

    def values(self, mode: str, metric: Callable[..., Values] = recall) -> Values:
        """[seeds, events]"""
        return np.array([metric(saved[f"{self._events}/{mode}"], K) for saved in self._saved])

    def scores(self, mode: str, *, cold: bool = False) -> str:
        chosen = self.cold == cold
        return " / ".join(f"{self.values(mode, m)[:, chosen].mean():.4f}" for m in (recall, ndcg))

    def gain(self, mode: str, base: Values) -> list[str]:
        """In warm recall: the seeds' mean with its interval over users, and then seed by seed."""
        ours, theirs = self.values(mode)[:, ~self.cold], base[:, ~self.cold]
        found = paired_bootstrap(ours.mean(0), theirs.mean(0), self.users[~self.cold]).relative
        if found is None:
            return ["too few hits", ""]
        each = ", ".join(f"{ratio - 1:+.1%}" for ratio in ours.mean(1) / theirs.mean(1))
        return [f"{found.value:+.1%} ({found.low:+.1%} to {found.high:+.1%})", each]


def print_modes(name: str, runs: Runs) -> None:
    rows, above = [], None
    for mode in ("generative", *(f"liger {beam}" for beam in BEAMS), "dense"):
        found = mean_interval(runs.values(mode).mean(0)[runs.cold], runs.users[runs.cold])
        change = runs.gain(mode, runs.values(above)) if above else ["", ""]
        cold = runs.scores(mode, cold=True), f"{found.low:.3f} to {found.high:.3f}"
        rows.append([mode, runs.scores(mode), *change, *cold])
        above = mode
    rows.append(["cold items alone", "", "", "", runs.scores("cold alone", cold=True), ""])
    cold = f"{runs.cold.sum()} cold", "Their recall (95%)"
    print_table([name, "Warm", "Against the row above", "Each seed", *cold], rows)


def print_all(results: dict[str, Runs]) -> None:
    rows = []
    for name, runs in results.items():
        cost = f"{runs.mean('passes'):.1f}", f"{runs.mean('seconds'):.0f}"
        each = ", ".join(f"{mean:.4f}" for mean in runs.values(runs.mode)[:, ~runs.cold].mean(1))
        rows.append([name, *cost, runs.scores(runs.mode), each, runs.scores("most popular")])
    print_table(["Run", "Passes", "CPU s", "Warm", "Each seed's recall", "Most popular"], rows)
    for name, runs in results.items():
        if runs.mode != "generative":
            print_modes(name, runs)
    if resid := results.get("resid"):
        rows = [
            [name, *results[name].gain("generative", resid.values("generative"))]
            for name in ("resid+time-loss", "resid+gap-tokens", "chronosid")
            if name in results
        ]
        print_table(["Against resid", "Gain in recall (95%)", "Each seed"], rows)
