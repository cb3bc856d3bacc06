"""Beam search and teacher forcing over the trie, as loop-free tensor programs."""

from collections.abc import Sequence
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from tigon_models.arrays import Ints
from tigon_models.networks.base import MASKED, Network
from tigon_models.semantic_ids.trie import TrieLevel, build_trie


class Branches(nn.Module):
    """One level of the trie, on the network's device.

    Parents with the same codes among their children share a pattern, which keeps the tables small.
    """

    first_child: Tensor  # [parents]
    pattern: Tensor  # [parents]
    bias: Tensor  # [patterns, codes], MASKED where there is no child
    sibling: Tensor  # [patterns * codes], a child's place among its parent's, or else 0
    code: Tensor  # [children]
    parent: Tensor  # [children]

    def __init__(self, level: TrieLevel, size: int) -> None:
        super().__init__()
        self.size, self.fanout = size, level.fanout
        bits = np.zeros((len(level.first_child), -(-size // 8)), dtype=np.uint8)
        np.bitwise_or.at(
            bits, (level.parent, level.code // 8), (128 >> level.code % 8).astype("u1")
        )
        _, examples, pattern = np.unique(
            bits.view(f"V{bits.shape[1]}")[:, 0], return_index=True, return_inverse=True
        )
        exists = np.unpackbits(bits[examples], axis=1, count=size).astype(np.bool_)
        tables = {
            "first_child": level.first_child,
            "pattern": pattern,
            "bias": np.where(exists, np.float32(0), np.float32(MASKED)),
            "sibling": ((exists.cumsum(axis=1, dtype=np.int32) - 1) * exists).ravel(),
            "code": level.code,
            "parent": level.parent,
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, nodes: Tensor, logits: Tensor, restrict: bool) -> Tensor:
        """Return each code's log-probability below each node: [batch, beams, codes]."""
        logits = logits + self.bias[self.pattern[nodes]]
        return torch.log_softmax(logits, dim=-1) if restrict else logits

    def from_root(self, logits: Tensor, restrict: bool) -> Tensor:
        """The same at the first level, whose one node needs no looking up: [batch, codes]."""
        logits = logits.flatten(1) + self.bias
        return torch.log_softmax(logits, dim=-1) if restrict else logits

    def child(self, nodes: Tensor, codes: Tensor) -> Tensor:
        return (
            self.first_child[nodes] + self.sibling[self.pattern[nodes] * self.size + codes].long()
        )


def _follow(cache: list[Tensor], beams: Tensor) -> list[Tensor]:
    """Give each new beam the cache of the beam that it extends: `beams` is [batch, new beams]."""
    if not cache:
        return cache
    rows = beams + torch.arange(beams.shape[0], device=beams.device)[:, None] * cache[0].shape[1]
    return [entry.flatten(0, 1)[rows] for entry in cache]


class Generator(nn.Module):
    """A network's SID head over the warm items, whose `codes` are in trie order."""

    def __init__(self, network: Network, codes: Ints) -> None:
        super().__init__()
        self.network = network
        self.trie = nn.ModuleList(map(Branches, build_trie(codes), network.dimensions.code_sizes))

    @property
    def levels(self) -> list[Branches]:
        return cast(list[Branches], list(self.trie))

    def generate(
        self, memory: Tensor, memory_bias: Tensor, widths: Sequence[int]
    ) -> tuple[Tensor, Tensor]:
        """Return the beam's items and log-probabilities, best first: both [batch, widths[-1]].

        No level may be wider than its predecessor's children can fill. A beam that found no
        item has a log-probability near MASKED.
        """
        context = self.network.decoding_context(memory, memory_bias)
        restrict = self.network.restricts_softmax
        logits, cache = self.network.next_code_logits(context, [], 0, None)
        scores, codes = self.levels[0].from_root(logits, restrict).topk(widths[0])
        nodes = self.levels[0].sibling[codes].long()
        cache = _follow(cache, torch.zeros_like(codes))
        for level, (branches, width) in enumerate(zip(self.levels[1:], widths[1:], strict=True), 1):
            logits, cache = self.network.next_code_logits(context, cache, level, codes)
            steps = branches(nodes, logits, restrict)
            scores, chosen = (scores.unsqueeze(-1) + steps).flatten(1).topk(width)
            beams = torch.div(chosen, branches.size, rounding_mode="trunc")
            codes = chosen.fmod(branches.size)
            nodes = branches.child(nodes.gather(1, beams), codes)
            cache = _follow(cache, beams)
        return nodes, scores

    def score(self, memory: Tensor, memory_bias: Tensor, items: Tensor) -> Tensor:
        """Return the log-probability of generating each warm item: [batch, n] -> [batch, n]."""
        path = [items]
        for branches in reversed(self.levels):
            path.insert(0, branches.parent[path[0]])
        context = self.network.decoding_context(memory, memory_bias)
        restrict = self.network.restricts_softmax
        logits, cache = self.network.next_code_logits(context, [], 0, None)
        cache = _follow(cache, path[0])
        codes = self.levels[0].code[path[1]]
        total = self.levels[0].from_root(logits, restrict).gather(1, codes)
        for level, branches in enumerate(self.levels[1:], start=1):
            logits, cache = self.network.next_code_logits(context, cache, level, codes)
            codes = branches.code[path[level + 1]]
            steps = branches(path[level], logits, restrict)
            total = total + steps.gather(2, codes.unsqueeze(-1)).squeeze(-1)
        return total
