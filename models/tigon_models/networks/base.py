"""What every backbone offers: encode a history, give the dense query, predict the next code."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.projection import ItemProjection

MASKED = -1e9  # finite, so that a row with nothing to attend to yields no NaN


class Histories(NamedTuple):
    """Histories padded on the left, so that the newest event is always the last."""

    vectors: Tensor  # [batch, positions, width]
    codes: Tensor  # [batch, positions, levels]
    gaps: Tensor  # [batch, positions], the token for the time before each
    segments: Tensor  # [batch, positions], 0 for padding; training packs histories into sequences
    request: Tensor  # [predictions], the token for the time up to each request


class Encoded(NamedTuple):
    query: Tensor  # [batch, width], of length one
    memory: Tensor  # [batch, tokens, width], what the SID head reads
    memory_bias: Tensor  # [batch, tokens], MASKED for padding and otherwise zero


def attention_bias(visible: Tensor) -> Tensor:
    return (visible.to(torch.float32) - 1.0) * -MASKED


class Network(nn.Module, ABC):
    # A causal encoder learns from all of a history's prefixes in one pass.
    learns_every_position: ClassVar[bool]
    # Whether the softmax over codes is taken over the trie's branches alone.
    restricts_softmax: ClassVar[bool]
    # The weights that `training.token_rate` applies to.
    token_tables: ClassVar[tuple[str, ...]] = ()

    def __init__(self, config: NetworkConfig, dimensions: Dimensions) -> None:
        super().__init__()
        self.config = config
        self.dimensions = dimensions
        self.projection = ItemProjection(config, dimensions)
        # These join the items' vectors before a basket is pooled, and so before `encode`.
        types = torch.zeros(dimensions.type_count, config.width)
        self.type_vectors = nn.Parameter(types) if dimensions.type_count else None

    @abstractmethod
    def encode(self, histories: Histories, every_position: bool = False) -> Encoded:
        """Predict after each sequence's last event or, if the network can, after every event."""

    @abstractmethod
    def decoding_context(self, memory: Tensor, memory_bias: Tensor) -> list[Tensor]:
        """Compute what all beams of one history share."""

    @abstractmethod
    def next_code_logits(
        self, context: list[Tensor], cache: list[Tensor], level: int, codes: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        """Extend each beam by its latest code, and score the codes of `level`.

        `codes` is [batch, beams], or None at level 0, which has one beam and an empty cache. Each
        cache entry is [batch, beams, n]. The logits are [batch, beams, code_sizes[level]]; unless
        the network restricts its softmax, they are log-probabilities.
        """
