"""Counts that take in a log's later visits, against those of the whole log at once."""

import numpy as np
import polars as pl
import pytest

from tests.support.small_blocks import use_small_blocks
from tigon_models.bundle.files import FORMAT, Bundle, BundleWriter
from tigon_models.counts.pairs import Pairs
from tigon_models.timestamps import HOUR
from tigon_offline.config.schema import TrainingConfig
from tigon_offline.data.dataset import Log
from tigon_offline.data.splits import visits_around
from tigon_offline.data.statistics import repeat_share
from tigon_offline.export.counts import LogCounts
from tigon_offline.training.target_weights import target_weights

ITEMS, USERS, VISITS, START = 12, 20, 6, 1_700_000_000
ITEM_IDS = [f"item-{n}" for n in range(ITEMS)]


def basket_log(seed):
    rng = np.random.default_rng(seed)
    sizes = rng.integers(1, 5, size=(USERS, VISITS))
    times = START + rng.choice([60, HOUR, 9 * HOUR], size=sizes.shape).cumsum(axis=1)
    return Log(
        pl.Series([str(user) for user in range(USERS)]),
        np.append(0, sizes.sum(axis=1).cumsum()),
        rng.integers(ITEMS, size=sizes.sum()),
        times.ravel().repeat(sizes.ravel()),
        visits=np.arange(sizes.size).repeat(sizes.ravel()),
        types=rng.integers(2, size=sizes.sum()),
        quantities=rng.choice(np.float32([1, 1, 2, -1]), size=sizes.sum()),
        type_names=("view", "purchase"),
        ties="basket",
    )


def written(counts, folder):
    counts.write(writer := BundleWriter(folder), ITEMS, np.zeros(ITEMS))
    writer.document("manifest", {"format": FORMAT})
    return Bundle(folder)


def pair_table(arrays):
    neighbours, weights = Pairs(arrays).read(np.arange(ITEMS), 0)
    table = np.zeros((ITEMS, ITEMS, weights.shape[2]))
    np.add.at(table, (np.arange(ITEMS)[:, None], neighbours), weights)
    return table


@pytest.mark.parametrize("seed", range(3))
def test_extended_counts_equal_those_counted_at_once(seed, tmp_path):
    log = basket_log(seed)
    start, gate, end = (log.timestamps <= np.quantile(log.timestamps, q) for q in (0.6, 0.8, 1))
    first = start.copy()  # less the last visits of some users, as validation takes them
    first[start] = (visits_around(log.keep(start))[1] > 0) | (log.users[start] % 3 > 0)
    counts = LogCounts(log, first, ITEM_IDS)
    for chosen in (gate, gate, end):
        counts.extend(chosen)
    extended = written(counts, tmp_path / "extended")
    whole = written(LogCounts(log, end, ITEM_IDS), tmp_path / "whole")

    for group in ("trends", "session_trends", "items", "timeline"):
        expected = whole.arrays(f"counts/{group}")
        assert expected
        for name, values in expected.items():
            found = extended.array(f"counts/{group}/{name}")
            np.testing.assert_allclose(
                found, values, rtol=1e-5 * (values.dtype.kind == "f"), atol=1e-20
            )
    for name in ("habits", "popularity"):
        np.testing.assert_array_equal(extended.array(name), whole.array(name))
    found, expected = (pair_table(each.arrays("counts/pairs")) for each in (extended, whole))
    assert expected.any()
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_working_in_parts_changes_nothing(monkeypatch, tmp_path):
    def results(name):
        log = basket_log(0)
        bundle = written(LogCounts(log, log.items > 0, ITEM_IDS), tmp_path / name)
        groups = (bundle.arrays(f"counts/{group}") for group in ("timeline", "pairs", "trends"))
        counts = [values for group in groups for _, values in sorted(group.items())]
        weights = target_weights(log, TrainingConfig())
        return [*counts, bundle.array("habits"), log.is_target, weights, repeat_share(log)]

    whole = results("whole")
    use_small_blocks(monkeypatch, 37)
    assert len(list(basket_log(0).parts())) > 2
    for found, expected in zip(results("parts"), whole, strict=True):
        np.testing.assert_array_equal(found, expected)
