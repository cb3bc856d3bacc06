"""An evaluation as titled tables of plain text, which the terminal and the page both show."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar
from urllib.parse import quote

from tigon_offline.evaluation.intervals import Estimate
from tigon_offline.evaluation.replay.questions import NEW, WHOLE
from tigon_offline.evaluation.replay.scores import DEAD_STOCK, NDCG, PRECISION, RECALL
from tigon_offline.evaluation.results import (
    Analyses,
    Codes,
    ColdGeneration,
    Counting,
    Coverage,
    Evaluation,
    ListScores,
    ModelSummary,
    NotApplicable,
    RecallByBeam,
    ReplayScores,
    SameCategory,
    verdict,
)
from tigon_offline.evaluation.scores import METRICS, MODEL, OTHER, GroupScores

AS_SERVED = "as-served"

Finding = TypeVar("Finding")
Body = tuple[str, list[list[str]]]


@dataclass(frozen=True)
class Section:
    key: str  # a field of `Analyses`, a setting for seen items, or a replay's counts and group
    title: str
    text: str = ""
    table: list[list[str]] = field(default_factory=list)  # the first row is the header


def metric_title(name: str) -> str:
    return name.replace("recall", "Recall").replace("ndcg", "NDCG")


def overview(evaluation: Evaluation) -> list[str]:
    """Say who wins, and then what was scored."""
    scored, available = evaluation.targets, evaluation.available_targets
    sample = f", a fixed random sample of all {available:,}" if scored < available else ""
    unit = "lists" if evaluation.shown else "visits" if evaluation.replay else "events"
    return [
        evaluation.verdict,
        _model_line("Model", evaluation.model),
        *([_model_line("Other model", evaluation.against)] if evaluation.against else []),
        f"Targets: {evaluation.events}; {scored:,} {unit} of {evaluation.users:,} users{sample}.",
        f"`now` is {evaluation.now}. Brackets are 95% intervals.",
    ]


def _model_line(name: str, model: ModelSummary) -> str:
    beam = "" if model.mode == "dense" else f", beam {model.beam}"
    registered = f", {model.registered_items:,} items registered" if model.registered_items else ""
    return (
        f"{name}: {model.directory}, version {model.version}, recipe {model.recipe}, "
        f"mode {model.mode}{beam}, {model.engine} on {model.device}{registered}."
    )


def sections(evaluation: Evaluation) -> Iterator[Section]:
    if served := evaluation.as_served:
        title = "As served: later visits, with live counts"
        yield replace(_replayed("live", WHOLE, served), key=AS_SERVED, title=title)
    if evaluation.shown:
        yield _shown(evaluation.shown)
    for seen, groups in evaluation.scores.items():
        text = f"One event at a time, with frozen counts. {_baseline_wins(groups)}".strip()
        yield Section(seen, f"Seen items {seen}", text, _scores(groups))
    for counts, replayed in (evaluation.replay or {}).items():
        for name, group in replayed.items():
            yield _replayed(counts, name, group)
    if evaluation.analyses:
        yield from _analyses(evaluation.analyses)


def _shown(scores: ListScores) -> Section:
    text = "Each list is re-ranked from what came strictly earlier, and scored by its first click."
    if OTHER in (systems := scores.systems):
        text += f" The model's MRR over the other's: {_figure(scores.ratio_to_other, '.3f')}."
    order = sorted(systems, key=lambda name: (name != MODEL, -systems[name]["mrr"].value))
    rows = [[name, *(_figure(each, ".3f") for each in systems[name].values())] for name in order]
    return Section("shown", "Shown lists", text, [["System", "MRR", "NDCG"], *rows])


def _replayed(counts: Counting, name: str, group: ReplayScores) -> Section:
    """Whole visits list every baseline; the other groups, the best one."""
    ndcg = {system: metrics[NDCG].value for system, metrics in group.systems.items()}
    text = f"{group.visits:,} visits of {group.users:,} users."
    if group.best_baseline:
        text += f" {verdict(ndcg, group.best_baseline, group.ratio)}"
    if OTHER in ndcg:
        text += f" Its NDCG@10 over the other model's: {_figure(group.ratio_to_other, '.3f')}."
    table = [["System", "NDCG@10", "Recall@10", "Precision@10", "Coverage", "Dead stock"]]
    for system in sorted(
        ndcg, key=lambda system: (system != MODEL, system != OTHER, -ndcg[system])
    ):
        if name == WHOLE or system in (MODEL, OTHER, group.best_baseline):
            metrics = group.systems[system]
            accuracy = (_figure(metrics[each], ".3f") for each in (NDCG, RECALL, PRECISION))
            dead = _figure(metrics[DEAD_STOCK], ".1%")
            table.append([system, *accuracy, f"{group.coverage[system]:.1%}", dead])
    title = {WHOLE: "Whole visits", NEW: "Items new to the user"}.get(name, f"Event {name}")
    return Section(f"{counts}-{quote(name, safe='')}", f"{title}, {counts} counts", text, table)


def _analyses(found: Analyses) -> Iterator[Section]:
    def by_group(text: str) -> Callable[[Mapping[str, GroupScores]], Body]:
        seen = f"{text} Seen items are {found.seen}."
        return lambda groups: (f"{seen} {_baseline_wins(groups)}".strip(), _scores(groups))

    yield _section("recall_by_beam", "Recall against K", found.recall_by_beam, _recall_by_beam)
    yield _section(
        "cold_generation", "Cold targets against the beam", found.cold_generation, _cold_generation
    )
    yield _section("same_category", "Same category, by gap", found.same_category, _same_category)
    gap = by_group("The gap is the time from the history's last event to the target.")
    yield _section("by_gap", "Results by the target's gap", found.by_gap, gap)
    popular = by_group("Warm targets; the popular fifth of the items has the most training events.")
    yield _section("by_popularity", "Popular and unpopular targets", found.by_popularity, popular)
    yield _section("coverage", "Catalogue coverage", found.coverage, _coverage)
    yield _section("codes", "Codebook use and collisions", found.codes, _codes)


def _section(
    key: str, title: str, finding: Finding | NotApplicable, body: Callable[[Finding], Body]
) -> Section:
    if isinstance(finding, NotApplicable):
        return Section(key, title, f"Doesn't apply: {finding.reason}.")
    return Section(key, title, *body(finding))


def _figure(estimate: Estimate | None, layout: str = ".4f") -> str:
    if estimate is None:
        return "-"
    numbers = (estimate.value, estimate.low, estimate.high)
    value, low, high = (format(number, layout) for number in numbers)
    text = f"{value} [{low}, {high}]"
    return text if layout.endswith("%") else re.sub(r"(?<!\d)0\.", ".", text)


def _baseline_wins(groups: Mapping[str, GroupScores]) -> str:
    wins = []
    for name, group in groups.items():
        ndcg = {system: metrics[NDCG].value for system, metrics in group.systems.items()}
        best = max(ndcg.keys() - {MODEL, OTHER}, key=lambda each: (ndcg[each], each), default=None)
        if best and ndcg[best] > ndcg[MODEL]:
            wins.append(f"{name} ({best})")
    return f"A baseline has the higher NDCG@10 on: {'; '.join(wins)}." if wins else ""


def _scores(groups: Mapping[str, GroupScores]) -> list[list[str]]:
    table = [["Targets", "System", *map(metric_title, METRICS)]]
    for name, group in groups.items():
        rows = [
            [system, *map(_figure, metrics.values())] for system, metrics in group.systems.items()
        ]
        if group.difference:
            changes = group.difference.values()
            rows[2:2] = [  # after the two models
                ["difference", *(_figure(change, "+.4f") for change in changes)],
                ["relative", *(_figure(change.relative, "+.1%") for change in changes)],
            ]
        for number, row in enumerate(rows or [[MODEL, *"-" * len(METRICS)]]):
            table.append(["" if number else f"{name} ({group.targets:,})", *row])
    return table


def _recall_by_beam(found: RecallByBeam) -> Body:
    text = (
        "Recall@10 as mode liger's beam widens, with seen items kept. The normalised gap is 0 at "
        "this model's generator alone and 1 at its dense head alone, on warm targets."
    )
    if found.points[0].normalised_gap is None:
        text += " It is left out: on this sample, dense is not clearly ahead of the generator."
    groups = [f"{name.capitalize()} ({count:,})" for name, count in found.targets.items()]
    rows = [
        [
            point.mode,
            str(point.beam or "all"),
            *map(_figure, point.recall.values()),
            "-" if point.normalised_gap is None else f"{point.normalised_gap:.2f}",
        ]
        for point in found.points
    ]
    return text, [["Mode", "K", *groups, "Normalised gap"], *rows]


def _cold_generation(found: ColdGeneration) -> Body:
    text = (
        "The share of targets at least as likely as the last of a beam of K, when the trie holds "
        "cold items too and the softmax covers all codes. A cold item ends in the first code that "
        "is free under its prefix; the prefix alone competes in a beam of prefixes."
    )
    if found.trained_with_mask:
        text += (
            " This network trained with its softmax restricted to the warm trie, so nothing "
            "taught it the probability of a code outside it."
        )
    cold, warm = f"Cold ({found.cold_targets:,})", f"Warm ({found.warm_targets:,})"
    rows = [
        [str(each.beam), *map(_figure, (each.cold, each.cold_prefix, each.warm))]
        for each in found.reach
    ]
    return text, [["K", cold, "Cold, prefix alone", warm], *rows]


def _same_category(found: SameCategory) -> Body:
    text = f"How often two events in a row have the same `{found.column}`: a fact about the log."
    rows = [[gap, f"{found.pairs[gap]:,}", _figure(rate)] for gap, rate in found.rates.items()]
    return text, [["Gap", "Pairs", "Same category"], *rows]


def _coverage(found: Mapping[str, Coverage]) -> Body:
    rows = [
        [system, f"{each.items:,}", f"{each.share:.1%}", f"{each.cold_share:.1%}"]
        for system, each in found.items()
    ]
    header = ["System", "Items listed", "Of the catalogue", "Places given to cold items"]
    return "Distinct items in all the lists, which grows with the number of lists.", [header, *rows]


def _codes(found: Codes) -> Body:
    text = (
        f"Without the last code, {found.collision_rate:.1%} of the warm items would repeat "
        f"another's semantic ID: they have {found.prefixes:,} prefixes, the fullest with "
        f"{found.largest_prefix} items."
    )
    levels = zip(found.sizes, found.codebook_use, found.perplexity, strict=True)
    rows = [
        [str(level), f"{size:,}", f"{use:.1%}", f"{perplexity:.1f}"]
        for level, (size, use, perplexity) in enumerate(levels, start=1)
    ]
    return text, [["Level", "Codes", "In use", "Perplexity"], *rows]
