"""Checks the experiment report's error rates, on simulated users with heavy tails."""

import argparse

import numpy as np

from benchmarks.runs import print_table
from tigon_models.bundle.experiment import Experiment
from tigon_service.events.stores.tallies import BUCKETS, UserSample
from tigon_service.results.report import Rate, build_report
from tigon_service.results.tables import RATES

LIFT, USERS = 0.1, 5000
MAX_USERS = 1_000_000  # one extreme user can make a report ask for far more than fit in memory


def simulate(
    rng: np.random.Generator, users: int, share: float, lift: float = 0.0
) -> dict[str, Rate]:
    """One experiment. A few users see most lists, and users differ in how often they click."""
    arms = (rng.random(users) < share).astype(np.int64)
    lists = np.ceil(rng.pareto(1.5, users) * 3).clip(1, 2000).astype(np.int64)
    clicks = rng.binomial(lists, np.minimum(rng.beta(1, 7, users) * (1 + lift * arms), 1))
    purchases = rng.binomial(clicks, 0.2)
    value = purchases * rng.lognormal(3, 1, users)
    sums = {"lists": lists, "clicks": clicks, "purchases": purchases, "value": value}
    cells = arms * BUCKETS + rng.integers(BUCKETS, size=users)
    tallies = {
        name: np.bincount(cells, amounts, 2 * BUCKETS).reshape(2, BUCKETS)
        for name, amounts in (sums | {"other_events": 0 * lists}).items()
    }
    experiment = Experiment(id="0" * 8, control="a", variant="b", share=share, started_at=0)
    sample = UserSample(control=users - int(arms.sum()), variant=int(arms.sum()), level=0)
    return {rate["rate"]: rate for rate in build_report(experiment, tallies, sample, LIFT)["rates"]}


def false_alarms(rng: np.random.Generator, share: float, tests: int) -> dict[str, float]:
    """The share of A/A tests that are called significant."""
    reports = [simulate(rng, USERS, share) for _ in range(tests)]
    return {rate: float(np.mean([each[rate]["significant"] for each in reports])) for rate in RATES}


def power(rng: np.random.Generator, share: float, rate: str, tests: int) -> tuple[int, float]:
    """How often the lift is found, each time with as many users as an early report asked for."""
    sizes = [simulate(rng, USERS, share, LIFT)[rate]["users_needed"] or 0 for _ in range(tests)]
    found = [
        simulate(rng, min(size, MAX_USERS), share, LIFT)[rate]["verdict"] == "better"
        for size in sizes
    ]
    return int(np.median(sizes)), float(np.mean(found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=200, help="A/A tests")
    parser.add_argument("--lifts", type=int, default=60, help="tests with a lift")
    options, rng, rows = parser.parse_args(), np.random.default_rng(0), []
    for share in (0.5, 0.1):
        for rate, alarms in false_alarms(rng, share, options.tests).items():
            users, found = power(rng, share, rate, options.lifts)
            rows.append([f"{share:.0%}", rate, f"{alarms:.1%}", f"{users:,}", f"{found:.0%}"])
    header = ["Share", "Rate", "A/A called significant", "Users asked for", "A 10% lift found"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
