"""One evaluation, from bundles and a data set to its figures."""

from collections.abc import Iterator
from typing import TextIO

import numpy as np
from threadpoolctl import threadpool_limits

from tigon_models.bundle.files import Bundle
from tigon_offline.data.dataset import Dataset
from tigon_offline.evaluation.analyses.run import analyse
from tigon_offline.evaluation.as_served import replay_as_served
from tigon_offline.evaluation.baselines import BASELINES, baseline_lists
from tigon_offline.evaluation.evaluation_set import (
    COLD,
    EvaluationSet,
    K,
    QuerySettings,
    register_missing,
    shared_targets,
)
from tigon_offline.evaluation.listing import Listing, recorded_lists
from tigon_offline.evaluation.metrics import ndcg
from tigon_offline.evaluation.models import name_of_other, open_ranker, scorable, summarise
from tigon_offline.evaluation.notes import describe_events, log_notes, model_notes
from tigon_offline.evaluation.options import EvaluationOptions, Seen
from tigon_offline.evaluation.replay.evaluate import evaluate_by_replay
from tigon_offline.evaluation.results import Evaluation
from tigon_offline.evaluation.scores import MODEL, OTHER, score_groups
from tigon_offline.evaluation.serving import served_lists
from tigon_offline.evaluation.shown.evaluate import evaluate_on_lists
from tigon_offline.evaluation.verdict import opening_sentence, replay_verdict
from tigon_offline.runtime.progress import Reporter


def evaluate(
    bundle: Bundle,
    dataset: Dataset,
    options: EvaluationOptions,
    *,
    listed_items: int = 0,
    as_served: bool = False,
    against: Bundle | None = None,
    lists: TextIO | None = None,
    reporter: Reporter | None = None,
) -> Evaluation:
    """Of the catalogue's first `listed_items` rows, a model is given those that it lacks.

    With `as_served`, a live replay comes beside the held-out events, and gives the verdict.
    """
    reporter = reporter or Reporter(quiet=True)
    bundles = {MODEL: bundle} | ({OTHER: against} if against else {})
    if dataset.shown is not None:
        return evaluate_on_lists(bundles, dataset, options, listed_items, lists, reporter)
    if options.replay:
        return evaluate_by_replay(bundles, dataset, options, lists, reporter)
    bundles = {name: scorable(each, dataset) for name, each in bundles.items()}
    whole = {
        name: EvaluationSet.of(open_ranker(each, options), dataset)
        for name, each in bundles.items()
    }
    evaluation_sets = (
        dict(zip(whole, shared_targets(*whole.values()), strict=True)) if against else whole
    )
    available = len(evaluation_sets[MODEL].cases)
    evaluation_sets = {
        name: evaluation_set.sample(options.max_targets)
        for name, evaluation_set in evaluation_sets.items()
    }
    evaluation_set = evaluation_sets[MODEL]

    with threadpool_limits(options.threads):
        notes, summaries = [], {}
        catalogue = dataset.catalogue.take(np.arange(listed_items))
        for name, each in evaluation_sets.items():
            registered, refused = register_missing(each.ranker, catalogue)
            summaries[name] = summarise(each.ranker, options, registered)
            prefix = "" if name == MODEL else "Other model: "
            notes += [prefix + note for note in model_notes(each, options, refused)]
        notes += log_notes(evaluation_set, options)
        if any(len(each.unseen) > available for each in evaluation_sets.values()):
            counts = " and ".join(f"{len(each.unseen):,}" for each in evaluation_sets.values())
            notes.append(f"The models may be scored on {counts} targets, and share {available:,}.")

        listings = {
            seen: _listings(evaluation_sets, options, seen, lists, reporter)
            for seen in options.seen_settings
        }
        groups = {
            n: cases for n, cases in evaluation_set.groups.items() if n == COLD or cases.any()
        }
        scores = {
            seen: score_groups(
                {n: x.ranks for n, x in each.items()}, groups, evaluation_set.cases.users
            )
            for seen, each in listings.items()
        }
        analyses = None
        if options.analyses:
            analyses = analyse(whole[MODEL], evaluation_set, listings, options, reporter)
        served = replay_as_served(bundles, dataset, options, reporter) if as_served else None
    if served:
        verdict = replay_verdict(served, name_of_other(bundles))
    else:
        verdict = _held_out_verdict(evaluation_set, listings, options, name_of_other(bundles))
    item_ids = {*evaluation_set.cases.item_ids, *evaluation_set.ranker.catalogue.item_ids}
    return Evaluation(
        verdict=verdict,
        as_served=served.summary(len(item_ids)) if served else None,
        model=summaries[MODEL],
        against=summaries.get(OTHER),
        now=options.now,
        events=describe_events(evaluation_set),
        available_targets=available,
        targets=len(evaluation_set.cases),
        users=len(np.unique(evaluation_set.cases.users)),
        notes=notes,
        scores=scores,
        analyses=analyses,
    )


def _held_out_verdict(
    evaluation_set: EvaluationSet,
    listings: dict[Seen, dict[str, Listing]],
    options: EvaluationOptions,
    other: str,
) -> str:
    """Seen items are treated as the model serves them, if that was scored."""
    default: Seen = (
        "removed" if evaluation_set.ranker.bundle.manifest.defaults.exclude_seen else "kept"
    )
    seen = default if default in listings else next(iter(listings))
    values = {name: ndcg(listing.ranks, K) for name, listing in listings[seen].items()}
    setting = (
        f"on {len(evaluation_set.cases):,} held-out events with seen items {seen} "
        f"and `now` {options.now}"
    )
    return opening_sentence(setting, values, evaluation_set.cases.users, other)


def _listings(
    evaluation_sets: dict[str, EvaluationSet],
    options: EvaluationOptions,
    seen: Seen,
    file: TextIO | None,
    reporter: Reporter,
) -> dict[str, Listing]:
    removed, gives_now = seen == "removed", options.now == "given"
    settings = QuerySettings(
        exclude_seen=removed, mode=options.mode, beam=options.beam, gives_now=gives_now
    )
    evaluation_set = evaluation_sets[MODEL]
    systems: dict[str, Iterator[list[str]]] = {
        name: recorded_lists(each, settings, file)
        if file and name == MODEL
        else served_lists(each.ranker, settings.queries(each.cases))
        for name, each in evaluation_sets.items()
    }
    if options.baselines and len(training := evaluation_set.training_log):
        for name in BASELINES:
            systems[name] = baseline_lists(
                name, training, evaluation_set.cases, k=K, exclude_seen=removed
            )
    targets = evaluation_set.cases.target_ids
    listings: dict[str, Listing] = {}
    with reporter.stage(f"Seen {seen}") as advance:

        def show(fraction: float, detail: str = "") -> None:
            # The baselines are quick, so only the models move the bar.
            advance(min((len(listings) + fraction) / len(evaluation_sets), 1))

        for name, lists in systems.items():
            listings[name] = Listing.of(lists, targets, show)
    return listings
