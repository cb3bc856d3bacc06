"""The tables of docs/papers.md, from the ranks that `benchmarks.papers` saved."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.paper_runs import BEAMS
from benchmarks.runs import print_table
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.intervals import Values, Z, mean_interval, paired_bootstrap
from tigon_offline.evaluation.metrics import ndcg, recall

WITH_TIME = ("resid+time-loss", "resid+gap-tokens", "chronosid")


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

    def log_likelihoods(self) -> Values:
        """[seeds, warm events]"""
        return np.array(
            [each[f"{self._events}/log-likelihood"][~self.cold] for each in self._saved]
        )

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


Results = dict[tuple[str, str], Runs]  # by log and variant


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


def gains_over(pairs: list[tuple[Runs, Runs]]) -> list[str]:
    """Pool each log's pair of a variant and its baseline. A user has one event of either kind.

    The interval over users takes the trained models as given. The one over runs includes the luck
    of the seed.
    """
    gains = [ours.log_likelihoods() - theirs.log_likelihoods() for ours, theirs in pairs]
    by_user = np.concatenate([each.mean(axis=0) for each in gains])
    by_run = np.concatenate([each.mean(axis=1) for each in gains])
    hits = [
        np.concatenate([runs.values(runs.mode)[:, ~runs.cold].mean(axis=0) for runs in side])
        for side in zip(*pairs, strict=True)
    ]
    found = paired_bootstrap(*hits, np.arange(len(by_user))).relative
    over_runs = ""
    if len(by_run) > 1:
        half = stats.t.ppf(0.975, len(by_run) - 1) * stats.sem(by_run)
        over_runs = f"{by_run.mean():+.3f} ± {half:.3f}"
    return [
        f"{by_user.mean():+.3f} ± {Z * stats.sem(by_user):.3f}",
        over_runs,
        ", ".join(f"{gain:+.3f}" for gain in by_run),
        f"{found.value:+.1%} ({found.low:+.1%} to {found.high:+.1%})" if found else "too few hits",
    ]


def gain_rows(results: Results, names: tuple[str, ...], base: str) -> list[list[str]]:
    rows = []
    for name in names:
        pairs = {
            log: (runs, results[log, base])
            for (log, variant), runs in results.items()
            if variant == name and (log, base) in results
        }
        rows += [[name, log, *gains_over([pair])] for log, pair in pairs.items()]
        if len(pairs) > 1:
            rows.append([name, "pooled", *gains_over(list(pairs.values()))])
    return rows


def print_all(results: Results) -> None:
    rows = []
    for key, runs in results.items():
        cost = f"{runs.mean('passes'):.1f}", f"{runs.mean('seconds'):.0f}"
        each = ", ".join(f"{mean:.4f}" for mean in runs.values(runs.mode)[:, ~runs.cold].mean(1))
        rows.append([*key, *cost, runs.scores(runs.mode), each, runs.scores("most popular")])
    header = ["Log", "Run", "Passes", "Seconds", "Warm", "Each seed's recall", "Most popular"]
    print_table(header, rows)
    for (log, name), runs in results.items():
        if runs.mode != "generative":
            print_modes(f"{name} on {log}", runs)
    # `tiger` spends probability on codes that no item has, so only its recall compares.
    rows = [[*row[:2], row[-1]] for row in gain_rows(results, ("resid", "chronosid"), "tiger")]
    print_table(["Against tiger", "Log", "Recall (95%, users)"], rows)
    likelihood = "Log-likelihood (95%, users)", "The same (95%, runs)", "Each run"
    header = ["Against resid", "Log", *likelihood, "Recall (95%, users)"]
    print_table(header, gain_rows(results, WITH_TIME, "resid"))
