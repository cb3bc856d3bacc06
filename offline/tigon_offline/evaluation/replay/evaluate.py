"""`tigon evaluate --replay`."""

from collections.abc import Iterator, Mapping
from typing import TextIO, get_args

import numpy as np
from threadpoolctl import threadpool_limits

from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.live import NO_ROW
from tigon_models.errors import InputError
from tigon_models.ranker import Ranker
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.held_out import later_targets
from tigon_offline.evaluation.listing import write_list
from tigon_offline.evaluation.models import name_of_other, open_ranker, scorable, summarise
from tigon_offline.evaluation.notes import bundle_notes
from tigon_offline.evaluation.options import EvaluationOptions
from tigon_offline.evaluation.replay.questions import WHOLE, draw_questions
from tigon_offline.evaluation.replay.run import Replay, Served
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.results import Counting, Evaluation
from tigon_offline.evaluation.scores import MODEL, OTHER
from tigon_offline.evaluation.verdict import replay_verdict
from tigon_offline.runtime.progress import Reporter

DEFAULT_VISITS = 3000


def evaluate_by_replay(
    bundles: Mapping[str, Bundle],
    dataset: Dataset,
    options: EvaluationOptions,
    file: TextIO | None,
    reporter: Reporter,
) -> Evaluation:
    """Two models are scored on the visits that come after the training data of both."""
    if options.analyses or options.seen != "both":
        flag = "--analyses" if options.analyses else "--seen"
        raise InputError(f"{flag}: doesn't apply to --replay; run it on its own")
    bundles = {name: scorable(bundle, dataset) for name, bundle in bundles.items()}
    dataset, later = later_targets(dataset, bundles[MODEL])
    later &= dataset.log.timestamps > max(map(_end_of_training, bundles.values()))
    if not later.any():
        raise InputError(
            "--replay: no returning user has a visit after the training data; "
            "give newer events, or train with --split time"
        )
    visits = Visits(dataset)
    questions = draw_questions(visits, later, options.max_targets or DEFAULT_VISITS, by_type=True)
    replay = Replay(visits, questions, options.mode, options.beam)
    counted = dataset.log.timestamps <= _end_of_training(bundles[MODEL])
    exclude_seen = bundles[MODEL].manifest.defaults.exclude_seen

    found, summaries, item_ids = {}, {}, set(visits.item_ids)
    for counts in get_args(Counting):
        live = counts == "live"
        lists: list[dict[str, list[int]]] = [{} for _ in questions]
        with threadpool_limits(options.threads), reporter.stage(f"Replay, {counts}") as advance:
            for number, (name, bundle) in enumerate(bundles.items()):
                ranker = open_ranker(bundle, options)
                lacked = _lacking(ranker, visits)
                served = replay.serve(ranker, since=_end_of_training(bundle), live=live)
                for position, each in enumerate(served):
                    lists[position][name] = replay.rows(each[2])
                    if file and name == MODEL:
                        _write(file, visits, each, counts)
                    advance((number + position / len(questions)) / len(bundles))
                summaries[name] = summarise(ranker, options, lacked - _lacking(ranker, visits))
                item_ids.update(ranker.catalogue.item_ids)
            if options.baselines:
                simple = replay.baselines(counted, live=live, exclude_seen=exclude_seen)
                lists = [own | others for own, others in zip(lists, simple, strict=True)]
            scores = replay.score(lists)
            if live:
                verdict = replay_verdict(scores[WHOLE], name_of_other(bundles))
            found[counts] = {name: each.summary(len(item_ids)) for name, each in scores.items()}
    return Evaluation(
        verdict=verdict,
        model=summaries[MODEL],
        against=summaries.get(OTHER),
        now="given",
        events="returning users' visits after the training data, in time order",
        available_targets=len(visits.among(later)),
        targets=found["live"][WHOLE].visits,
        users=found["live"][WHOLE].users,
        notes=list(_notes(bundles, dataset)),
        scores={},
        analyses=None,
        replay=found,
    )


def _end_of_training(bundle: Bundle) -> int:
    return int(bundle.manifest.trained_on["last_timestamp"])


def _lacking(ranker: Ranker, visits: Visits) -> int:
    return int(np.count_nonzero(ranker.catalogue.rows_of(visits.item_ids) == NO_ROW))


def _write(file: TextIO, visits: Visits, served: Served, counts: Counting) -> None:
    question, query, answer = served
    write_list(
        file,
        query,
        answer,
        counts=counts,
        group=question.group,
        user_id=visits.dataset.log.user_ids[visits.user(question.visit)],
        targets=[visits.item_ids[row] for row in question.targets],
    )


def _notes(bundles: Mapping[str, Bundle], dataset: Dataset) -> Iterator[str]:
    log = dataset.log
    for name, bundle in bundles.items():
        notes, manifest = list(bundle_notes(bundle)), bundle.manifest
        found = np.count_nonzero(log.timestamps <= _end_of_training(bundle))
        if found < manifest.trained_on["events"]:
            notes.append(
                f"The log has {found:,} events up to the end of training where the model had "
                f"{manifest.trained_on['events']:,}, so histories are shorter and baselines weaker "
                "than they should be: give the whole log, with the same input flags."
            )
        if len(log.type_names) > 1 and not set(log.type_names) <= set(manifest.events.types):
            notes.append("Event types that the model never saw are asked for without `predict`.")
        if manifest.embedding.kind == "given" and dataset.catalogue.embeddings is None:
            notes.append("New items can't be registered without their embeddings: give --items.")
        yield from (note if name == MODEL else f"Other model: {note}" for note in notes)
