from dataclasses import replace

import numpy as np
import pytest

from tigon_models.ranking.features.items import SessionTrends
from tigon_models.ranking.reranker import Mlp
from tigon_models.timestamps import DAY
from tigon_offline.reranking.examples import Example
from tigon_offline.reranking.fit import fit_reranker, refit_reranker
from tigon_offline.reranking.prior import unfitted_hybrid


def examples_of(count):
    """The target has the highest first feature if the second is set, and otherwise the lowest."""
    rng, examples = np.random.default_rng(0), []
    for number in range(count):
        values, flag = 1000 + 50 * rng.standard_normal(rng.integers(2, 9)), number % 2
        features = np.float32([values, np.full(len(values), flag), np.full(len(values), 7)])
        target = values.argmax() if flag else values.argmin()
        examples.append(Example(features, np.array([target]), 1, number))
    return examples


def test_it_learns_an_interaction_drops_a_constant_and_serves_unscaled_features():
    examples = examples_of(700)
    used, arrays = fit_reranker(examples[:500], [0, 0, 0], 0, lambda: False)
    assert used == [0, 1]
    hits = [Mlp(arrays)(e.features[used]).argmax() == e.targets[0] for e in examples[500:]]
    assert np.mean(hits) > 0.9
    beyond = np.float32([[1e4, 1e9], [1, 1]])
    assert len(set(Mlp(arrays)(beyond).tolist())) == 1


def with_noise(examples, size):
    """The third feature becomes noise, as a decayed count is: it may be all but zero."""
    rng = np.random.default_rng(1)
    return [
        replace(e, features=np.float32([*e.features[:2], size * rng.random(e.features.shape[1])]))
        for e in examples
    ]


@pytest.mark.parametrize(("fitted", "refitted"), [(1, 1e-12), (1e-12, 1), (0, 1e-12)])
def test_a_refit_survives_a_feature_that_barely_varied(fitted, refitted):
    examples = examples_of(900)
    _, arrays = fit_reranker(with_noise(examples[:500], fitted), [0, 0, 1e-3], 0, lambda: False)
    arrays = refit_reranker(with_noise(examples[500:700], refitted), arrays, 0, lambda: False)
    hits = [Mlp(arrays)(e.features).argmax() == e.targets[0] for e in with_noise(examples[700:], 1)]
    assert np.mean(hits) > 0.85


def test_too_few_examples_leave_the_prior():
    used, arrays = fit_reranker(examples_of(3), [2, 0, -1], 0, lambda: False)
    assert used == [0, 2]
    assert Mlp(arrays)(np.float32([[1, 5], [3, 1]])).tolist() == [-1, 9]


def test_a_log_of_dates_has_no_session_trends():
    by_second, by_day = (unfitted_hybrid((), resolution=each).features for each in (1, DAY))
    assert set(by_second) - set(by_day) == set(SessionTrends.names)


def test_it_stops_before_it_learns_few_examples_by_heart():
    """The prior has the one feature that matters, and the others are noise."""
    rng, prior = np.random.default_rng(0), np.eye(60)[0]
    features = rng.standard_normal((500, len(prior), 10), dtype=np.float32)
    targets = (features[:, 0] + rng.gumbel(size=(500, 10))).argmax(axis=1)
    examples = [Example(features[n], targets[[n]], 1, n) for n in range(100)]

    def later_loss(stops_early):
        _, arrays = fit_reranker(examples, prior, 0, lambda: False, stops_early=stops_early)
        scores = np.array([Mlp(arrays)(each) for each in features[100:]], dtype=float)
        return np.mean(np.log(np.exp(scores).sum(axis=1)) - scores[range(400), targets[100:]])

    assert later_loss(True) < np.log(10) < later_loss(False)  # that of a guess


def test_a_fit_that_holds_on_other_visits_goes_on_to_its_end():
    early, whole = (
        fit_reranker(examples_of(100), [0, 0, 0], 0, lambda: False, stops_early=each)[1]
        for each in (True, False)
    )
    np.testing.assert_equal(early, whole)
