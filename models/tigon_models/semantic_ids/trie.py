"""The warm items' semantic IDs as a trie of flat arrays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Ints


@dataclass(frozen=True)
class TrieLevel:
    """The step from prefixes of one length (parents) to the next (children)."""

    first_child: Ints  # [parents]; a parent's children are consecutive
    child_count: Ints  # [parents]
    code: Ints  # [children]
    parent: Ints  # [children]

    @property
    def fanout(self) -> int:
        return int(self.child_count.max())


def trie_order(codes: Ints) -> Ints:
    """Return the order in which leaf i of the trie is item i: [items, levels] -> [items]."""
    return np.lexsort(codes.T[::-1])


def build_trie(codes: Ints) -> list[TrieLevel]:
    """Build the trie of distinct semantic IDs that are in `trie_order`: [items, levels]."""
    levels = []
    node = np.zeros(len(codes), dtype=np.int64)
    starts_node = np.arange(len(codes)) == 0
    for column in codes.T:
        starts_node[1:] |= column[1:] != column[:-1]
        parent = node[starts_node]
        child_count = np.bincount(parent)
        first_child = np.cumsum(child_count) - child_count
        levels.append(TrieLevel(first_child, child_count, column[starts_node], parent))
        node = np.cumsum(starts_node) - 1
    if not starts_node.all():
        raise ValueError("two items share a semantic ID")
    return levels


def fit_widths(
    widths: Sequence[int], node_counts: Sequence[int], fanouts: Sequence[int]
) -> list[int]:
    """Narrow each level's beam to the prefixes that exist there and that it can reach."""
    fitted = [1]
    for width, nodes, fanout in zip(widths, node_counts, fanouts, strict=True):
        fitted.append(min(width, nodes, fitted[-1] * fanout))
    return fitted[1:]
