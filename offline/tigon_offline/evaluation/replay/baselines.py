"""What a few lines of counting would list for each visit."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.timestamps import DAY, HOUR, MINUTE
from tigon_offline.data.statistics import recent_half_life
from tigon_offline.evaluation.evaluation_set import K
from tigon_offline.evaluation.replay.counting import CoOccurrence, Scores, Trend, highest
from tigon_offline.evaluation.replay.questions import NEW, Question
from tigon_offline.evaluation.replay.visits import Visits

BUY_AGAIN = ("buy again, most bought", "buy again, most recent", "buy again, blended")
MOST_BOUGHT, MOST_RECENT, BLENDED = BUY_AGAIN
NOT_YET = "seen, not yet this type"
TRENDS = {
    "trending, 15 minutes": 15 * MINUTE,
    "trending, 1 hour": HOUR,
    "trending, 3 hours": 3 * HOUR,
    "trending, 1 day": DAY,
    "trending, 7 days": 7 * DAY,
    "trending, 45 days": 45 * DAY,
}
TOP_UP = "recently popular"
RECENT_EVENTS = 10
VISIT_DECAY = 0.9

Ranking = tuple[Ints, Scores]  # rows in any order, and their scores


class Baselines:
    """They start from the `counted` events. If `live`, they count the others as time passes."""

    def __init__(self, visits: Visits, counted: Mask, *, live: bool, exclude_seen: bool) -> None:
        self._visits, self._exclude_seen = visits, exclude_seen
        log, item_count = visits.dataset.log, len(visits.dataset.catalogue)
        stream = np.flatnonzero(log.is_interest & (counted | live))
        stream = stream[log.timestamps[stream].argsort(kind="stable")]
        items, self._times = log.items[stream], log.timestamps[stream]
        self._known = int(np.count_nonzero(counted[stream]))
        recent = recent_half_life(self._times[: self._known]) if self._known else DAY
        self._trends = {
            name: Trend(items, self._times, item_count, half_life)
            for name, half_life in ({"most popular": math.inf, TOP_UP: recent} | TRENDS).items()
        }
        self._pairs = CoOccurrence(log, stream, item_count)
        self._any, self._unseen = (np.ones(item_count, dtype=np.bool_) for _ in range(2))

    def lists(self, questions: Iterable[Question]) -> Iterator[dict[str, list[int]]]:
        """Yield each baseline's rows for each of the questions, which are in time order."""
        log = self._visits.dataset.log
        for visit, asked in groupby(questions, lambda question: question.visit):
            self._count_before(int(log.timestamps[visit]))
            history = self._visits.history(visit)
            events, ruled_out = log.liked(history)
            own, neighbours = self._own(events), self._neighbours(events)
            self._unseen[log.items[events]] = self._unseen[ruled_out] = self._any[ruled_out] = False
            for question in asked:
                yield self._answer(question, events, own, neighbours)
            self._unseen[log.items[history]] = self._any[ruled_out] = True

    def _count_before(self, time: int) -> None:
        """For a visit among the counted events, only the trends go back to its moment."""
        earlier = int(self._times.searchsorted(time))
        for name, trend in self._trends.items():
            trend.count_to(earlier if name in TRENDS else max(earlier, self._known))
        self._pairs.count_to(max(earlier, self._known))

    def _own(self, events: Ints) -> dict[str, Ranking]:
        """Ties are common, as between a basket's lines. What sells now wins them."""
        log = self._visits.dataset.log
        visits = log.visit_starts[events[::-1]]
        ages = np.cumsum(np.diff(visits, prepend=visits[:1]) != 0)
        rows, newest, slots = np.unique(
            log.items[events[::-1]], return_index=True, return_inverse=True
        )
        sales = self._trends["trending, 7 days"].counts(rows)
        bought = np.bincount(slots) + sales / (sales.max(initial=0) + 1)
        return {
            MOST_BOUGHT: (rows, bought),
            MOST_RECENT: (rows, bought / (len(events) + 1) - ages[newest]),
            BLENDED: (rows, np.bincount(slots, VISIT_DECAY**ages) * (1 + sales) ** 0.25),
        }

    def _neighbours(self, events: Ints) -> dict[str, Ranking]:
        """A basket's lines vote alike, and an older visit's count for less."""
        if not len(events):
            nothing = events, np.zeros(0)
            return {"co-occurrence": nothing, "co-occurrence, last visit": nothing}
        log = self._visits.dataset.log
        recent = events[events >= log.visit_starts[events[-RECENT_EVENTS:][0]]]
        visits, rows = log.visit_starts[recent], log.items[recent]
        ages = np.unique(-visits, return_inverse=True)[1] + 1
        votes = self._pairs.votes(rows, 1 / ages)
        last = rows[ages == 1]
        last_votes = (
            votes if len(last) == len(rows) else self._pairs.votes(last, np.ones(len(last)))
        )
        return {"co-occurrence": votes, "co-occurrence, last visit": last_votes}

    def _answer(
        self,
        question: Question,
        events: Ints,
        own: dict[str, Ranking],
        neighbours: dict[str, Ranking],
    ) -> dict[str, list[int]]:
        log = self._visits.dataset.log
        allowed = self._unseen if self._exclude_seen or question.group == NEW else self._any
        rankings = {name: _among(each, allowed[each[0]]) for name, each in neighbours.items()}
        if question.group != NEW:
            rankings |= own
        if question.event_type is not None and log.types is not None:
            done = log.items[events[log.types[events] == question.event_type]]
            rankings[NOT_YET] = _among(own[MOST_RECENT], ~np.isin(own[MOST_RECENT][0], done))
        lists = {name: trend.top(K, allowed).tolist() for name, trend in self._trends.items()}
        for name, ranking in rankings.items():
            lists[name] = list(dict.fromkeys(highest(*ranking, K).tolist() + lists[TOP_UP]))[:K]
        return lists


def _among(ranking: Ranking, kept: Mask) -> Ranking:
    return ranking[0][kept], ranking[1][kept]
