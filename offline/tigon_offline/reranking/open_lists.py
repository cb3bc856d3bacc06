"""Corrects a re-ranker's weights by the clicks on lists like its own.

As a visit, such a click teaches a model to rank as it already does, since only the listed items
could be clicked. Against the other items of its list, and allowing for position, it shows which
features the model trusts too much or too little.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.ranker import Ranker
from tigon_models.ranking.network_input import network_input
from tigon_models.ranking.request import read_request
from tigon_models.ranking.stopwatch import Stopwatch
from tigon_offline.data.shown import ShownLog
from tigon_offline.evaluation.shown.replay import walk_lists
from tigon_offline.reranking.examples import Example
from tigon_offline.reranking.softmax import fit_softmax

# A few of each kind, since a day may bring only dozens of clicks.
CORRECTED = (
    *("cosine", "generator", "text_last", "text_recent", "text_older"),
    *("pairs_after_recent", "trend_1d", "trend_7d", "trend_shift", "silence"),
)
# Of a list's items, among the request's own candidates. A search page has far fewer, and says
# nothing of how to rank the rest.
MIN_SHARE = 0.7
PRIOR_LISTS = 100  # as many as the present weights are worth
POSITION_PRIOR_LISTS = 5


def collect_open_lists(
    ranker: Ranker, shown: ShownLog, chosen: Ints, since: int, out_of_time: Callable[[], bool]
) -> Iterator[Example]:
    """An example has the re-ranker's features and then the logarithm of the position."""
    model, stages = ranker.model, ranker.stages["hybrid"]
    inputs, weights = len(model.manifest.hybrid.features), model.manifest.shown
    for run in walk_lists(ranker, shown, chosen, since=since):
        if out_of_time():
            return
        for each in run.tolist():
            query = shown.query(each)
            item_ids, offset = query.candidates or (), shown.lists["offset"][each]
            unbound = replace(query, candidates=None, candidates_ranked=False, exclude_seen=None)
            if not len((request := read_request(unbound, model)).history.rows):
                continue
            encoding = model.engine.encode(network_input([request.history], model))
            (table,) = stages.candidates([request], encoding, Stopwatch({}))
            positions, found = np.nonzero(ranker.catalogue.rows_of(item_ids)[:, None] == table.rows)
            if len(found) < MIN_SHARE * len(item_ids):
                continue
            scored = table.features["has_no_events"][found] == 0  # by the network
            positions, found = positions[scored], found[scored]
            is_click = [item_ids[at] in shown.first_clicks[each] for at in positions.tolist()]
            if len(targets := np.flatnonzero(is_click)):
                log_positions = np.log1p(offset + positions, dtype=np.float32)
                offsets = table.scores[found] - model.counts.shows.position_bias * log_positions
                offsets += weights.click_rate * model.counts.click_lifts(table.items[found])
                values = np.vstack([table.features.values[:inputs, found], log_positions])
                yield Example(values, targets, len(targets), each, offsets=offsets)


def corrected(
    arrays: Mapping[str, Floats], features: Sequence[str], examples: Sequence[Example]
) -> dict[str, Floats]:
    """Return a fitted re-ranker's arrays, with its weighted sum moved towards the clicks."""
    lowest, highest = arrays["lowest"], arrays["highest"]
    rows = [n for n, name in enumerate(features) if name in CORRECTED and np.isfinite(lowest[n, 0])]
    values = np.concatenate([each.features for each in examples], axis=1, dtype=np.float64)
    scale = (highest - lowest)[rows] / 8  # about a standard deviation among all candidates
    inputs = np.vstack([values[rows].clip(lowest[rows], highest[rows]) / scale, values[-1]])
    precisions = np.append(np.full(len(rows), PRIOR_LISTS), POSITION_PRIOR_LISTS)
    steps = fit_softmax(inputs, examples, np.zeros(len(inputs)), precisions)
    linear = arrays["linear"].copy()
    linear[rows] += steps[:-1] / scale[:, 0]
    return {**arrays, "linear": linear}
