"""The papers' analyses of one evaluation set."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.attributes import elements, spell
from tigon_models.bundle.files import Bundle
from tigon_models.errors import InputError
from tigon_models.networks.gaps import PAPER_EDGES
from tigon_models.query import Mode
from tigon_models.timestamps import DAY
from tigon_offline.evaluation.evaluation_set import (
    COLD,
    KINDS,
    NEW,
    WARM,
    EvaluationSet,
    K,
    QuerySettings,
)
from tigon_offline.evaluation.intervals import mean_interval, paired_bootstrap
from tigon_offline.evaluation.listing import Listing
from tigon_offline.evaluation.metrics import recall
from tigon_offline.evaluation.options import EvaluationOptions, Seen
from tigon_offline.evaluation.results import (
    Analyses,
    BeamPoint,
    Codes,
    Coverage,
    NotApplicable,
    RecallByBeam,
    SameCategory,
)
from tigon_offline.evaluation.scores import score_groups
from tigon_offline.runtime.progress import Advance, Reporter

BEAMS = (10, 20, 40, 80, 160)
GAP_NAMES = ("under 1 hour", "1 hour to 1 day", "1 day to 1 week", "1 week to 30 days", "30 days +")
POPULAR_SHARE = 0.2
MAX_PAIRS = 200_000
_CATEGORY_NAME = re.compile(r"categor|genre|department", re.IGNORECASE)


def analyse(
    whole: EvaluationSet,
    scored: EvaluationSet,
    listings: Mapping[Seen, Mapping[str, Listing]],
    options: EvaluationOptions,
    reporter: Reporter,
) -> Analyses:
    """`listings` are those of `scored`. What needs more lists draws its own sample of `whole`."""
    # PyTorch is slow to import, and plain scores don't need it.
    from tigon_offline.evaluation.analyses.cold_generation import cold_generation

    usual: Seen = "removed" if whole.ranker.bundle.manifest.defaults.exclude_seen else "kept"
    seen = usual if usual in listings else next(iter(listings))
    ranks = {name: listing.ranks for name, listing in listings[seen].items()}
    users, popularity = scored.cases.users, popularity_groups(scored)
    categories = same_category(whole, options.category_column)

    # Cold targets are rare, so they get a sample of their own.
    size = min(options.analysis_targets, options.max_targets or options.analysis_targets)
    warm = whole.take(whole.groups[WARM]).sample(size)
    cold = whole.take(whole.groups[COLD] | whole.groups[NEW]).sample(size)
    settings = QuerySettings(exclude_seen=False, gives_now=options.now == "given")
    with reporter.stage("Recall against K") as advance:
        by_beam = recall_by_beam(warm, cold, settings, advance)
    with reporter.stage("Cold generation") as advance:
        generation = cold_generation(cold, warm, settings, options.threads, advance)
    return Analyses(
        seen=seen,
        recall_by_beam=by_beam,
        cold_generation=generation,
        same_category=categories,
        by_gap=score_groups(ranks, gap_groups(scored, scored.cases.targets), users),
        by_popularity=popularity
        if isinstance(popularity, NotApplicable)
        else score_groups(ranks, popularity, users),
        coverage={name: coverage(scored, listing) for name, listing in listings[seen].items()},
        codes=code_use(whole),
    )


def recall_by_beam(
    warm: EvaluationSet, cold: EvaluationSet, settings: QuerySettings, advance: Advance
) -> RecallByBeam | NotApplicable:
    """LIGER's Figure 5, with this model's own two heads as the ends of the scale."""
    if "liger" not in warm.ranker.modes:
        head = "dense" if "generative" in warm.ranker.modes else "SID"
        return NotApplicable(f"it re-ranks a beam by cosine, and this model has no {head} head")
    if not len(warm.cases):
        return NotApplicable("no target is warm")
    evaluation_sets = {
        name: evaluation_set
        for name, evaluation_set in ((WARM, warm), (COLD, cold))
        if len(evaluation_set.cases)
    }
    choices: list[tuple[Mode, int | None]] = [
        ("generative", warm.ranker.bundle.manifest.defaults.beam),
        *(("liger", beam) for beam in BEAMS),
        ("dense", None),
    ]
    points: list[BeamPoint] = []
    warm_hits = []
    for mode, beam in choices:
        advance(len(points) / len(choices))
        asked = replace(settings, mode=mode, beam=beam)
        hits = {
            name: recall(evaluation_set.ranks(asked), K)
            for name, evaluation_set in evaluation_sets.items()
        }
        recalls = {
            name: mean_interval(hits[name], evaluation_sets[name].cases.users)
            for name in evaluation_sets
        }
        warm_hits.append(hits[WARM])
        points.append(BeamPoint(mode, beam, recalls, None))
    floor, ceiling = points[0].recall[WARM].value, points[-1].recall[WARM].value
    # Dividing by a difference that may be noise would only magnify the noise.
    if paired_bootstrap(warm_hits[-1], warm_hits[0], warm.cases.users).low > 0:
        points = [
            replace(point, normalised_gap=(point.recall[WARM].value - floor) / (ceiling - floor))
            for point in points
        ]
    return RecallByBeam(
        {name: len(evaluation_set.cases) for name, evaluation_set in evaluation_sets.items()},
        points,
    )


def gap_groups(evaluation_set: EvaluationSet, events: Ints) -> dict[str, Mask]:
    """Group events, none of them in a user's first visit, by the time since the visit before."""
    log = evaluation_set.cases.dataset.log
    times, previous = log.timestamps, log.visit_starts[events] - 1
    bins = np.searchsorted(PAPER_EDGES, times[events] - times[previous], side="right")
    dates_only = not (np.diff(times) % DAY).any()
    names = ("same day", *GAP_NAMES[1:]) if dates_only else GAP_NAMES
    return {name: bins == number for number, name in enumerate(names) if number in bins}


