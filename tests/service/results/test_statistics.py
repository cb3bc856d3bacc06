"""The report's error rates and sentences, on simulated users."""

import math
import time
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.experiments import daily_sums, false_alarms, power
from tigon_models.bundle.experiment import Experiment
from tigon_models.timestamps import DAY
from tigon_service.events.stores.participants import SUMS
from tigon_service.events.stores.tallies import BUCKETS
from tigon_service.results.metrics import Plan, per_user
from tigon_service.results.report import build_report
from tigon_service.results.statistics import compare, cuped, is_skewed
from tigon_service.results.tables import MEASURES
from tigon_service.results.wording import number

ONES = np.ones((2, BUCKETS))
TEST = Experiment(id="0" * 8, control="a", variant="b", share=0.5, started_at=0)
HOLDOUT = replace(TEST, variant=None, kind="holdout", placement="home")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def report_of(experiment, users=100 * ONES, **sums):
    outcomes = dict.fromkeys(SUMS, 0 * ONES) | {"users": users} | sums
    return build_report(experiment, outcomes, dict.fromkeys(MEASURES, 0 * ONES), 0.1)


def noisy(rng, control, variant):
    return rng.normal([[control], [variant]], 20, ONES.shape)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_few_a_a_tests_are_called_significant_at_any_of_sixty_looks(rng, share):
    alarms = false_alarms(rng, share, tests=50, users=5_000)
    assert max(alarms.values()) <= 0.06


def test_looks_at_a_random_walk_cross_the_interval_far_less_than_a_fixed_one(rng):
    crossed = np.zeros((100, 2), bool)
    for test in crossed:
        walk = rng.normal(1, 3, (30, 2, 64)).cumsum(axis=0)
        for look, sums in enumerate(walk, 1):
            found = compare(look * ONES[:, :64], sums, users=128 * look, share=0.5, lift=0.1)
            test |= abs(found.difference) > np.array([found.margin, 1.96 * found.standard_error])
            assert (found.p_value < 0.05) == (abs(found.difference) > found.margin)
    always_valid, fixed = crossed.mean(axis=0)
    assert always_valid <= 0.05
    assert fixed >= 0.2


def test_a_lift_is_found_with_the_users_that_the_report_asks_for(rng):
    assert power(rng, 0.5, 10)[1] >= 0.8


def test_with_few_users_it_is_too_early(rng):
    *_, sums = daily_sums(rng, 300, 0.5)
    report = report_of(TEST, **sums)
    assert {each["verdict"] for each in (report, *report["metrics"])} == {"too_early"}
    assert report["summary"].startswith("It is too early to tell")


def test_a_conversion_interval_on_few_users_stays_within_what_is_possible():
    buyers = np.array([[1] * 11 + [0], [0] * 11 + [1]], dtype=float)
    outcomes = {"users": ONES[:, :12], "buyers": buyers, "earlier_buyers": 0 * buyers}
    unbounded = compare(outcomes["users"], buyers, users=24, share=0.5, lift=0.1).interval
    found = per_user(outcomes, "conversion", Plan(24, 0.5, 0.1, is_skewed=False))
    assert unbounded[0] < -1
    assert found["interval"] == [-1, unbounded[1]]
    assert found["lift_interval"][0] == -1


def test_cuped_narrows_the_interval_as_theory_says_and_keeps_the_lift(rng):
    earlier = rng.normal(100, 20, ONES.shape)
    sums = 0.8 * earlier + rng.normal([[20], [25]], 12, ONES.shape)  # a correlation of 0.8
    plain, adjusted = (
        compare(ONES, sums, past, users=2 * BUCKETS, share=0.5, lift=0.1)
        for past in (None, earlier)
    )
    assert adjusted.standard_error / plain.standard_error == pytest.approx(0.6, abs=0.04)
    assert adjusted.interval[0] < 5 < adjusted.interval[1]
    assert cuped(ONES, sums, earlier).sum() == pytest.approx(sums.sum())


def test_one_large_customer_does_not_explain_themselves_away(rng):
    sums, earlier = noisy(rng, 100, 100), 0 * ONES
    sums[1, 0] = earlier[1, 0] = 10**6
    found = compare(ONES, sums, earlier, users=2 * BUCKETS, share=0.5, lift=0.1)
    assert found.standard_error == pytest.approx(10**6 / BUCKETS, rel=0.01)


def test_a_verdict_never_contradicts_its_interval(rng):
    verdicts = set()
    for day, sums in enumerate(daily_sums(rng, 20_000, 0.5)):
        sums["clicks"] = sums["clicks"] * [[1], [0.2 + (day / 45) ** 3]]
        for metric in report_of(TEST, **sums)["metrics"]:
            low, high = metric["interval"] or (-math.inf, math.inf)
            assert (metric["verdict"] == "better", metric["verdict"] == "worse") == (
                low > 0,
                high < 0,
            )
            verdicts.add(metric["verdict"])
    assert verdicts >= {"better", "worse", "too_early"}


def test_a_holdouts_report_says_what_the_lists_added(rng):
    report = report_of(HOLDOUT, value=noisy(rng, 120, 100))
    low, high = report["metrics"][0]["interval"]
    assert (report["verdict"], report["rates"]) == ("worse", [])
    assert report["summary"].startswith("The lists on 'home' added 0.1")
    assert report["summary"].endswith(f"(95% interval: +{-high:.3f} to +{-low:.3f}).")
    assert report["next_step"] == "Stop the experiment, so that everyone gets the lists."


def test_when_clicks_are_better_and_value_is_worse_it_says_to_go_by_value(rng):
    report = report_of(TEST, value=noisy(rng, 100, 90), clicks=noisy(rng, 100, 120))
    assert report["summary"].startswith("Version b lost ")
    assert "clicks per user went up, but value per user went down" in report["next_step"]
    assert report["next_step"].endswith("without promoting the variant.")


def test_equal_arms_end_in_no_difference_and_few_users_in_days_to_go(rng):
    assert report_of(TEST, value=noisy(rng, 100, 100))["verdict"] == "no_difference"
    begun = replace(TEST, started_at=time.time() - 10 * DAY)
    report = report_of(begun, users=ONES, value=rng.poisson(0.1, ONES.shape) * 30.0)
    days = report["days_left"]
    assert days == pytest.approx(10 * (report["users_needed"] / (2 * BUCKETS) - 1), abs=1.1)
    assert report["summary"].endswith(f"there are 2,048, which leaves about {days} days to go.")


@pytest.mark.parametrize(("variant", "expected"), [(1000, False), (1200, True), (800, True)])
def test_a_wrong_split_is_found(variant, expected):
    assert is_skewed(9000, variant, 0.1) == expected


def test_a_skewed_split_voids_the_comparison(rng):
    report = report_of(TEST, users=ONES * [[10], [9]], value=noisy(rng, 100, 200))
    assert "skewed" in report["warnings"][0]
    assert {(it["verdict"], it["interval"]) for it in report["metrics"]} == {("invalid", None)}


def test_a_small_bound_does_not_read_as_zero():
    assert [number(0.00004, sign="+"), number(1234.5), number(0.031, "share")] == [
        *("+0.0000400", "1,234.50", "3.10")
    ]
