"""Training's hand-written operations and the log's tables, each against a plain reference."""

import math
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

from tigon_models.kernels.containers import best_first
from tigon_models.networks.base import MASKED
from tigon_models.networks.dropout import Dropout
from tigon_models.networks.positions import Lines
from tigon_models.timestamps import DAY
from tigon_offline.config.schema import TrainingConfig
from tigon_offline.data import statistics
from tigon_offline.data.dataset import Log
from tigon_offline.data.statistics import (
    co_occurrence,
    recent_popularity,
    repeat_share,
)
from tigon_offline.training.items import BETAS, Residuals
from tigon_offline.training.objective import NegativeSampler
from tigon_offline.training.softmax import cross_entropy
from tigon_offline.training.target_weights import OLDEST_WEIGHT, target_weights

ITEMS = 15


def log_of(*histories, days=None):
    items = np.concatenate(histories)
    users = pl.Series([str(number) for number in range(len(histories))])
    days = np.arange(len(items)) if days is None else np.array(days)
    return Log(users, np.cumsum([0, *map(len, histories)]), items, (20_000 + days) * DAY + 5)


@pytest.fixture
def log():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 12, size=30)
    days = np.concatenate([np.sort(rng.integers(60, size=length)) for length in lengths])
    return log_of(*(rng.integers(ITEMS - 1, size=length) for length in lengths), days=days)


def loss_and_gradients(loss_of, bans):
    torch.manual_seed(0)
    queries, items = torch.randn(7, 5, requires_grad=True), torch.randn(11, 5, requires_grad=True)
    # Query 1 has a basket with one item twice, query 2 a target without weight, query 3 none.
    targets = torch.tensor([0, 1, 1, 1, 2, 4, 5, 6]), torch.tensor([0, 1, 7, 7, 2, 4, 5, 6])
    weights = torch.rand(8) * (targets[0] != 2)
    banned = (torch.tensor([0, 0, 4]), torch.tensor([3, 9, 1])) if bans else None
    loss = loss_of(queries, items, torch.randn(11), targets, weights, banned)
    (3 * loss).backward()
    return loss, queries.grad, items.grad


def plain_cross_entropy(queries, items, bias, targets, weights, banned):
    logits = queries @ items.T + bias
    if banned:
        logits = logits.index_put(banned, torch.tensor(-math.inf))
    losses = torch.nn.functional.cross_entropy(logits[targets[0]], targets[1], reduction="none")
    return losses @ weights


@pytest.mark.parametrize("bans", [False, True])
@pytest.mark.parametrize(("bfloat16", "tolerance"), [(False, 1e-5), (True, 0.1)])
def test_cross_entropy_and_its_gradients(bans, bfloat16, tolerance):
    fast = torch.autocast("cpu", torch.bfloat16, enabled=bfloat16)(cross_entropy)
    torch.testing.assert_close(
        loss_and_gradients(fast, bans),
        loss_and_gradients(plain_cross_entropy, bans),
        atol=tolerance,
        rtol=tolerance / 2,
    )


def test_half_the_logq_correction_halves_the_bias_of_the_same_classes():
    counts = np.array([0, *range(1, 200)])
    lines = Lines(np.array([0, 1]), np.zeros(2, int), np.arange(2))
    batch = SimpleNamespace(lines=lines, targets=np.array([199]), segments=np.ones((1, 2), int))
    corrected, half = (
        NegativeSampler(counts, 20, correction).classes(batch, np.random.default_rng(0))
        for correction in (1, 0.5)
    )
    assert half.rows.tolist() == corrected.rows.tolist()
    assert corrected.bias[1] > corrected.bias[-1] > 0
    assert half.bias[0] == corrected.bias[0] == MASKED  # a cold item in the history
    np.testing.assert_allclose(half.bias[1:], corrected.bias[1:] / 2)


def test_lazy_adam_is_an_adam_for_each_row_with_one_variance():
    rng, residuals = np.random.default_rng(0), Residuals(6, 4)
    gradients_by_row = [[] for _ in range(6)]
    for _ in range(12):
        rows = np.sort(rng.choice(5, 2, replace=False))  # the last row is never sampled
        gradients = rng.standard_normal((2, 4), dtype=np.float32)
        residuals.update(torch.tensor(rows), torch.tensor(gradients), 0.1)
        for row, gradient in zip(rows, gradients, strict=True):
            gradients_by_row[row].append(gradient)
    for row, gradients in enumerate(gradients_by_row):
        value, momentum, variance = np.zeros(4), 0, 0
        for step, gradient in enumerate(gradients, start=1):
            momentum = BETAS[0] * momentum + (1 - BETAS[0]) * gradient
            variance = BETAS[1] * variance + (1 - BETAS[1]) * np.mean(gradient**2)
            scale = math.sqrt(variance / (1 - BETAS[1] ** step))
            value -= 0.1 * momentum / (1 - BETAS[0] ** step) / scale
        np.testing.assert_allclose(residuals.values[row], value, atol=1e-5)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_drops_its_share_keeps_the_mean_and_rests_in_evaluation(rate):
    torch.manual_seed(0)
    dropout, ones = Dropout(rate), torch.ones(333, 301)
    dropped = dropout(ones)
    assert (dropped == 0).float().mean() == pytest.approx(rate, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.02)
    assert torch.equal(dropout.eval()(ones), ones)


@pytest.mark.parametrize("size", [0, 5, 300])
@pytest.mark.parametrize("count", [0, 1, 10, 400])
def test_best_first_is_the_start_of_a_sort(size, count):
    scores = np.random.default_rng(0).standard_normal(size, dtype=np.float32)
    assert best_first(scores, count).tolist() == np.argsort(-scores)[:count].tolist()


def test_co_occurrence_counts_near_pairs_within_each_history(log):
    expected = np.zeros((ITEMS, ITEMS))
    for history in np.split(log.items, log.offsets[1:-1]):
        for place, earlier in enumerate(history):
            for between, later in enumerate(history[place + 1 :][: statistics.WINDOW]):
                expected[earlier, later] += 0.8**between
                expected[later, earlier] += 0.8**between / 2
    np.testing.assert_allclose(co_occurrence(log, ITEMS).toarray(), expected, rtol=1e-5)


def test_recent_events_outweigh_more_old_ones():
    log = log_of([0] * 6, [1] * 3, [2], days=[0] * 6 + [100] * 4)
    assert best_first(recent_popularity(log, 4), 4).tolist() == [1, 2, 0, 3]


def test_the_repeat_share_counts_within_each_history():
    assert repeat_share(log_of([0, 1, 0, 0], [1, 2], [2])) == 2 / 4


def test_a_target_counts_less_when_it_is_old_or_a_repeat(log):
    weights = target_weights(log, TrainingConfig(half_life=0.2, repeat_weight=0.25))
    for event, first in enumerate(log.offsets[log.users]):
        age = np.mean(log.timestamps > log.timestamps[event])
        share = 0.25 if log.items[event] in log.items[first:event] else 1
        assert weights[event] == pytest.approx(share * (0.5 ** (age / 0.2) + OLDEST_WEIGHT))
    assert (target_weights(log, TrainingConfig(half_life=None, repeat_weight=1)) == 1).all()
