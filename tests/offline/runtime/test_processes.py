"""Which process does what under `torchrun`, and what training calls."""

import os

import pytest
import torch

from tests.support.planted import FEW_STEPS, open_ranker, query_after, train_tiny
from tigon_models.bundle.directory import ModelDirectory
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
def test_training_indexes_a_large_catalogue_with_no_deprecated_call(stories, tmp_path):
    settings = FEW_STEPS | {"ranking.exact_search_limit": 16}
    train_tiny(stories.events, stories.items, tmp_path, settings)
    assert "warm" in ModelDirectory(tmp_path).open().arrays("approximate")
    assert len(open_ranker(tmp_path).recommend(query_after("alder-printer")).items) == 10
