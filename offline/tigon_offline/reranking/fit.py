"""Fits the hybrid mode's weights on validation events, through the serving code."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from tigon_models.bundle.manifest import Hybrid
from tigon_models.ranker import MAX_BATCH, Ranker
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.request import read_request
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_offline.evaluation.cases import Cases

# The penalty on leaving the prior. Two features span one unit, the others several.
PENALTY, PENALTIES = 5, {"text": 0.5, "seen": 0.05}
MIN_COSINE_WEIGHT = 0.2

Doubles = NDArray[np.float64]


def fit_hybrid(ranker: Ranker, cases: Cases, out_of_time: Callable[[], bool]) -> Hybrid:
    """The cases' log must use the bundle's rows."""
    hybrid, model, stages = ranker.bundle.manifest.hybrid, ranker.model, ranker.stages["hybrid"]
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
            requests = [read_request(query, model) for query in queries]
            encoding = model.engine.encode(network_input([r.history for r in requests], model))
            tables = stages.candidates(requests, encoding, Stopwatch({}))
            for table, target in zip(tables, targets, strict=True):
                if len(found := np.flatnonzero(table.rows == target)):
                    features = stages.features(table).values.astype(np.float64)
                    lists[knows_now].append((features, int(found[0])))
        if out_of_time():
            break
    weights, weights_with_now = (fit_weights(each, hybrid) for each in lists.values())
    return replace(hybrid, weights=weights, weights_with_now=weights_with_now)


def fit_weights(lists: Sequence[tuple[Doubles, int]], start: Hybrid) -> list[float]:
    """Maximise the softmax likelihood of each list's target. The cosine's weight comes out as 1.

    Each list is its [features, candidates] and its target's place.
    """
    prior = np.array(start.weights)
    penalties = np.array([PENALTIES.get(name, PENALTY) for name in start.features])
    if not lists:
        return list(start.weights)
    features = np.concatenate([(each - each[:, [target]]).T for each, target in lists])
    lengths = [each.shape[1] for each, _ in lists]
    starts = np.cumsum(lengths) - lengths

    def loss(weights: Doubles) -> tuple[float, Doubles]:
        scores = features @ weights
        highest = np.maximum.reduceat(scores, starts)
        odds = np.exp(scores - np.repeat(highest, lengths))
        totals = np.add.reduceat(odds, starts)
        drift = weights - prior
        value = (highest + np.log(totals)).sum() + penalties @ drift**2
        return value, (odds / np.repeat(totals, lengths)) @ features + 2 * penalties * drift

    bounds = [(MIN_COSINE_WEIGHT, None)] + [(None, None)] * (len(prior) - 1)
    weights = minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x
    return [round(float(weight / weights[0]), 4) for weight in weights]
