"""The default backbone: a causal encoder with one position per visit."""

from itertools import accumulate
from typing import cast

import torch
from torch import Tensor, nn

from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.base import MASKED, Encoded, Histories, Network, attention_bias
from tigon_models.networks.dropout import Dropout


def _table(rows: int, width: int, std: float = 0.02) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=std)
    return table


class Layer(nn.Module):
    def __init__(self, config: NetworkConfig, history: int) -> None:
        super().__init__()
        self.heads, self.head_width = config.heads, config.head_width
        inner = config.heads * config.head_width
        self.attention_norm = nn.LayerNorm(config.width)
        self.query = nn.Linear(config.width, inner)
        self.key = nn.Linear(config.width, inner, bias=False)
        self.value = nn.Linear(config.width, inner, bias=False)
        self.output = nn.Linear(inner, config.width)
        slopes = torch.linspace(1, 0.25, config.heads)
        self.distance_bias = nn.Parameter(-slopes[:, None] * torch.arange(history).log1p())
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, config.feed_forward),
            nn.ReLU(),
            nn.Linear(config.feed_forward, config.width),
        )
        self.dropout = Dropout(config.dropout)

    def _split(self, states: Tensor, length: int) -> Tensor:
        return states.reshape(-1, length, self.heads, self.head_width).transpose(1, 2)

    def forward(self, states: Tensor, bias: Tensor, length: int, last_only: bool) -> Tensor:
        """States are [sequences * length, width]. On a matrix, a layer exports as one node."""
        asking = normed = self.attention_norm(states)
        if last_only:
            states = states.reshape(-1, length, self.output.out_features)[:, -1]
            asking = self.attention_norm(states)
        queries = self._split(self.query(asking), 1 if last_only else length)
        keys, values = (self._split(each(normed), length) for each in (self.key, self.value))
        logits = queries @ keys.transpose(2, 3) * self.head_width**-0.5 + bias
        mixed = torch.softmax(logits, dim=-1) @ values
        mixed = (mixed if last_only else mixed.transpose(1, 2)).reshape(-1, self.output.in_features)
        states = states + self.dropout(self.output(mixed))
        changed: Tensor = states + self.dropout(self.feed_forward(states))
        return changed


class CausalNetwork(Network):
    learns_every_position = True
    restricts_softmax = True
    code_offsets: Tensor
    distances: Tensor
    causal_mask: Tensor

    def __init__(self, config: NetworkConfig, dimensions: Dimensions) -> None:
        super().__init__(config, dimensions)
        width, sizes = config.width, dimensions.code_sizes
        offsets = list(accumulate(sizes, initial=0))
        self.register_buffer("code_offsets", torch.tensor(offsets[:-1]), persistent=False)
        distances = torch.arange(dimensions.history)[:, None] - torch.arange(dimensions.history)
        self.register_buffer("distances", distances.clamp(min=0), persistent=False)
        self.register_buffer("causal_mask", attention_bias(distances >= 0), persistent=False)

        self.codes = _table(offsets[-1], width)
        self.gaps = _table(dimensions.gap_token_count, width)
        self.input_norm = nn.LayerNorm(width)
        self.input_dropout = Dropout(config.input_dropout)
        self.layers = nn.ModuleList(Layer(config, dimensions.history) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)
        # The request's time joins after the encoder, where withholding it disturbs nothing else.
        self.request_tokens = _table(dimensions.gap_token_count, config.feed_forward, std=0.5)
        self.request_inner = nn.Linear(width, config.feed_forward)
        self.request_outer = nn.Linear(config.feed_forward, width)
        self.prefixes = nn.ModuleList(_table(size, width, std=0.5) for size in sizes[:-1])
        self.code_inner = nn.ModuleList(nn.Linear(width, width) for _ in sizes)
        self.code_outer = nn.ModuleList(nn.Linear(width, size) for size in sizes)

    def encode(self, histories: Histories, every_position: bool = False) -> Encoded:
        config = self.config
        states = histories.vectors if config.text_input else torch.zeros_like(histories.vectors)
        if config.code_input:
            states = states + self.codes(histories.codes + self.code_offsets).sum(dim=2)
        if config.gap_tokens:
            states = states + self.gaps(histories.gaps)
        length, segments = states.shape[1], histories.segments[:, None, None]
        states = self.input_dropout(self.input_norm(states)).reshape(-1, config.width)
        together = segments == segments.transpose(2, 3)
        for depth, layer in enumerate(cast(list[Layer], self.layers), start=1):
            # The whole table is a constant of the exported graph, and any corner of it will do.
            bias = layer.distance_bias[:, self.distances] + self.causal_mask
            if last_only := not every_position and depth == config.layers:
                bias = torch.where(together[:, :, -1:], bias[:, -1:, -length:], MASKED)
            else:
                bias = torch.where(together, bias[:, :length, :length], MASKED)
            states = layer(states, bias, length, last_only)
        states = self.norm(states)
        if config.request_time:
            inner = self.request_inner(states) + self.request_tokens(histories.request)
            states = states + self.request_outer(torch.relu(inner))
        lengths = states.norm(dim=-1, keepdim=True).clamp(min=1e-12)
        return Encoded(states / lengths, states[:, None], 0 * lengths)

    def decoding_context(self, memory: Tensor, memory_bias: Tensor) -> list[Tensor]:
        return [memory]

    def next_code_logits(
        self, context: list[Tensor], cache: list[Tensor], level: int, codes: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        inner = self.code_inner[level](context[0])
        if codes is not None:
            prefix = self.prefixes[level - 1](codes)
            cache = [cache[0] + prefix if cache else prefix]
            inner = inner + cache[0]
        return self.code_outer[level](torch.relu(inner)).float(), cache
