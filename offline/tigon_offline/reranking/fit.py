"""Fits the re-ranker with a listwise softmax loss."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

from tigon_models.arrays import Floats, Ints
from tigon_models.networks.base import MASKED
from tigon_models.ranking.scorers import weighted_sum
from tigon_offline.reranking.examples import Example
from tigon_offline.runtime.adamw import AdamW

WIDTHS = (64, 32)
BATCH, EPOCHS, MIN_STEPS = 64, 6, 200
LEARNING_RATE, WEIGHT_DECAY = 6e-3, 0.5
MIN_EXAMPLES = 30
HELD_OUT, CHECK_STEPS, CLEAR_RISE = 4, 5, 0.1  # one visit in so many; the rise is of the loss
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
    examples: Sequence[Example],
    prior: Sequence[float],
    seed: int,
    out_of_time: Callable[[], bool],
    *,
    stops_early: bool = False,
) -> tuple[list[int], dict[str, Floats]]:
    """Return which features it reads, and its arrays. Those that never varied are left out.

    Few examples get many epochs, in which it can learn them by heart, unless it `stops_early`.
    """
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
    usual_steps = EPOCHS * len(examples) // BATCH
    steps = stop = max(usual_steps, min(len(examples), MIN_STEPS))
    lists = _Lists(examples, torch.from_numpy(values.take(used, axis=1)))
    if stops_early and steps > usual_steps:
        stop = _steps_before_overfitting(deepcopy(network), lists, examples, steps, seed)
    for step in lists.train(network, np.arange(len(examples)), steps, LEARNING_RATE, seed):
        if step == stop or (step >= MIN_STEPS and out_of_time()):
            break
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
    lists = _Lists(examples, torch.from_numpy((values - mean) / scale))
    steps = REFIT_EPOCHS * len(examples) // BATCH
    for step in lists.train(network, np.arange(len(examples)), steps, REFIT_RATE, seed):
        if step >= MIN_STEPS and out_of_time():
            break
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


class _Lists:
    """Examples, with their features as a network takes them."""

    def __init__(self, examples: Sequence[Example], values: Tensor) -> None:
        self._values, self._sizes = values, np.array([each.features.shape[1] for each in examples])
        self._starts = self._sizes.cumsum() - self._sizes
        self._gains, self._offsets = torch.zeros(len(values)), torch.zeros(len(values))
        for start, size, example in zip(self._starts, self._sizes, examples, strict=True):
            # NDCG@10 lets a large basket count for little more than one click does.
            self._gains[start + example.targets] = torch.as_tensor(
                example.gains / math.sqrt(example.target_count)
            )
            self._offsets[start : start + size] = torch.as_tensor(example.offsets)

    def train(
        self, network: _Network, among: Ints, steps: int, rate: float, seed: int
    ) -> Iterator[int]:
        """Yield how many steps have been made, before each."""
        optimiser = AdamW([{"params": network.parameters()}], WEIGHT_DECAY)
        rng = np.random.default_rng(seed)
        draws = np.concatenate(
            [rng.permutation(among) for _ in range(steps * BATCH // len(among) + 1)]
        )
        for step, lists in enumerate(draws[: steps * BATCH].reshape(steps, BATCH)):
            yield step
            scores, cells, gains = self._scores(network, lists)
            # As in LambdaRank, a target that is within reach of the top matters most.
            ranks = (-scores.detach()).argsort(dim=1).argsort(dim=1)
            discounts = 0.3 + 1 / torch.log2(2 + ranks / 3)
            (-((scores.log_softmax(dim=1) * discounts)[cells] @ gains) / BATCH).backward()
            optimiser.step(rate * min((step + 1) / 20, 1 - step / steps))

    @torch.no_grad()
    def losses(self, network: _Network, lists: Ints) -> Tensor:
        scores, cells, gains = self._scores(network, lists)
        gains = torch.zeros(cells.shape).masked_scatter(cells, gains)
        return -(scores.log_softmax(dim=1).masked_fill(~cells, 0) * gains).sum(dim=1)

    def _scores(self, network: _Network, lists: Ints) -> tuple[Tensor, Tensor, Tensor]:
        """Return the scores [lists, candidates], which cells hold one, and those cells' gains."""
        present = np.arange(self._sizes[lists].max()) < self._sizes[lists, None]
        owners, positions = present.nonzero()
        rows = torch.from_numpy(self._starts[lists][owners] + positions)
        scores, cells = network(self._values[rows]) + self._offsets[rows], torch.from_numpy(present)
        padded = torch.full(present.shape, MASKED).masked_scatter(cells, scores)
        return padded, cells, self._gains[rows]


def _steps_before_overfitting(
    network: _Network, lists: _Lists, examples: Sequence[Example], steps: int, seed: int
) -> int:
    """Train on most visits. If the others' loss clearly rises, return the step of its lowest."""
    visits = np.unique([each.visit for each in examples], return_inverse=True)[1]
    is_held = visits % HELD_OUT == HELD_OUT - 1
    if len(held := np.flatnonzero(is_held)) < 2:
        return steps
    best_step, best = 0, lists.losses(network, held)
    for step in lists.train(network, np.flatnonzero(~is_held), steps, LEARNING_RATE, seed):
        if step and not step % CHECK_STEPS:
            rise = (losses := lists.losses(network, held)) - best
            if rise.mean() < 0:
                best_step, best = step, losses
            elif rise.mean() > CLEAR_RISE + 2 * rise.std() / math.sqrt(len(held)):
                return best_step
    return steps
