"""Puts the same questions to models and baselines, and scores their lists."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from tigon_models.arrays import Mask
from tigon_models.query import Mode, Query, Recommendation
from tigon_models.ranker import Ranker
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.replay.baselines import Baselines
from tigon_offline.evaluation.replay.questions import NEW, WHOLE, Question
from tigon_offline.evaluation.replay.scores import (
    DEAD_STOCK,
    DeadStock,
    VisitScores,
    accuracy,
    as_tables,
)
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.replay.walk import walk
from tigon_offline.evaluation.scores import MODEL
from tigon_offline.evaluation.serving import answers

Served = tuple[Question, Query, Recommendation]


@dataclass(frozen=True)
class Replay:
    visits: Visits
    questions: Sequence[Question]  # in time order
    mode: Mode | None = None
    beam: int | None = None
    k: int = K  # `score` reads only the first K

    def serve(
        self,
        ranker: Ranker,
        *,
        since: int,
        live: bool,
        skip: Callable[[Question], bool] = lambda question: False,
    ) -> Iterator[Served]:
        """Yield the answers of a ranker that knows the events up to `since`. It stays changed."""
        times = self.visits.dataset.log.timestamps[[each.visit for each in self.questions]]
        for run in walk(ranker, self.visits, times, since=since, live=live):
            asked = [each for each in self.questions[run] if not skip(each)]
            queries = [self._query(each, ranker) for each in asked]
            yield from zip(asked, queries, answers(ranker, queries), strict=True)

    def baselines(
        self, counted: Mask, *, live: bool, exclude_seen: bool
    ) -> list[dict[str, list[int]]]:
        baselines = Baselines(self.visits, counted, live=live, exclude_seen=exclude_seen)
        return list(baselines.lists(self.questions))

    def rows(self, answer: Recommendation) -> list[int]:
        return [self._rows[item.item_id] for item in answer.items]

    def score(self, lists: Sequence[Mapping[str, list[int]]]) -> dict[str, VisitScores]:
        """Score each question's lists, which are by system, and return them by group."""
        log = self.visits.dataset.log
        groups: dict[str, list[int]] = defaultdict(list)
        for position, question in enumerate(self.questions):
            groups[question.group].append(position)
        scores = {}
        for name in sorted(groups, key=lambda name: (name != WHOLE, name != NEW, name)):
            asked = [self.questions[position] for position in groups[name]]
            visits, targets = np.array([q.visit for q in asked]), [q.targets for q in asked]
            tables = as_tables([lists[position] for position in groups[name]])
            values = {
                system: accuracy(rows, targets)
                | {DEAD_STOCK: self.dead_stock.share(rows, log.timestamps[visits])}
                for system, rows in tables.items()
            }
            users = log.offsets.searchsorted(visits, "right") - 1
            scores[name] = VisitScores(visits, users, tables, values)
        return scores

    def visit_scores(
        self, ranker: Ranker, *, live: bool, baselines: bool = True
    ) -> dict[str, VisitScores]:
        """Replay one freshly opened ranker from the end of its training data."""
        manifest = ranker.bundle.manifest
        since = manifest.trained_on["last_timestamp"]
        served = self.serve(ranker, since=since, live=live)
        lists = [{MODEL: self.rows(answer)} for _, _, answer in served]
        if baselines:
            counted = self.visits.dataset.log.timestamps <= since
            simple = self.baselines(counted, live=live, exclude_seen=manifest.defaults.exclude_seen)
            lists = [own | others for own, others in zip(lists, simple, strict=True)]
        return self.score(lists)

    @cached_property
    def dead_stock(self) -> DeadStock:
        return DeadStock(self.visits.dataset.log)

    @cached_property
    def _rows(self) -> dict[str, int]:
        """An item that only a model has gets a row past the log's catalogue."""
        item_ids = self.visits.item_ids
        return defaultdict(count(len(item_ids)).__next__, zip(item_ids, count()))

    def _query(self, question: Question, ranker: Ranker) -> Query:
        types, predict = ranker.bundle.manifest.events.types, None
        if question.event_type is not None and len(types) > 1:
            predict = self.visits.dataset.log.type_names[question.event_type]
        return self.visits.query(
            question.visit,
            k=self.k,
            mode=self.mode,
            beam=self.beam,
            exclude_seen=True if question.group == NEW else None,
            predict=predict if predict in types else None,
        )
