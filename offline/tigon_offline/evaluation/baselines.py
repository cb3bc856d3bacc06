"""Simple recommenders that a model has to beat."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from tigon_models.arrays import Ints
from tigon_models.kernels.containers import best_first
from tigon_offline.data.dataset import Log
from tigon_offline.data.statistics import co_occurrence, recent_popularity
from tigon_offline.evaluation.cases import Cases

RECENT_ITEMS = 5
BASELINES = ("most popular", "recently popular", "co-occurrence")


def baseline_lists(
    name: str, training: Log, cases: Cases, *, k: int, exclude_seen: bool
) -> Iterator[list[str]]:
    """Yield one baseline's list for each case. `training` shares the cases' catalogue."""
    log, item_count = cases.dataset.log, len(cases.item_ids)
    training = training.interest()
    if name == "recently popular":
        popularity = recent_popularity(training, item_count)
    else:
        popularity = np.bincount(training.items, minlength=item_count).astype(np.float32)
    most_popular = best_first(popularity, item_count)
    affinity = None
    if name == "co-occurrence":
        counts = np.maximum(popularity, 1)
        pairs = co_occurrence(training, item_count)
        affinity = sparse.diags_array(counts**-0.5) @ pairs @ sparse.diags_array(counts**-0.25)
    for events in cases.histories():
        liked, ruled_out = log.liked(events)
        seen = set(log.items[liked].tolist() if exclude_seen else ()).union(ruled_out.tolist())
        rows = most_popular[: k + len(seen)].tolist()
        if affinity is not None and len(liked):
            rows = _votes(affinity, log, liked, k + len(seen)).tolist() + rows
        yield [cases.item_ids[row] for row in dict.fromkeys(rows) if row not in seen][:k]


def _votes(affinity: sparse.csr_array, log: Log, history: Ints, count: int) -> Ints:
    """Rank the neighbours of a history's newest items. A basket's lines count alike."""
    recent = history[history >= log.visit_starts[history[-RECENT_ITEMS:][0]]][::-1]
    ages = np.unique(-log.visit_starts[recent], return_inverse=True)[1] + 1
    spans = [slice(*affinity.indptr[row : row + 2]) for row in log.items[recent]]
    neighbours = np.concatenate([affinity.indices[span] for span in spans])
    votes = np.concatenate(
        [affinity.data[span] / age for age, span in zip(ages.tolist(), spans, strict=True)]
    )
    rows, slots = np.unique(neighbours, return_inverse=True)
    return np.asarray(rows[best_first(np.bincount(slots, votes).astype(np.float32), count)])
