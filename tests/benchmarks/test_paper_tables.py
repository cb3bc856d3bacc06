"""The paired comparison of two variants, on planted gains."""

import numpy as np

from benchmarks.paper_tables import Runs, gains_over
from tigon_offline.evaluation.metrics import MISSED

USERS = 400


def runs(folder, name, gains, hits):
    """Users differ a lot, which pairing must cancel. The last one's item is cold."""
    likelihoods = np.append(np.random.default_rng(0).normal(-8, 3, USERS), np.nan)
    users, paths = np.arange(USERS + 1), []
    for seed, gain in enumerate(gains):
        arrays = {
            "log-likelihood": likelihoods + gain,
            "generative": np.where(users < hits, 0, MISSED),
            "users": users,
            "cold": users == USERS,
        }
        paths.append(folder / f"{name}-{seed}.npz")
        np.savez(paths[-1], **{f"test/{key}": array for key, array in arrays.items()})
    return Runs(paths, "test")


def test_gains_are_paired_by_user_and_the_interval_over_runs_shows_the_seeds_luck(tmp_path):
    base = runs(tmp_path, "base", [0, 0], hits=100)
    first, second = runs(tmp_path, "a", [0.1, 0.3], 110), runs(tmp_path, "b", [0.1, 0.3], 130)
    by_user, by_run, each, recall = gains_over([(first, base), (second, base)])
    assert by_user == "+0.200 ± 0.000"
    assert by_run == "+0.200 ± 0.184"  # t(3) = 3.182, and the standard error is 0.0577
    assert each == "+0.100, +0.300, +0.100, +0.300"
    assert recall.startswith("+20.0% (+")
