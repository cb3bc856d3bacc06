"""Fits the re-ranker with a listwise softmax loss."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tigon_models.arrays import Floats
from tigon_models.networks.base import MASKED
from tigon_models.ranking.scorers import weighted_sum
from tigon_offline.reranking.examples import Example
from tigon_offline.runtime.adamw import AdamW

WIDTHS = (64, 32)
BATCH, EPOCHS, MIN_STEPS = 64, 6, 200
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.5
MIN_EXAMPLES = 30
REFIT_EPOCHS, REFIT_RATE = 3, 1e-3
MAX_WIDENING = 4  # of a feature's range, by one refit


class _Network(nn.Module):
    """`reranker.Mlp` before its scaling is folded in. It starts as the prior weighted sum."""

    def __init__(self, prior: Tensor) -> None:
        super().__init__()
        self.prior = prior
        self.first, self.second = nn.Linear(len(prior), WIDTHS[0]), nn.Linear(*WIDTHS)
        self.output = nn.Parameter(torch.zeros(WIDTHS[1]))
        self.linear = nn.Parameter(torch.zeros(len(prior)))

    def forward(self, values: Tensor) -> Tensor:
        hidden: Tensor = self.second(self.first(values).relu()).relu()
        return hidden @ self.output + values @ (self.prior + self.linear)


def fit_reranker(
    examples: Sequence[Example], prior: Sequence[float], seed: int, out_of_time: Callable[[], bool]
) -> tuple[list[int], dict[str, Floats]]:
    """Return which features it reads, and its arrays. Those that never varied are left out."""
    weights = np.array(prior, dtype=np.float32)
    if len(examples) < MIN_EXAMPLES:
        return weights.nonzero()[0].tolist(), weighted_sum(weights[weights != 0])
    values = np.concatenate([example.features.T for example in examples])
    lowest, highest, mean, scale = _ranges(values)
    varies = highest > lowest
    used = np.flatnonzero(varies | (weights != 0))
    scale[~varies], lowest[~varies], highest[~varies] = 1, -np.inf, np.inf
    values -= mean
    values /= scale

    torch.manual_seed(seed)
    network = _Network(torch.from_numpy((weights * scale)[used]))
    steps = max(EPOCHS * len(examples) // BATCH, min(len(examples), MIN_STEPS))
    inputs = torch.from_numpy(values.take(used, axis=1))
    _train(network, inputs, examples, steps, LEARNING_RATE, seed, out_of_time)
    parts = {name: each.numpy() for name, each in network.state_dict().items()}
    first = parts["first.weight"] * varies[used] / scale[used]
    return used.tolist(), {
        "lowest": lowest[used, None],
        "highest": highest[used, None],
        "first": first,
        "first_bias": (parts["first.bias"] - first @ mean[used])[:, None],
        "second": parts["second.weight"],
        "second_bias": parts["second.bias"][:, None],
        "output": parts["output"],
        "linear": weights[used] + parts["linear"] / scale[used],
    }


def refit_reranker(
    examples: Sequence[Example],
    arrays: Mapping[str, Floats],
    seed: int,
    out_of_time: Callable[[], bool],
) -> dict[str, Floats]:
    """Train a fitted re-ranker's arrays on, gently, on examples that have just its features."""
    if len(examples) < MIN_EXAMPLES:
        return dict(arrays)
    values = np.concatenate([example.features.T for example in examples])
    lowest, highest = _widened(arrays["lowest"][:, 0], arrays["highest"][:, 0], values)
    least, most, mean, scale = _ranges(values.clip(lowest, highest, out=values))
    scale[least == most] = 1
    # A few examples may barely vary a feature. On their scale, a step would be huge.
    scale = np.maximum(scale, np.where(np.isfinite(lowest), (highest - lowest) / 8, 1))
    parts = {
        "first.weight": arrays["first"] * scale,
        "first.bias": arrays["first_bias"][:, 0] + arrays["first"] @ mean,
        "second.weight": arrays["second"],
        "second.bias": arrays["second_bias"][:, 0],
        "output": arrays["output"],
        "linear": np.zeros_like(scale),
    }
    network = _Network(torch.from_numpy(arrays["linear"] * scale))
    network.load_state_dict({name: torch.tensor(each) for name, each in parts.items()})
    inputs, steps = torch.from_numpy((values - mean) / scale), REFIT_EPOCHS * len(examples) // BATCH
    _train(network, inputs, examples, steps, REFIT_RATE, seed, out_of_time)
    parts = {name: each.numpy() for name, each in network.state_dict().items()}
    first = parts["first.weight"] / scale
    return {
        "lowest": lowest[:, None],
        "highest": highest[:, None],
        "first": first,
        "first_bias": (parts["first.bias"] - first @ mean)[:, None],
        "second": parts["second.weight"],
        "second_bias": parts["second.bias"][:, None],
        "output": parts["output"],
        "linear": arrays["linear"] + parts["linear"] / scale,
    }


def _widened(lowest: Floats, highest: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Take in the values, unless a range was so narrow that its weights can't suit them."""
    low, high = np.minimum(lowest, values.min(axis=0)), np.maximum(highest, values.max(axis=0))
    suits = high - low <= MAX_WIDENING * (highest - lowest)
    return np.where(suits, low, lowest), np.where(suits, high, highest)


def _ranges(values: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Return each feature's lowest value, highest value, mean and scale."""
    lowest, highest = values.min(axis=0), values.max(axis=0)
    sample = values[:: len(values) // 100_000 + 1]
    # A rare flag must not be scaled up into the largest input.
    scale = np.maximum(sample.std(axis=0), (highest - lowest) / 8)
    return lowest, highest, sample.mean(axis=0), scale


def _train(
    network: _Network,
    values: Tensor,
    examples: Sequence[Example],
    steps: int,
    rate: float,
    seed: int,
    out_of_time: Callable[[], bool],
) -> None:
    sizes = np.array([example.features.shape[1] for example in examples])
    starts = sizes.cumsum() - sizes
    gains, offsets = torch.zeros(len(values)), torch.zeros(len(values))
    for start, example in zip(starts, examples, strict=True):
        # NDCG@10 lets a large basket count for little more than one click does.
        gains[start + example.targets] = torch.as_tensor(
            example.gains / math.sqrt(example.target_count)
        )
        offsets[start : start + example.features.shape[1]] = torch.as_tensor(example.offsets)

    optimiser = AdamW([{"params": network.parameters()}], WEIGHT_DECAY)
    rng = np.random.default_rng(seed)
    draws = np.concatenate(
        [rng.permutation(len(sizes)) for _ in range(steps * BATCH // len(sizes) + 1)]
    )
    for step, lists in enumerate(draws[: steps * BATCH].reshape(steps, BATCH)):
        if step >= MIN_STEPS and out_of_time():
            return
        present = np.arange(sizes[lists].max()) < sizes[lists, None]
        owners, positions = present.nonzero()
        rows, cells = torch.from_numpy(starts[lists][owners] + positions), torch.from_numpy(present)
        scores = network(values[rows]) + offsets[rows]
        scores = torch.full(present.shape, MASKED).masked_scatter(cells, scores)
        # As in LambdaRank, a target that is within reach of the top matters most.
        ranks = (-scores.detach()).argsort(dim=1).argsort(dim=1)
        discounts = 0.3 + 1 / torch.log2(2 + ranks / 3)
        (-((scores.log_softmax(dim=1) * discounts)[cells] @ gains[rows]) / BATCH).backward()
        optimiser.step(rate * min((step + 1) / 20, 1 - step / steps))
