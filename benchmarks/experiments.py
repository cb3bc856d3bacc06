"""Checks the experiment report's error rates on simulated users, and CUPED on a real log."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from benchmarks.runs import print_table
from tigon_service.events.stores.tallies import BUCKETS
from tigon_service.results.metrics import METRICS, Figures, Plan, per_user
from tigon_service.results.statistics import Cells, is_skewed

LIFT, LOOKS, USERS = 0.1, 60, 20_000
VALUE = "value_per_user"
_CELLS = 2 * BUCKETS


class Users(NamedTuple):
    """Simulated. A few make most visits, and they differ in how much they buy and spend."""

    cells: NDArray[np.int64]
    clicks: NDArray[np.float64]  # expected in a period
    orders: NDArray[np.float64]
    prices: NDArray[np.float64]

    @classmethod
    def draw(cls, rng: np.random.Generator, count: int, share: float) -> "Users":
        visits = np.ceil(rng.pareto(1.5, count) * 3).clip(1, 2000)
        clicks = visits * (1 - rng.random(count) ** (1 / 7))  # Beta(1, 7)
        return cls(_split(rng, count, share), clicks, 0.2 * clicks, rng.lognormal(3, 0.7, count))

    def buy(
        self, rng: np.random.Generator, rates: NDArray[np.float64]
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return each order's user and value."""
        buyers = np.repeat(np.arange(len(rates)), rng.poisson(rates))
        return buyers, self.prices[buyers] * rng.lognormal(0, 0.7, len(buyers))


def _split(rng: np.random.Generator, count: int, share: float) -> NDArray[np.int64]:
    return (rng.random(count) < share) * BUCKETS + rng.integers(BUCKETS, size=count)


def _summed(cells: NDArray[np.int64], amounts: NDArray[np.float64] | None = None) -> Cells:
    return np.bincount(cells, amounts, _CELLS).reshape(2, BUCKETS).astype(np.float64)


def _figures(sums: dict[str, Cells], metric: str, share: float) -> Figures:
    control, variant = map(int, sums["users"].sum(axis=1))
    plan = Plan(control + variant, share, LIFT, is_skewed(control, variant, share))
    return per_user(sums, metric, plan)


def daily_sums(rng: np.random.Generator, count: int, share: float) -> Iterator[dict[str, Cells]]:
    """One A/A test, day by day. Users join on any day and keep coming; half have a past."""
    users, joined = Users.draw(rng, count, share), rng.integers(LOOKS, size=count)
    everyone, left, is_known = np.arange(count), 1 - joined / LOOKS, rng.random(count) < 0.5

    def by_day(
        who: NDArray[np.int64], days: NDArray[np.int64], amounts: NDArray[np.float64] | None = None
    ) -> Cells:
        sums = np.bincount(days * _CELLS + users.cells[who], amounts, LOOKS * _CELLS)
        return sums.reshape(LOOKS, 2, BUCKETS).cumsum(axis=0, dtype=np.float64)

    buyers, values = users.buy(rng, users.orders * left)
    bought, first = rng.integers(joined[buyers], LOOKS), np.full(count, LOOKS)
    np.minimum.at(first, buyers, bought)
    clickers = np.repeat(everyone, rng.poisson(users.clicks * left))
    past, spent = users.buy(rng, users.orders * is_known)
    sums = {
        "users": by_day(everyone, joined),
        "value": by_day(buyers, bought, values),
        "orders": by_day(buyers, bought),
        "buyers": by_day(everyone[first < LOOKS], first[first < LOOKS]),
        "clicks": by_day(clickers, rng.integers(joined[clickers], LOOKS)),
        "earlier_value": by_day(past, joined[past], spent),
        "earlier_orders": by_day(past, joined[past]),
        "earlier_buyers": by_day(np.unique(past), joined[np.unique(past)]),
        "earlier_clicks": by_day(everyone, joined, 1.0 * rng.poisson(users.clicks * is_known)),
    }
    for day in range(LOOKS):
        yield {name: cells[day] for name, cells in sums.items()}


