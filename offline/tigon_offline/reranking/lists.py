"""Fits, on shown lists, the re-ranker of given candidates and the weights of the feedback."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.bundle.files import Bundle
from tigon_models.bundle.manifest import ShownWeights
from tigon_models.ranker import Ranker
from tigon_models.ranking.shown.given import FEATURES, MAIN_FEATURES, ORDER_FEATURES, PRIOR_WEIGHTS
from tigon_models.ranking.shown.ignored import MOST_LOOKS
from tigon_offline.data.shown import ShownLog
from tigon_offline.evaluation.shown.replay import walk_lists
from tigon_offline.reranking.examples import Example
from tigon_offline.reranking.fit import fit_reranker, refit_reranker
from tigon_offline.reranking.softmax import fit_softmax

MIN_LISTS = 100
MANY_LISTS = 2000  # with fewer, the network reads only the main features, and overfits less
PRIOR_LISTS = 20  # as many as the default weights are worth
DISCOUNTS, CLICK_RATES = (0.1, 3.0), (0.0, 1.5)
_ORDER = [FEATURES.index(name) for name in ORDER_FEATURES]


def collect_lists(
    ranker: Ranker, shown: ShownLog, chosen: Ints, since: int, out_of_time: Callable[[], bool]
) -> Iterator[Example]:
    for run in walk_lists(ranker, shown, chosen, since=since):
        if out_of_time():
            return
        for position in run.tolist():
            given, clicks = ranker.given_list(shown.query(position)), shown.first_clicks[position]
            if targets := [i for i, item_id in enumerate(given.item_ids) if item_id in clicks]:
                yield Example(given.values, np.array(targets), len(targets), position)


def fit_lists(
    examples: Sequence[Example], parent: Bundle | None, seed: int, out_of_time: Callable[[], bool]
) -> tuple[ShownWeights, dict[str, Floats]]:
    """An update starts from its `parent`'s, and keeps them if it has too few new lists."""
    weights = parent.manifest.shown if parent else ShownWeights()
    arrays = parent.arrays("list_reranker") if parent else {}
    if len(examples) < MIN_LISTS:
        return weights, arrays
    weights, has_many = _fit_weights(examples, weights), len(examples) >= MANY_LISTS
    examples = [*examples, *map(_unranked, examples)]
    if weights.features:
        inputs = [FEATURES.index(name) for name in weights.features]
        examples = [replace(each, features=each.features[inputs]) for each in examples]
        return weights, refit_reranker(examples, arrays, seed, out_of_time)
    count = len(FEATURES) if has_many else MAIN_FEATURES
    examples = [replace(each, features=each.features[:count]) for each in examples]
    prior = [PRIOR_WEIGHTS.get(name, 0.0) for name in FEATURES[:count]]
    used, arrays = fit_reranker(examples, prior, seed, out_of_time)
    return replace(weights, features=[FEATURES[each] for each in used]), arrays


def _unranked(example: Example) -> Example:
    features = example.features.copy()
    features[_ORDER] = 0
    return replace(example, features=features)


def _fit_weights(examples: Sequence[Example], start: ShownWeights) -> ShownWeights:
    """Fit the two terms by a softmax over each list, beside the score and the position."""
    names = "discount", "click_lift", "score", "popularity", "given_rank", "own_recency"
    rows = [FEATURES.index(name) for name in names]
    values = np.concatenate([each.features[rows] for each in examples], axis=1, dtype=np.float64)
    values[0] = np.minimum(np.expm1(values[0]), MOST_LOOKS)
    prior = np.array([-ShownWeights.discount, ShownWeights.click_rate, 1, 1, 0, 0])
    discount, click_rate, *_ = fit_softmax(values, examples, prior, PRIOR_LISTS)
    return replace(
        start,
        discount=float(np.clip(-discount, *DISCOUNTS)),
        click_rate=float(np.clip(click_rate, *CLICK_RATES)),
    )
