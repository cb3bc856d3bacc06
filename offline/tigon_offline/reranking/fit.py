"""Fits the hybrid mode's weights on validation events, through the serving code."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from tigon_models.ranker import MAX_BATCH, Ranker
from tigon_models.ranking.fusion import PRIOR_WEIGHTS, Fusion
from tigon_models.ranking.plan import plan_query
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_offline.evaluation.cases import Cases

# The penalty on leaving the prior. The text and seen signals span one unit, the others several.
PENALTIES = np.array([5, 0.5, 0.05, 5, 5, 5, 5, 5])
MIN_COSINE_WEIGHT = 0.2

Doubles = NDArray[np.float64]


def fit_fusion(ranker: Ranker, cases: Cases, out_of_time: Callable[[], bool]) -> Fusion:
    """The cases' log must use the bundle's rows."""
    manifest, retriever = ranker.bundle.manifest, ranker.retriever
    lists: dict[bool, list[tuple[Doubles, int]]] = {False: [], True: []}
    streams = {
        knows_now: zip(
            cases.queries(gives_now=knows_now, mode="hybrid", exclude_seen=False, max_new_share=0),
            cases.dataset.log.items[cases.targets],
            strict=True,
        )
        for knows_now in lists
    }
    for _ in range(0, len(cases), MAX_BATCH):
        for knows_now, stream in streams.items():
            queries, targets = zip(*islice(stream, MAX_BATCH), strict=True)
            plans = [plan_query(query, ranker.catalogue, manifest) for query in queries]
            pools = retriever.pools(plans, Stopwatch({}))
            for plan, pool, target in zip(plans, pools, targets, strict=True):
                if len(found := np.flatnonzero(pool.rows == target)):
                    signals = retriever.signals(plan, pool).astype(np.float64)
                    lists[knows_now].append((signals, int(found[0])))
        if out_of_time():
            break
    weights, weights_with_now = fit_weights(lists[False]), fit_weights(lists[True])
    return replace(manifest.fusion, weights=weights, weights_with_now=weights_with_now)


def fit_weights(lists: Sequence[tuple[Doubles, int]]) -> list[float]:
    """Maximise the softmax likelihood of each list's target. The cosine's weight comes out as 1.

    Each list is its [signals, candidates] and its target's place.
    """
    prior = np.array(PRIOR_WEIGHTS)
    if not lists:
        return list(PRIOR_WEIGHTS)
    signals = np.concatenate([(each - each[:, [target]]).T for each, target in lists])
    lengths = [each.shape[1] for each, _ in lists]
    starts = np.cumsum(lengths) - lengths

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        scores = signals @ weights
        highest = np.maximum.reduceat(scores, starts)
        odds = np.exp(scores - np.repeat(highest, lengths))
        totals = np.add.reduceat(odds, starts)
        drift = weights - prior
        value = (highest + np.log(totals)).sum() + PENALTIES @ drift**2
        return value, (odds / np.repeat(totals, lengths)) @ signals + 2 * PENALTIES * drift

    bounds = [(MIN_COSINE_WEIGHT, None)] + [(None, None)] * (len(prior) - 1)
    weights = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    return [round(float(weight / weights[0]), 4) for weight in weights]