def false_alarms(
    rng: np.random.Generator, share: float, tests: int, users: int = USERS
) -> dict[str, float]:
    """Return the share of A/A tests that any look calls significant, or skewed."""
    alarms = dict.fromkeys([*METRICS, "any", "skewed"], 0.0)
    for _ in range(tests):
        raised = set()
        for sums in daily_sums(rng, users, share):
            for metric in METRICS:
                found = _figures(sums, metric, share)
                raised |= {metric, "any"} if found["significant"] else set()
                raised |= {"skewed"} if found["verdict"] == "invalid" else set()
        for name in raised:
            alarms[name] += 1 / tests
    return alarms


def with_lift(rng: np.random.Generator, count: int, share: float) -> Figures:
    """One look at a test whose variant's users order a tenth more often."""
    sums = {name: np.zeros((2, BUCKETS)) for name in ("users", "value", "earlier_value")}
    for start in range(0, count, 250_000):
        users = Users.draw(rng, min(count - start, 250_000), share)
        is_known = rng.random(len(users.cells)) < 0.5
        sums["users"] += _summed(users.cells)
        factors = {"value": 1 + LIFT * (users.cells >= BUCKETS), "earlier_value": is_known}
        for name, factor in factors.items():
            buyers, values = users.buy(rng, users.orders * factor)
            sums[name] += _summed(users.cells[buyers], values)
    return _figures(sums, VALUE, share)


def power(rng: np.random.Generator, share: float, tests: int) -> tuple[int, float]:
    """Return the median size that an early report asks for, and how often that finds the lift.

    Each test is looked at once, with fresh users. Daily looks would find the lift more often.
    """
    sizes = [with_lift(rng, USERS, share)["users_needed"] or 1 for _ in range(tests)]
    # One extreme user can make a report ask for far more. Fewer users only find less.
    most = 2 * int(np.median(sizes))
    found = [with_lift(rng, min(size, most), share)["verdict"] == "better" for size in sizes]
    return int(np.median(sizes)), float(np.mean(found))


def cuped_on_log(rng: np.random.Generator, path: Path, days: int, splits: int) -> list[str]:
    """Split a log's customers at random, and compare what they spent in its last days."""
    log = pl.read_csv(path, columns=["user_id", "timestamp", "value"], infer_schema_length=None)
    is_late = pl.col("timestamp") > pl.col("timestamp").max() - days * 86_400
    value = pl.col("value")
    spent = (
        log.group_by("user_id")
        .agg(value=value.filter(is_late).sum(), earlier_value=value.filter(~is_late).sum())
        .sort("user_id")
    )
    ratios, alarms = [], 0
    for _ in range(splits):
        cells = _split(rng, len(spent), 0.5)
        sums = {name: _summed(cells, spent[name].to_numpy()) for name in spent.columns[1:]}
        sums["users"] = _summed(cells)
        adjusted = _figures(sums, VALUE, 0.5)
        plain = _figures(sums | {"earlier_value": 0 * sums["users"]}, VALUE, 0.5)
        ratios.append(np.ptp(adjusted["interval"] or []) / np.ptp(plain["interval"] or []))
        alarms += adjusted["significant"]
    return [f"{days}", f"{len(spent):,}", f"{np.median(ratios):.2f}x", f"{alarms / splits:.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=200, help="A/A tests, for each share")
    parser.add_argument("--lifts", type=int, default=40, help="tests with a lift, for each share")
    parser.add_argument("--log", type=Path, help="a CSV with user_id, timestamp (Unix) and value")
    options, rng = parser.parse_args(), np.random.default_rng(0)
    if options.log:
        rows = [cuped_on_log(rng, options.log, days, 200) for days in (30, 90, 180)]
        print_table(["Last days", "Customers", "Width with CUPED", "Called significant"], rows)
    if options.tests:
        alarms = {share: false_alarms(rng, share, options.tests) for share in (0.5, 0.1)}
        rows = [[f"{it:.0%}", *(f"{each:.1%}" for each in alarms[it].values())] for it in alarms]
        print_table(["Share", *alarms[0.5]], rows)
    if options.lifts:
        found = {share: power(rng, share, options.lifts) for share in (0.5, 0.1)}
        rows = [[f"{it:.0%}", f"{users:,}", f"{part:.0%}"] for it, (users, part) in found.items()]
        print_table(["Share", "Users asked for, median", "A 10% lift in value found"], rows)


if __name__ == "__main__":
    main()
