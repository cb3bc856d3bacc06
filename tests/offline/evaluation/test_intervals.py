import numpy as np
import pytest
from scipy.stats import binomtest

from tigon_offline.evaluation.intervals import mean_interval, paired_bootstrap
from tigon_offline.evaluation.metrics import MISSED, ndcg, recall, target_ranks


def test_metrics_of_known_ranks():
    ranks = target_ranks([["a", "b", "c"]] * 3, ["a", "c", "z"])
    assert ranks.tolist() == [0, 2, MISSED]
    assert recall(ranks, 2).tolist() == [1, 0, 0]
    assert ndcg(ranks, 3).tolist() == [1, 0.5, 0]


@pytest.mark.parametrize(("hits", "count"), [(0, 40), (3, 40), (40, 40), (150, 2000), (1, 1)])
def test_with_one_target_a_user_the_interval_is_wilsons(hits, count):
    found = mean_interval((np.arange(count) < hits).astype(float), np.arange(count))
    wilson = binomtest(hits, count).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx((wilson.low, wilson.high), abs=1e-6)


def test_copies_of_a_users_target_add_no_certainty():
    values, users = (np.arange(200) < 30).astype(float), np.arange(200)
    other = np.roll(values, 10) * (users % 7 > 0)
    once, copied = mean_interval(values, users), mean_interval(values.repeat(9), users.repeat(9))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))
    once = paired_bootstrap(values, other, users)
    copied = paired_bootstrap(values.repeat(9), other.repeat(9), users.repeat(9))
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_intervals_cover_the_true_mean_of_users_who_differ():
    rng, covered = np.random.default_rng(0), []
    for _ in range(600):
        users = np.arange(80).repeat(rng.integers(1, 12, 80))
        hits = rng.random(len(users)) < rng.beta(0.5, 2, 80)[users]
        found = mean_interval(hits * rng.choice([1, 0.5], len(users)), users)
        covered.append(found.low <= 0.2 * 0.75 <= found.high)
    assert 0.92 < np.mean(covered) < 0.98


def test_the_paired_bootstrap_equals_resampling_users_one_by_one():
    rng = np.random.default_rng(1)
    users = np.arange(150).repeat(rng.integers(1, 5, 150))
    second = (rng.random(len(users)) < 0.4).astype(float)
    first = np.where(rng.random(len(users)) < 0.2, 1, second)
    gains, bases, sizes = (np.bincount(users, each) for each in (first - second, second, None))
    drawn = rng.integers(150, size=(4000, 150))

    found = paired_bootstrap(first, second, users)
    assert found.value == pytest.approx(first.mean() - second.mean())
    plain = np.quantile(gains[drawn].sum(1) / sizes[drawn].sum(1), [0.025, 0.975])
    assert (found.low, found.high) == pytest.approx(plain, abs=0.004)
    plain = np.quantile(gains[drawn].sum(1) / bases[drawn].sum(1), [0.025, 0.975])
    assert (found.relative.low, found.relative.high) == pytest.approx(plain, abs=0.015)


def test_a_gain_over_nothing_has_no_relative_size():
    assert paired_bootstrap(np.ones(5), np.zeros(5), np.arange(5)).relative is None
