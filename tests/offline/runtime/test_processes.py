"""Which process does what: under `torchrun`, and beside FAISS."""

import os
import sys

import numpy as np
import psutil
import pytest
import torch

from tests.support.planted import FEW_STEPS, open_ranker, query_after, train_tiny
from tigon_models.arrays import unit_rows
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import DeviceError
from tigon_models.search.approximate import ApproximateIndex
from tigon_models.search.isolated import build_index, isolating_faiss, open_index
from tigon_offline.runtime.distributed import thread_counts


@pytest.mark.parametrize(
    ("processes", "asked", "expected"), [(1, None, (1, 1)), (4, None, (16, 4)), (4, 3, (3, 3))]
)
def test_preparation_has_every_core_and_training_shares_them(
    monkeypatch, processes, asked, expected
):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(processes))
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(16))
    assert thread_counts(asked) == expected


@pytest.mark.filterwarnings("error::DeprecationWarning", "error::FutureWarning")
def test_training_needs_neither_faiss_nor_a_deprecated_call(stories, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delitem(sys.modules, "faiss", raising=False)
        settings = FEW_STEPS | {"ranking.exact_search_limit": 16}
        train_tiny(stories.events, stories.items, tmp_path, settings)
        assert "faiss" not in sys.modules
    assert "warm" in ModelDirectory(tmp_path).open().arrays("approximate")
    assert len(open_ranker(tmp_path).recommend(query_after("alder-printer")).items) == 10


def test_an_isolated_index_answers_alike_and_its_death_is_named():
    vectors = unit_rows(np.random.default_rng(0).standard_normal((400, 8), dtype=np.float32))
    stored = build_index(vectors, vectors[:8], gpu=False, threads=1)
    before = set(psutil.Process().children())
    with isolating_faiss():
        isolated = open_index(stored)
    expected = ApproximateIndex.from_array(stored).shortlist(vectors[0], 5, effort=4)
    np.testing.assert_array_equal(isolated.shortlist(vectors[0], 5, effort=4), expected)
    (child,) = set(psutil.Process().children()) - before
    child.kill()
    with pytest.raises(DeviceError, match="FAISS's process ended with status -9"):
        isolated.shortlist(vectors[0], 5)
