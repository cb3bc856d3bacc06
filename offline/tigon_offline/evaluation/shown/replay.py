"""Has a model re-rank shown lists in time order, and scores where the first click lands."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.catalogue.live import NO_ROW
from tigon_models.query import Query, Recommendation
from tigon_models.ranker import Ranker
from tigon_offline.data.shown import ShownLog
from tigon_offline.evaluation.intervals import Values, mean_interval
from tigon_offline.evaluation.replay.scores import ratio
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.replay.walk import walk
from tigon_offline.evaluation.results import ListScores
from tigon_offline.evaluation.scores import MODEL, OTHER
from tigon_offline.evaluation.serving import answers

MRR, NDCG = "mrr", "ndcg"


def walk_lists(ranker: Ranker, shown: ShownLog, chosen: Ints, *, since: int) -> Iterator[Ints]:
    """Yield runs of the chosen lists, each once the ranker has counted what is strictly earlier.

    The ranker starts out knowing the events and the lists up to `since`. It stays changed.
    """
    visits, times, counted = Visits(shown.dataset), shown.timestamps[chosen], since
    item_indexes = ranker.catalogue.item_indexes
    indexes, revision = item_indexes.of_ids(visits.item_ids), None
    for run in walk(ranker, visits, times, since=since, live=True):
        if revision != ranker.catalogue.revision:  # as in the service, unknown items don't count
            revision = ranker.catalogue.revision
            known = np.where(item_indexes.rows(indexes) == NO_ROW, -1, indexes)
        until = int(times[run.start]) - 1
        shown.count(ranker.model.counts.shows, known, counted, until)
        counted = max(counted, until)
        yield chosen[run]


def reranked(
    ranker: Ranker, shown: ShownLog, chosen: Ints, *, since: int, **fields: object
) -> Iterator[tuple[Query, Recommendation]]:
    for run in walk_lists(ranker, shown, chosen, since=since):
        queries = [shown.query(position, **fields) for position in run.tolist()]
        yield from zip(queries, answers(ranker, queries), strict=True)


def score_lists(
    shown: ShownLog, chosen: Ints, orders: Mapping[str, Sequence[Sequence[str]]]
) -> ListScores:
    """`orders` has each system's order of each chosen list."""
    users, clicks = shown.users[chosen], [shown.first_clicks[each] for each in chosen.tolist()]
    values = {name: _accuracy(lists, clicks) for name, lists in orders.items()}
    baselines = (name for name in values if name not in (MODEL, OTHER))
    best = max(baselines, key=lambda name: values[name][MRR].mean(), default=None)
    to_best, to_other = (
        ratio(values[MODEL][MRR], values[name][MRR], users) if name and name in values else None
        for name in (best, OTHER)
    )
    return ListScores(
        lists=len(chosen),
        users=len(np.unique(users)),
        systems={
            system: {name: mean_interval(each, users) for name, each in metrics.items()}
            for system, metrics in values.items()
        },
        best_baseline=best,
        ratio=to_best,
        ratio_to_other=to_other,
    )


def _accuracy(lists: Sequence[Sequence[str]], clicks: Sequence[list[str]]) -> dict[str, Values]:
    """A clicked item that a system left out scores nothing."""
    reciprocals, gains = np.zeros(len(lists)), np.zeros(len(lists))
    for position, (order, clicked) in enumerate(zip(lists, clicks, strict=True)):
        if ranks := [rank for rank, item_id in enumerate(order, 1) if item_id in clicked]:
            reciprocals[position] = 1 / ranks[0]
            ideal = sum(1 / np.log2(rank + 2) for rank in range(len(clicked)))
            gains[position] = sum(1 / np.log2(rank + 1) for rank in ranks) / ideal
    return {MRR: reciprocals, NDCG: gains}
