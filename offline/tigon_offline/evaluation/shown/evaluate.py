"""`tigon evaluate --shown`."""

from collections.abc import Mapping
from typing import TextIO

import numpy as np
from threadpoolctl import threadpool_limits

from tigon_models.bundle.files import Bundle
from tigon_models.errors import InputError
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.held_out import later_targets
from tigon_offline.data.shown import ShownLog, all_lists
from tigon_offline.evaluation.evaluation_set import register_missing
from tigon_offline.evaluation.listing import write_list
from tigon_offline.evaluation.models import open_ranker, scorable, summarise
from tigon_offline.evaluation.notes import bundle_notes
from tigon_offline.evaluation.options import EvaluationOptions
from tigon_offline.evaluation.replay.evaluate import DEFAULT_VISITS
from tigon_offline.evaluation.replay.questions import sample
from tigon_offline.evaluation.results import Evaluation
from tigon_offline.evaluation.scores import MODEL, OTHER
from tigon_offline.evaluation.shown.baselines import baseline_orders
from tigon_offline.evaluation.shown.replay import reranked, score_lists
from tigon_offline.runtime.progress import Reporter


def evaluate_on_lists(
    bundles: Mapping[str, Bundle],
    dataset: Dataset,
    options: EvaluationOptions,
    listed_items: int,
    file: TextIO | None,
    reporter: Reporter,
) -> Evaluation:
    """Two models are scored on the lists that come after the training data of both."""
    if options.replay or options.analyses or options.seen != "both":
        flag = "--replay" if options.replay else "--analyses" if options.analyses else "--seen"
        raise InputError(f"{flag}: doesn't apply to --shown; run it on its own")
    bundles = {name: scorable(bundle, dataset) for name, bundle in bundles.items()}
    ends = {name: int(each.manifest.trained_on["last_timestamp"]) for name, each in bundles.items()}
    lists = all_lists(dataset)
    shown = None if lists is None else ShownLog(lists, later_targets(dataset, bundles[MODEL])[0])
    if shown is None or not len(available := shown.clicked(max(ends.values()))):
        raise InputError(
            "--shown: no list after the training data has a click among the events; "
            "give newer events and lists, or train with --split time"
        )
    chosen = sample(available, options.max_targets or DEFAULT_VISITS)
    orders: dict[str, list[list[str]]] = {name: [] for name in bundles}
    summaries = {}
    with threadpool_limits(options.threads), reporter.stage("Shown lists") as advance:
        for name, bundle in bundles.items():
            ranker = open_ranker(bundle, options)
            added, _ = register_missing(ranker, dataset.catalogue.take(np.arange(listed_items)))
            summaries[name] = summarise(ranker, options, added)
            served = reranked(
                ranker, shown, chosen, since=ends[name], mode=options.mode, beam=options.beam
            )
            for position, (query, answer) in zip(chosen.tolist(), served, strict=True):
                orders[name].append([item.item_id for item in answer.items])
                if file and name == MODEL:
                    user_id, clicks = shown.lists["user_id"][position], shown.first_clicks[position]
                    write_list(file, query, answer, user_id=user_id, targets=clicks)
                advance(sum(map(len, orders.values())) / len(chosen) / len(bundles))
        if options.baselines:
            orders |= baseline_orders(shown, chosen)
    scores = score_lists(shown, chosen, orders)
    notes = list(bundle_notes(bundles[MODEL]))
    if not bundles[MODEL].manifest.shown.features:
        notes.append("The model was not fitted on shown lists; give --shown to `tigon train` too.")
    return Evaluation(
        verdict=f"On {len(chosen):,} later shown lists, {scores.verdict}",
        model=summaries[MODEL],
        against=summaries.get(OTHER),
        now="given",
        events="shown lists with a click, after the training data, in time order",
        available_targets=len(available),
        targets=scores.lists,
        users=scores.users,
        notes=notes,
        scores={},
        analyses=None,
        shown=scores,
    )
