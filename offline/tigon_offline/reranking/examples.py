"""The lists that the re-ranker learns from, made by the serving code on visits it hasn't seen."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.kinds import Kind
from tigon_models.ranker import Ranker
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.request import read_request
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.replay.walk import walk

# A visit is asked about for its own rare types, and this often for each other type.
OTHER_TYPE_SHARE = 0.12
# What a user dislikes within so many events of a visit is a hard negative: in the loss, it weighs
# as much as so many other candidates.
DISLIKE_HORIZON, DISLIKE_WEIGHT = 20, 30.0
WITHOUT_CONTEXT = 7  # one visit in so many is asked about without its context


@dataclass(frozen=True, slots=True)
class Example:
    features: Floats  # [features, candidates]
    targets: Ints  # positions among the candidates
    target_count: int  # with those that no source found
    visit: int
    gains: Floats | float = 1.0  # of the targets
    offsets: Floats | float = 0.0  # added to the candidates' scores in the loss


class Question(NamedTuple):
    """One way to ask about one visit."""

    visit: int
    gives_now: bool
    exclude_seen: bool
    predict: int | None
    target: int  # that visit, or the first from it on that has the predicted type


def draw_questions(
    visits: Visits, chosen: Ints, most: int, *, now_share: float, repeats: bool, seed: int
) -> list[Question]:
    """Ask about visits in each way that requests do, in time order.

    Where users repeat items, a visit is asked about with them and without. Elsewhere a few
    questions keep them in, which teaches the re-ranker to put them last.
    """
    log, rng = visits.dataset.log, np.random.default_rng(seed)
    upcoming: dict[int, dict[int, int]] = defaultdict(dict)  # by user, each type's next visit
    questions = []
    for visit in reversed(chosen.tolist()):
        ways = (False, True) if repeats else (bool(rng.random() > 0.1),)
        targets: dict[int | None, int] = {None: visit}
        if log.types is not None and len(log.type_names) > 1:
            nexts = upcoming[visits.user(visit)]
            nexts |= dict.fromkeys(log.types[visits.events(visit)].tolist(), visit)
            for kind, target in nexts.items():
                if (kind and target == visit) or rng.random() < OTHER_TYPE_SHARE:
                    targets[kind] = target
        questions += [
            Question(visit, bool(rng.random() < now_share), way, kind, target)
            for way in ways
            for kind, target in targets.items()
        ]
    drawn = np.sort(rng.permutation(len(questions))[:most])
    return [questions[position] for position in drawn[::-1]]


def collect_examples(
    ranker: Ranker,
    visits: Visits,
    questions: list[Question],
    *,
    since: int,
    live: bool,
    out_of_time: Callable[[], bool],
) -> Iterator[Example]:
    """The log's items must be the bundle's rows. A list without a target teaches nothing."""
    log, model, stages = visits.dataset.log, ranker.model, ranker.stages["hybrid"]
    inputs = len(ranker.bundle.manifest.hybrid.features)
    times = log.timestamps[[question.visit for question in questions]]
    for run in walk(ranker, visits, times, since=since, live=live):
        if out_of_time():
            return
        asked = []
        for each in questions[run]:
            if not len(events := _targets(visits, each)):
                continue
            query = visits.query(
                each.visit,
                gives_now=each.gives_now,
                exclude_seen=each.exclude_seen,
                predict=None if each.predict is None else log.type_names[each.predict],
                mode="hybrid",
                context=log.context_of(each.visit) if each.visit % WITHOUT_CONTEXT else None,
            )
            if len((request := read_request(query, model)).history.rows):
                asked.append((each.visit, events, request))
        if not asked:
            continue
        requests = [request for *_, request in asked]
        encoding = model.engine.encode(network_input([each.history for each in requests], model))
        tables = stages.candidates(requests, encoding, Stopwatch({}), scores=False)
        for (visit, events, _), table in zip(asked, tables, strict=True):
            if set(log.items[events].tolist()).isdisjoint(table.rows.tolist()):
                continue
            features = stages.pipeline.features(table)
            rows = table.rows[known := features["has_no_events"] == 0]
            targets, found = np.nonzero(rows[:, None] == log.items[events])
            if len(targets):
                offsets = features["item_approval"][known]
                offsets[np.isin(rows, _disliked_soon(visits, visit))] += math.log(DISLIKE_WEIGHT)
                values, gains = features.values[:inputs, known], log.gains[events[found]]
                yield Example(values, targets, len(events), visit, gains, offsets)


def _targets(visits: Visits, question: Question) -> Ints:
    """Return one event for each item that answers a question."""
    log, events = visits.dataset.log, visits.events(question.target)
    if question.predict is not None and log.types is not None:
        events = events[log.types[events] == question.predict]
    by_row = dict(zip(log.items[events].tolist(), events.tolist(), strict=True))
    unwanted = _disliked_soon(visits, question.visit).tolist()
    if question.exclude_seen:
        unwanted += log.items[visits.history(question.visit)].tolist()
    return np.array([by_row[row] for row in sorted(by_row.keys() - unwanted)], dtype=np.int64)


def _disliked_soon(visits: Visits, visit: int) -> Ints:
    log = visits.dataset.log
    events = slice(visit, min(visit + DISLIKE_HORIZON, log.offsets[visits.user(visit) + 1]))
    return np.asarray(log.items[events][log.each_kind[events] == Kind.DISLIKE])
