"""The papers' backbone: a T5 that reads one token per code."""

from itertools import accumulate
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.base import MASKED, Encoded, Histories, Network, attention_bias
from tigon_models.networks.t5_layers import (
    BUCKETS,
    Attention,
    FeedForward,
    RmsNorm,
    position_buckets,
)
from tigon_models.networks.t5_training import WindowDropout, in_autocast_precision

PAD = 0  # also the decoder's first token


class Block(nn.Module):
    def __init__(self, config: NetworkConfig, *, reads_memory: bool) -> None:
        super().__init__()
        self.attention = Attention(config)
        if reads_memory:
            self.cross_attention = Attention(config)
        self.feed_forward = FeedForward(config)


class Stack(nn.Module):
    buckets: Tensor

    def __init__(self, config: NetworkConfig, length: int, *, decodes: bool) -> None:
        super().__init__()
        depth = (decodes and config.decoder_layers) or config.layers
        self.layers = nn.ModuleList(Block(config, reads_memory=decodes) for _ in range(depth))
        self.position_bias = nn.Embedding(BUCKETS, config.heads)
        nn.init.normal_(self.position_bias.weight, std=config.width**-0.5)
        self.norm = RmsNorm(config.width)
        buckets = position_buckets(length, bidirectional=not decodes)
        self.register_buffer("buckets", buckets, persistent=False)

    @property
    def blocks(self) -> list[Block]:
        return cast(list[Block], list(self.layers))


