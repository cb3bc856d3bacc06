"""T5's layers, with a decoder step in which all beams share the history's keys and values."""

import math
from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn

from tigon_models.networks.architecture import NetworkConfig
from tigon_models.networks.t5_training import (
    EPSILON,
    RmsNormFunction,
    WindowDropout,
    in_autocast_precision,
)

BUCKETS = 32
MAX_DISTANCE = 128


def position_buckets(length: int, *, bidirectional: bool) -> Tensor:
    """Bucket the distance from each query to each key: exact when near, logarithmic when far."""
    offsets = torch.arange(length) - torch.arange(length)[:, None]
    buckets = BUCKETS // 2 if bidirectional else BUCKETS
    distances = offsets.abs() if bidirectional else (-offsets).clamp(min=0)
    exact = buckets // 2
    spread = torch.log(distances.clamp(min=1) / exact) / math.log(MAX_DISTANCE / exact)
    far = (exact + (spread * (buckets - exact)).long()).clamp(max=buckets - 1)
    ahead = (offsets > 0) * buckets if bidirectional else 0
    return torch.where(distances < exact, distances, far) + ahead


def _linear(inputs: int, outputs: int, variance: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=math.sqrt(variance))
    return layer


class RmsNorm(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))

    def forward(self, states: Tensor) -> Tensor:
        if self.training and states.is_cpu:
            return cast(Callable[..., Tensor], RmsNormFunction.apply)(states, self.weight)
        return self.weight * (states / torch.sqrt(states.pow(2).mean(-1, keepdim=True) + EPSILON))


class FeedForward(nn.Module):
    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.norm = RmsNorm(config.width)
        self.inner = _linear(config.width, config.feed_forward, 1 / config.width)
        self.outer = _linear(config.feed_forward, config.width, 1 / config.feed_forward)
        self.dropout = WindowDropout(config.dropout)

    def forward(self, states: Tensor) -> Tensor:
        inner = self.dropout(self.inner(self.norm(states)).relu_())
        update: Tensor = self.dropout(self.outer(inner))
        return states + update


class Attention(nn.Module):
    """T5 doesn't scale its logits; the query's initial weights are smaller instead."""

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.heads, self.head_width = config.heads, config.head_width
        inner = config.heads * config.head_width
        self.norm = RmsNorm(config.width)
        self.query = _linear(config.width, inner, 1 / (config.width * config.head_width))
        self.key = _linear(config.width, inner, 1 / config.width)
        self.value = _linear(config.width, inner, 1 / config.width)
        self.output = _linear(inner, config.width, 1 / inner)
        self.dropout = WindowDropout(config.dropout)

    def _split(self, states: Tensor) -> Tensor:
        """[batch, tokens, inner] -> [batch, heads, tokens, head_width]."""
        return states.reshape(states.shape[0], -1, self.heads, self.head_width).transpose(1, 2)

    def _weights(self, logits: Tensor) -> Tensor:
        # Over so few tokens, a CPU's softmax is three times as fast in 32 bits as in 16.
        weights: Tensor = self.dropout(in_autocast_precision(torch.softmax(logits.float(), -1)))
        return weights

    def keys_and_values(self, source: Tensor) -> tuple[Tensor, Tensor]:
        keys = self._split(self.key(source))
        if self.training:
            keys = keys.contiguous()  # or else the product makes a slower, transposing copy
        return keys.transpose(2, 3), self._split(self.value(source))

    def forward(
        self, states: Tensor, bias: Tensor, source: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """Attend to the `keys_and_values` of a source, or else to the states themselves."""
        normed = self.norm(states)
        keys, values = source or self.keys_and_values(normed)
        weights = self._weights(self._split(self.query(normed)) @ keys + bias)
        update: Tensor = self.dropout(self.output((weights @ values).transpose(1, 2).flatten(2)))
        return states + update

    def read(self, states: Tensor, bias: Tensor, memory: Tensor) -> Tensor:
        """Attend to a memory of many more tokens than there are states.

        The key and value weights are applied on the states' side, so the memory is not projected.
        """
        batch, tokens, width = states.shape
        key, value = (each.weight.view(self.heads, -1, width) for each in (self.key, self.value))
        queries = self.query(self.norm(states)).view(-1, self.heads, self.head_width)
        queries = (queries.transpose(0, 1) @ key).transpose(0, 1).reshape(batch, -1, width)
        weights = self._weights(queries @ memory.mT + bias)
        mixed = (weights @ memory).view(-1, self.heads, width).transpose(0, 1) @ value.mT
        update: Tensor = self.dropout(self.output(mixed.transpose(0, 1).reshape(batch, tokens, -1)))
        return states + update

    def step(self, states: Tensor, bias: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """Let each beam's newest token attend to that beam's few tokens.

        States are [batch, beams, width], `bias` is [tokens, heads, 1], and `past` holds the
        earlier tokens' keys and values as [batch, beams, (tokens - 1) * 2 * inner].
        """
        normed = self.norm(states)
        newest = [self.key(normed), self.value(normed)]
        if past is None:
            # A lone token has all of its own attention.
            lone: Tensor = self.dropout(self.output(newest[1]))
            return states + lone, torch.cat(newest, dim=-1)
        present = torch.cat([past, *newest], dim=-1)
        keys, values = present.reshape(-1, bias.shape[0], 2, self.heads, self.head_width).unbind(2)
        query = self.query(normed).reshape(-1, 1, self.heads, self.head_width)
        weights = self.dropout(torch.softmax((query * keys).sum(-1, keepdim=True) + bias, dim=1))
        mixed = (weights * values).sum(1).reshape(newest[1].shape)
        update: Tensor = self.dropout(self.output(mixed))
        return states + update, present
