"""Each finding as a figure."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.replay.scores import NDCG
from tigon_offline.evaluation.report.sections import metric_title
from tigon_offline.evaluation.results import (
    Codes,
    ColdGeneration,
    Counting,
    Coverage,
    RecallByBeam,
    ReplayScores,
    SameCategory,
)
from tigon_offline.evaluation.scores import MODEL, OTHER, GroupScores

BLUE, ORANGE, GREEN, GREY = "#2b6cb0", "#dd7a21", "#2f9e77", "#8a94a3"
BASELINE_GREYS = ("#d3d8e0", "#aab2bf", "#7d8796")
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": "#e8ebf0",
    "legend.frameon": False,
    "lines.markersize": 4,
}
TRAINING_CURVES = {"dense": "Dense loss", "sid": "Semantic ID loss"}


def _panels(*titles: str) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, 2.9), layout="constrained")
    panels = list(figure.subplots(1, len(titles), squeeze=False)[0])
    for axes, title in zip(panels, titles, strict=True):
        axes.set_title(title)
    return figure, panels


def _whiskers(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [[e.value - e.low for e in estimates], [e.high - e.value for e in estimates]]


def _line(axes: Axes, estimates: Sequence[Estimate], colour: str, label: str | None = None) -> None:
    values, places = [each.value for each in estimates], range(len(estimates))
    axes.errorbar(
        places, values, _whiskers(estimates), marker="o", color=colour, capsize=2, label=label
    )


def _name_places(axes: Axes, names: Sequence[object]) -> None:
    axes.set_xticks(range(len(names)), [str(name).replace(" to ", " to\n") for name in names])
    axes.set_xlim(-0.6, len(names) - 0.4)


def _colours(systems: Sequence[str]) -> list[str]:
    greys = iter(BASELINE_GREYS)
    return [{MODEL: BLUE, OTHER: ORANGE}.get(system) or next(greys) for system in systems]


def group_scores(groups: Mapping[str, GroupScores]) -> Figure | None:
    groups = {name: group for name, group in groups.items() if group.targets}
    if not groups:
        return None
    systems = list(next(iter(groups.values())).systems)
    metrics, width = ("recall@10", "ndcg@10"), 0.8 / max(len(systems), 2)
    figure, panels = _panels(*map(metric_title, metrics))
    for axes, metric in zip(panels, metrics, strict=True):
        for number, (system, colour) in enumerate(zip(systems, _colours(systems), strict=True)):
            estimates = [group.systems[system][metric] for group in groups.values()]
            axes.bar(
                np.arange(len(groups)) + (number - (len(systems) - 1) / 2) * width,
                [each.value for each in estimates],
                width,
                yerr=_whiskers(estimates) if system in (MODEL, OTHER) else None,
                error_kw={"elinewidth": 0.8, "ecolor": "#39424e"},
                color=colour,
                label=system,
            )
        _name_places(axes, [f"{name}\n({group.targets:,})" for name, group in groups.items()])
        axes.set_ylim(0, None)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def replay(found: Mapping[Counting, Mapping[str, ReplayScores]]) -> Figure:
    figure, panels = _panels(*(f"NDCG@10, {counts} counts" for counts in found))
    for axes, groups in zip(panels, found.values(), strict=True):
        bars: dict[str, list[Estimate]] = {}
        for group in groups.values():
            for system, metrics in group.systems.items():
                if system in (MODEL, OTHER, group.best_baseline):
                    label = "best baseline" if system == group.best_baseline else system
                    bars.setdefault(label, []).append(metrics[NDCG])
        width = 0.8 / max(len(bars), 2)
        for number, (label, colour) in enumerate(zip(bars, _colours(list(bars)), strict=True)):
            places = np.arange(len(groups)) + (number - (len(bars) - 1) / 2) * width
            values, whiskers = [each.value for each in bars[label]], _whiskers(bars[label])
            axes.bar(places, values, width, yerr=whiskers, color=colour, label=label)
        _name_places(axes, [name.replace(": ", ":\n") for name in groups])
        axes.set_ylim(0, None)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def recall_by_beam(found: RecallByBeam) -> Figure:
    generative, *unions, dense = found.points
    gaps = [point.normalised_gap for point in unions if point.normalised_gap is not None]
    titles = [f"Recall@10, {group} targets" for group in found.targets]
    figure, panels = _panels(*titles, *(["Normalised gap"] if gaps else []))
    for axes, group in zip(panels, found.targets, strict=False):
        _line(axes, [point.recall[group] for point in unions], BLUE, "liger")
        for end, colour, dashes in ((generative, ORANGE, "--"), (dense, GREEN, ":")):
            axes.axhline(end.recall[group].value, color=colour, linestyle=dashes, label=end.mode)
    if gaps:
        panels[-1].plot(gaps, marker="o", color=BLUE)
        panels[-1].axhline(0, color=ORANGE, linestyle="--")
        panels[-1].axhline(1, color=GREEN, linestyle=":")
    for axes in panels:
        _name_places(axes, [point.beam for point in unions])
        axes.set_xlabel("K")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def cold_generation(found: ColdGeneration) -> Figure:
    figure, (spread, reach) = _panels("Cold targets, by probability", "Targets within the beam")
    series = {
        f"last of a beam of {found.reach[0].beam}": (found.thresholds, GREY),
        "cold target": (found.log_probabilities, BLUE),
        "its prefix alone": (found.prefix_log_probabilities, ORANGE),
    }
    everything = np.concatenate([values for values, _ in series.values()]) / math.log(10)
    edges = np.histogram_bin_edges(everything, 24)
    for (label, (_, colour)), values in zip(series.items(), np.split(everything, 3), strict=True):
        heights = np.histogram(values, edges)[0]
        spread.stairs(heights, edges, fill=colour == GREY, color=colour, lw=1.5, label=label)
    spread.set_xlabel("log10 of the generation probability")
    spread.yaxis.set_major_locator(MaxNLocator(integer=True))
    spread.legend()
    _line(reach, [each.cold for each in found.reach], BLUE, "cold")
    _line(reach, [each.cold_prefix for each in found.reach], ORANGE, "cold, prefix alone")
    if warm := [each.warm for each in found.reach if each.warm]:
        _line(reach, warm, GREEN, "warm")
    _name_places(reach, [each.beam for each in found.reach])
    reach.set(xlabel="K", ylim=(0, None))
    reach.legend()
    return figure


def same_category(found: SameCategory) -> Figure:
    figure, (rates, pairs) = _panels("Same-category rate", "Pairs of events")
    _line(rates, list(found.rates.values()), BLUE)
    rates.set_ylim(0, None)
    pairs.bar(range(len(found.pairs)), list(found.pairs.values()), 0.6, color=GREY)
    for axes in (rates, pairs):
        _name_places(axes, list(found.rates))
    return figure


def coverage(found: Mapping[str, Coverage]) -> Figure:
    figure, panels = _panels("Share of the catalogue listed", "Places given to cold items")
    columns = zip(*((each.share, each.cold_share) for each in found.values()), strict=True)
    for axes, shares in zip(panels, columns, strict=True):
        axes.bar(range(len(found)), shares, 0.6, color=_colours(list(found)))
        _name_places(axes, [system.replace(" ", "\n") for system in found])
        axes.set_ylim(0, max(*shares, 0.01) * 1.05)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def codes(found: Codes) -> Figure:
    figure, panels = _panels("Codes in use", "Perplexity, as a share of the codes")
    evenness = np.divide(found.perplexity, found.sizes).tolist()
    for axes, shares in zip(panels, (found.codebook_use, evenness), strict=True):
        axes.bar(range(len(shares)), shares, 0.5, color=BLUE)
        _name_places(axes, [f"level {level + 1}" for level in range(len(shares))])
        axes.set_ylim(0, 1)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return figure


def training_curves(points: Sequence[Mapping[str, float]], *, dense_head: bool) -> Figure | None:
    check = "NDCG at any depth" if dense_head else "log-likelihood"
    titles = TRAINING_CURVES | {"validation": f"Validation: {check}"}
    series = {
        title: [(point["step"], point[name]) for point in points if name in point]
        for name, title in titles.items()
    }
    return _curves({title: pairs for title, pairs in series.items() if pairs})


def tokenizer_curves(losses: Mapping[str, Sequence[float]]) -> Figure | None:
    return _curves(
        {
            f"{name.replace('_', ' ').capitalize()} loss": list(
                zip(losses["step"], values, strict=True)
            )
            for name, values in losses.items()
            if name != "step" and values
        }
    )


def _curves(series: Mapping[str, Sequence[tuple[float, float]]]) -> Figure | None:
    if not series:
        return None
    figure, panels = _panels(*series)
    for axes, pairs in zip(panels, series.values(), strict=True):
        axes.plot(*zip(*pairs, strict=True), color=BLUE, marker="o" if len(pairs) < 30 else "")
        axes.set_xlabel("step")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure
