"""The counted sources and the re-ranker in plain NumPy. A source gives each row its strength."""

import math
from collections import Counter

import numpy as np

from tests.support.reference.features import read_pairs


def own_items(table):
    """Return the newest eligible rows, and each one's strength as a favourite."""
    history, strengths = table.request.history, Counter()
    events = np.flatnonzero(table.request.constraints.eligible[history.rows])
    for event in events:
        strengths[history.rows[event]] += 0.97 ** (history.visits[-1] - history.visits[event]) + 0.1
    return history.rows[events[::-1]][: 80 if len(events) <= 80 else 20], strengths


def neighbours(table, model):
    recency, votes = table.request.history.recent.weights[1], Counter()
    for (items, weights), depth in zip(read_pairs(table, model), (None, 48), strict=True):
        for voter in np.flatnonzero(recency > recency.max() / 10):
            strengths = weights[voter, :depth] @ [1, 0.5, 1]
            rows = model.catalogue.item_indexes.rows(items[voter, :depth])
            for row, strength in zip(rows, strengths, strict=True):
                if strength and row in table.request.constraints.eligible:
                    votes[row] += recency[voter] * strength / (strengths.sum() + 5)
    return votes


def trending(table, model):
    if table.request.history.moment < model.counts.log_end:
        return []
    rows = model.catalogue.item_indexes.rows(model.counts.trends.leaders())
    eligible = table.request.constraints.eligible
    leaders = zip(rows, (8, 15, 15, 10, 15, 8, 0), strict=True)
    return list(dict.fromkeys(row for each, n in leaders for row in each[eligible[each]][:n]))


def mlp(arrays, values):
    values = values.clip(arrays["lowest"], arrays["highest"])
    hidden = np.maximum(arrays["first"] @ values + arrays["first_bias"], 0)
    hidden = np.maximum(arrays["second"] @ hidden + arrays["second_bias"], 0)
    return arrays["output"] @ hidden + arrays["linear"] @ values


def reranker(table, model):
    features, manifest, hybrid = table.features, model.manifest, model.manifest.hybrid
    scores = mlp(model.bundle.arrays("reranker"), features.values[: len(hybrid.features)])
    shifts = features["trend_shift"]
    scores += 16 * (shifts - shifts.clip(*hybrid.shift_range)) + features["item_approval"]
    content = features["cosine"] + 2 * features["text_recent"]
    new = features["has_no_events"] > 0
    cold = table.request.constraints.eligible.mask()[manifest.warm_count :].sum()
    crowding = math.log(max(cold / max(0.05 * manifest.warm_count, 10), 1))
    ranks = (-content[new]).argsort(kind="stable").argsort()
    calibrated = content[new] + hybrid.cold_offset - crowding - np.log(ranks + 1)
    if (others := ~new & (features["own"] == 0)).any():
        quantiles = np.sort(content[others])
        beyond = calibrated - calibrated.clip(quantiles[0], quantiles[-1])
        calibrated = np.interp(calibrated, quantiles, np.sort(scores[others])) + beyond
    scores[new] = calibrated + features["item_approval"][new]
    scores[features["has_no_start"] > 0] = scores.min() - 1
    return scores