class T5Network(Network):
    """The vocabulary is ChronoSID's: PAD, the M codes level by level, EOS, the gap tokens."""

    learns_every_position = False
    restricts_softmax = False
    token_tables = (
        *("tokens.weight", "request_tokens.weight", "item_positions.weight", "slot_positions"),
        *("encoder.position_bias.weight", "decoder.position_bias.weight"),
    )
    code_offsets: Tensor

    def __init__(self, config: NetworkConfig, dimensions: Dimensions) -> None:
        super().__init__(config, dimensions)
        self.first_tokens = list(accumulate(dimensions.code_sizes, initial=PAD + 1))
        self.first_gap_token = self.first_tokens[-1] + 1
        gap_tokens = dimensions.gap_token_count if config.gap_tokens else 0
        self.tokens = nn.Embedding(self.first_gap_token + gap_tokens, config.width)
        self.register_buffer("code_offsets", torch.tensor(self.first_tokens[:-1]), persistent=False)

        levels = len(dimensions.code_sizes)
        self.slots = (levels if config.code_input else 1) + config.gap_tokens
        if config.text_input or config.recency_input:
            self.item_positions = nn.Embedding(dimensions.history, config.width)
        if config.text_input:
            self.slot_positions = nn.Parameter(torch.randn(self.slots, config.width))
            self.input_norm = nn.LayerNorm(config.width)
            self.input_dropout = WindowDropout(config.input_dropout)
        if config.request_time:
            self.request_tokens = nn.Embedding(dimensions.gap_token_count, config.width)
        self.dropout = WindowDropout(config.dropout)
        length = dimensions.history * self.slots + config.request_time
        self.encoder = Stack(config, length, decodes=False)
        if config.sid_head:
            self.decoder = Stack(config, levels, decodes=True)

    def embed(self, histories: Histories) -> tuple[Tensor, Tensor]:
        """Return the encoder's input [batch, tokens, width], and its padding's bias."""
        config = self.config
        present = histories.segments > 0
        slots = histories.vectors[:, :, None]
        if config.code_input:
            codes = self.tokens(histories.codes + self.code_offsets)
            slots = codes + slots if config.text_input else codes
        if config.gap_tokens:
            gaps = self.tokens(histories.gaps + self.first_gap_token)
            slots = torch.cat([gaps[:, :, None], slots], dim=2)
        if config.recency_input:
            # The decoder's attention has no positions, so it can't otherwise find the newest event.
            counts = present.long().cumsum(1)
            positions = (counts[:, -1:] - counts) * present
            slots = slots + self.item_positions(positions)[:, :, None]
        elif config.text_input:
            positions = (present.long().cumsum(1) - 1).clamp(min=0)
            slots = slots + self.item_positions(positions)[:, :, None]
        if config.text_input:
            slots = in_autocast_precision(slots + self.slot_positions)
            slots = self.input_dropout(self.input_norm(slots))
        states = slots.flatten(1, 2)
        bias = attention_bias(present)[:, :, None].expand(-1, -1, self.slots).flatten(1)
        if config.request_time:
            states = torch.cat([states, self.request_tokens(histories.request[:, None])], dim=1)
            bias = torch.cat([bias, bias[:, -1:]], dim=1)
        return states, bias

    def encode(self, histories: Histories, every_position: bool = False) -> Encoded:
        states, padding = self.embed(histories)
        length = states.shape[1]
        positions = self.encoder.position_bias(self.encoder.buckets[:length, :length])
        bias = in_autocast_precision(
            positions.permute(2, 0, 1).contiguous() + padding[:, None, None]
        )
        states = self.dropout(in_autocast_precision(states))
        for block in self.encoder.blocks:
            states = block.feed_forward(block.attention(states, bias))
        memory = self.dropout(self.encoder.norm(states))
        return Encoded(normalize(memory[:, -1].float(), dim=-1), memory, padding)

    def log_likelihood(self, memory: Tensor, memory_bias: Tensor, codes: Tensor) -> Tensor:
        """Teacher forcing, of all levels at once: [batch, levels] -> [batch]."""
        targets = codes + self.code_offsets
        states = self.tokens(nn.functional.pad(targets[:, :-1], (1, 0), value=PAD))
        states = self.dropout(in_autocast_precision(states))
        positions = self.decoder.position_bias(self.decoder.buckets).permute(2, 0, 1)
        bias = in_autocast_precision(positions + torch.full_like(positions, MASKED).triu(1))
        memory_bias = in_autocast_precision(memory_bias[:, None])
        for block in self.decoder.blocks:
            states = block.cross_attention.read(block.attention(states, bias), memory_bias, memory)
            states = block.feed_forward(states)
        states = self.dropout(self.decoder.norm(states)) * self.config.width**-0.5
        logits = torch.log_softmax((states @ self.tokens.weight.T).float(), dim=-1)
        return logits.gather(2, targets[:, :, None]).sum(dim=(1, 2))

    def decoding_context(self, memory: Tensor, memory_bias: Tensor) -> list[Tensor]:
        context = [memory_bias[:, None, None]]
        for block in self.decoder.blocks:
            context += block.cross_attention.keys_and_values(memory)
        return context

    def next_code_logits(
        self, context: list[Tensor], cache: list[Tensor], level: int, codes: Tensor | None
    ) -> tuple[Tensor, list[Tensor]]:
        memory_bias = context[0]
        if codes is None:
            tokens = torch.full_like(memory_bias[:, 0, 0, :1], PAD, dtype=torch.int64)
        else:
            tokens = codes + self.first_tokens[level - 1]
        states = self.dropout(self.tokens(tokens))
        bias = self.decoder.position_bias(self.decoder.buckets[level, : level + 1])[:, :, None]
        extended = []
        for layer, block in enumerate(self.decoder.blocks):
            states, present = block.attention.step(states, bias, cache[layer] if cache else None)
            extended.append(present)
            memory = context[2 * layer + 1], context[2 * layer + 2]
            states = block.feed_forward(block.cross_attention(states, memory_bias, memory))
        states = self.dropout(self.decoder.norm(states)) * self.config.width**-0.5
        logits = torch.log_softmax((states @ self.tokens.weight.T).float(), dim=-1)
        return logits[..., self.first_tokens[level] : self.first_tokens[level + 1]], extended
