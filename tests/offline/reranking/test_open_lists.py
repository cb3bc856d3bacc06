"""The correction of a re-ranker by clicks on its own lists."""

import numpy as np
import pytest

from tigon_models.ranking.reranker import Mlp
from tigon_models.ranking.scorers import weighted_sum
from tigon_offline.reranking.examples import Example
from tigon_offline.reranking.open_lists import corrected

FEATURES = ("cosine", "trend_7d", "own")
LOG_POSITIONS = np.log(np.arange(1, 11))


def after_updates(weights, tastes, updates):
    """Each day the model lists ten of 50 items, and a click goes by taste and by position."""
    rng, bounds = np.random.default_rng(0), np.full((3, 1), 4, dtype=np.float32)
    arrays = weighted_sum(weights) | {"lowest": -bounds, "highest": bounds}
    for _ in range(updates):
        network, examples = Mlp(arrays), []
        for values in rng.standard_normal((200, 3, 50), dtype=np.float32):
            listed = np.argsort(-(scores := network(values)))[:10]
            odds = tastes @ values[:, listed] - 0.5 * LOG_POSITIONS + rng.gumbel(size=10)
            features = np.vstack([values[:, listed], LOG_POSITIONS])
            offsets = scores[listed] - 0.5 * LOG_POSITIONS
            examples.append(Example(features, odds.argmax(keepdims=True), 1, 0, offsets=offsets))
        arrays = corrected(arrays, FEATURES, examples)
    return arrays["linear"]


def test_the_weights_move_from_what_was_listed_to_what_is_liked():
    cosine, trend, own = after_updates([0.1, 1, 0.3], np.array([1, 0, 0.3]), updates=8)
    assert (cosine, trend) == pytest.approx((1, 0), abs=0.25)
    assert own == pytest.approx(0.3)  # not among those that are corrected


def test_right_weights_stay_though_the_top_gets_the_clicks():
    weights = [0.6, 0.3, 0]
    assert after_updates(weights, np.array(weights), updates=4) == pytest.approx(weights, abs=0.2)
