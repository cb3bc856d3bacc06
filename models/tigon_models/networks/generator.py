"""Beam search and teacher forcing over the trie, as loop-free tensor programs."""

from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from tigon_models.arrays import Ints
from tigon_models.networks.base import MASKED, Network
from tigon_models.trie import TrieLevel, build_trie


class Branches(nn.Module):
    """One level of the trie, on the network's device."""

    first_child: Tensor
    last_child: Tensor
    code: Tensor
    parent: Tensor
    slots: Tensor

    def __init__(self, level: TrieLevel) -> None:
        super().__init__()
        self.fanout = level.fanout
        tables = {
            "first_child": level.first_child,
            "last_child": level.first_child + level.child_count - 1,
            "code": level.code,
            "parent": level.parent,
            "slots": range(self.fanout),
        }
        for name, values in tables.items():
            self.register_buffer(name, torch.tensor(values), persistent=False)

    def forward(self, nodes: Tensor, logits: Tensor, restrict: bool) -> tuple[Tensor, Tensor]:
        """Return each node's children and their log-probabilities: both [batch, beams, fanout].

        A node with fewer children repeats its last one, at a log-probability near MASKED.
        """
        slots = self.first_child[nodes].unsqueeze(-1) + self.slots
        children = torch.minimum(slots, self.last_child[nodes].unsqueeze(-1))
        logits = logits.gather(2, self.code[children]) + (slots - children).float() * MASKED
        return children, torch.log_softmax(logits, dim=-1) if restrict else logits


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
        self.trie = nn.ModuleList(Branches(level) for level in build_trie(codes))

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
        scores = torch.zeros_like(memory[:, :1, 0])
        nodes = scores.long()
        cache: list[Tensor] = []
        codes = None
        for level, (branches, width) in enumerate(zip(self.levels, widths, strict=True)):
            logits, cache = self.network.next_code_logits(context, cache, level, codes)
            children, steps = branches(nodes, logits, self.network.restricts_softmax)
            scores, chosen = (scores.unsqueeze(-1) + steps).flatten(1).topk(width)
            nodes = children.flatten(1).gather(1, chosen)
            codes = branches.code[nodes]
            cache = _follow(cache, torch.div(chosen, branches.fanout, rounding_mode="trunc"))
        return nodes, scores

    def score(self, memory: Tensor, memory_bias: Tensor, items: Tensor) -> Tensor:
        """Return the log-probability of generating each warm item: [batch, n] -> [batch, n]."""
        path = [items]
        for branches in reversed(self.levels):
            path.insert(0, branches.parent[path[0]])
        context = self.network.decoding_context(memory, memory_bias)
        logits, cache = self.network.next_code_logits(context, [], 0, None)
        cache = _follow(cache, path[0])
        first = self.levels[0]
        total = first(path[0][:, :1], logits, self.network.restricts_softmax)[1][:, 0]
        total = total.gather(1, path[1])
        for level, branches in enumerate(self.levels[1:], start=1):
            nodes = path[level]
            codes = self.levels[level - 1].code[nodes]
            logits, cache = self.network.next_code_logits(context, cache, level, codes)
            steps = branches(nodes, logits, self.network.restricts_softmax)[1]
            slot = path[level + 1] - branches.first_child[nodes]
            total = total + steps.gather(2, slot.unsqueeze(-1)).squeeze(-1)
        scores: Tensor = total
        return scores
