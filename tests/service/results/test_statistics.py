"""The report's error rates and warnings, on simulated users."""

import numpy as np
import pytest

from benchmarks.experiments import false_alarms, power, simulate
from tigon_models.bundle.experiment import Experiment
from tigon_service.events.stores.tallies import BUCKETS, UserSample
from tigon_service.results.report import build_report
from tigon_service.results.tables import MEASURES


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("share", [0.5, 0.1])
def test_about_one_a_a_test_in_twenty_is_called_significant(rng, share):
    assert all(0.02 <= each <= 0.09 for each in false_alarms(rng, share, 400).values())


def test_a_lift_is_found_with_the_users_that_the_report_asks_for(rng):
    assert power(rng, 0.5, "clicks_per_list", 40)[1] >= 0.7


def test_with_few_users_it_is_too_early(rng):
    for rate in simulate(rng, 300, 0.5).values():
        assert rate["verdict"] == "too_early"
        assert rate["summary"].startswith("Too early")


@pytest.mark.parametrize(("variant", "is_skewed"), [(1000, False), (1200, True)])
def test_a_skewed_split_voids_the_comparison(variant, is_skewed):
    experiment = Experiment(id="0" * 8, control="a", variant="b", share=0.1, started_at=0)
    cells = {measure: np.ones((2, BUCKETS)) for measure in MEASURES}
    report = build_report(
        experiment, cells, UserSample(control=9000, variant=variant, level=0), 0.1
    )
    assert any("skewed" in warning for warning in report["warnings"]) == is_skewed
    assert {rate["verdict"] == "invalid" for rate in report["rates"]} == {is_skewed}
