"""The default backbone: a causal encoder with one position per item."""

from itertools import accumulate

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tigon_models.architecture import Dimensions, NetworkConfig
from tigon_models.networks.base import Encoded, Histories, Network, attention_bias
from tigon_models.networks.dropout import Dropout


def _table(rows: int, width: int) -> nn.Embedding:
    table = nn.Embedding(rows, width)
    nn.init.normal_(table.weight, std=0.02)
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
        slopes = 2.0 ** -torch.arange(config.heads)
        self.distance_bias = nn.Parameter(-slopes[:, None] * torch.arange(history).log1p())
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, config.feed_forward),
            nn.GELU(),
            nn.Linear(config.feed_forward, config.width),
        )
        self.dropout = Dropout(config.dropout)

    def _split(self, states: Tensor) -> Tensor:
        return states.reshape(states.shape[0], -1, self.heads, self.head_width).transpose(1, 2)

    def forward(self, states: Tensor, distances: Tensor, mask: Tensor, last_only: bool) -> Tensor:
        asking = normed = self.attention_norm(states)
        if last_only:
            states, asking = states[:, -1:], normed[:, -1:]
            distances, mask = distances[-1:], mask[:, :, -1:]
        logits = self._split(self.query(asking)) @ self._split(self.key(normed)).transpose(2, 3)
        logits = logits * self.head_width**-0.5 + self.distance_bias[:, distances] + mask
        mixed = torch.softmax(logits, dim=-1) @ self._split(self.value(normed))
        states = states + self.dropout(self.output(mixed.transpose(1, 2).flatten(2)))
        change: Tensor = self.dropout(self.feed_forward(states))
        return states + change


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
        self.next_gaps = _table(dimensions.gap_token_count, width)
        self.input_norm = nn.LayerNorm(width)
        self.input_dropout = Dropout(config.input_dropout)
        self.layers = nn.ModuleList(Layer(config, dimensions.history) for _ in range(config.layers))
        self.norm = nn.LayerNorm(width)
        self.prefixes = nn.ModuleList(nn.Embedding(size, width) for size in sizes[:-1])
        self.code_heads = nn.ModuleList(
            nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, size))
            for size in sizes
        )

    def encode(self, histories: Histories, wanted: Tensor | None = None) -> Encoded:
        config = self.config
        states = histories.vectors
        if config.code_input:
            states = states + self.codes(histories.codes + self.code_offsets).sum(dim=2)
        if config.gap_tokens:
            states = states + self.gaps(histories.gaps)
        if config.request_time:
            states = states + self.next_gaps(histories.next_gaps)
        states = self.input_dropout(self.input_norm(states))
        length = states.shape[1]
        distances = self.distances[:length, :length]
        mask = self.causal_mask[:length, :length] + attention_bias(histories.present)[:, None, None]
        for depth, layer in enumerate(self.layers, start=1):
            states = layer(states, distances, mask, wanted is None and depth == len(self.layers))
        memory = self.norm(states if wanted is None else states[wanted][:, None])
        return Encoded(normalize(memory[:, 0], dim=-1), memory, torch.zeros_like(memory[:, :, 0]))

    def decoding_context(self, memory: Tensor, memory_bias: Tensor) -> list[Tensor]:
        return [memory]

    def next_code_logits(
        self, context: list[Tensor], cache: list[Tensor], level: int, codes: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        if codes is None:
            return self.code_heads[0](context[0]).float(), []
        states = (cache or context)[0] + self.prefixes[level - 1](codes)
        return self.code_heads[level](states).float(), [states]