def same_category(
    evaluation_set: EvaluationSet, column: str | None
) -> SameCategory | NotApplicable:
    """ChronoSID's Figure 1: how often two events in a row have the very same category."""
    log, item_ids = evaluation_set.cases.dataset.log, evaluation_set.cases.item_ids
    random = np.random.default_rng(0)
    events = random.permutation(np.flatnonzero(log.is_target))[:MAX_PAIRS]
    stops = log.visit_starts[events]
    previous = random.integers(log.visit_starts[stops - 1], stops)  # a line of the visit before
    rows = np.union1d(log.items[events], log.items[previous]).tolist()
    items = [
        (row, item) for row in rows if (item := evaluation_set.ranker.catalogue.get(item_ids[row]))
    ]
    columns = dict.fromkeys(name for _, item in items for name in item.attributes)
    if column is not None and column not in columns:
        raise InputError(
            f"--category-column: no item has {column!r}; they have {', '.join(columns) or 'none'}"
        )
    column = column or next(filter(_CATEGORY_NAME.search, columns), None)
    if column is None:
        return NotApplicable("no column is named like a category; name one with --category-column")
    numbers: dict[tuple[str, ...], int] = {(): 0}
    categories = np.zeros(len(item_ids), dtype=np.int64)
    for row, item in items:
        category = tuple(map(spell, elements(item.attributes.get(column))))
        categories[row] = numbers.setdefault(category, len(numbers))
    before, after = categories[log.items[previous]], categories[log.items[events]]
    if not (usable := (before > 0) & (after > 0)).any():
        return NotApplicable(f"no two events in a row both have a value for {column}")
    same, users = (before == after)[usable].astype(np.float64), log.users[events[usable]]
    groups = gap_groups(evaluation_set, events[usable])
    return SameCategory(
        column,
        {name: int(chosen.sum()) for name, chosen in groups.items()},
        {name: mean_interval(same[chosen], users[chosen]) for name, chosen in groups.items()},
    )


def popularity_groups(evaluation_set: EvaluationSet) -> dict[str, Mask] | NotApplicable:
    """Split the warm targets: the fifth of the warm items with most training events, the rest."""
    if not len(evaluation_set.training_log):
        return NotApplicable("the log has none of the model's training events to count")
    warm = evaluation_set.item_kinds == KINDS.index(WARM)
    counts = np.bincount(evaluation_set.training_log.items, minlength=len(warm)) * warm
    popular_count = math.ceil(POPULAR_SHARE * evaluation_set.ranker.catalogue.warm_count)
    best_sellers = (-counts).argsort(kind="stable")[:popular_count]
    popular = np.isin(
        evaluation_set.cases.dataset.log.items[evaluation_set.cases.targets], best_sellers
    )
    return {
        "popular": evaluation_set.groups[WARM] & popular,
        "unpopular": evaluation_set.groups[WARM] & ~popular,
    }


def coverage(evaluation_set: EvaluationSet, listing: Listing) -> Coverage:
    catalogue, listed = evaluation_set.ranker.catalogue, listing.listed
    cold = sum(count for item_id, count in listed.items() if not catalogue.is_warm(item_id))
    return Coverage(len(listed), len(listed) / catalogue.item_count, cold / max(listed.total(), 1))


def code_use(evaluation_set: EvaluationSet) -> Codes:
    # The copy from before catching up has no record of its own.
    statistics = Bundle(evaluation_set.ranker.bundle.root).document("training")["tokenizer"]
    return Codes(**{name: statistics[name] for name in Codes.__dataclass_fields__})
