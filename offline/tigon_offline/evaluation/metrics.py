"""Recall and NDCG, for one target a list."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints

MISSED = np.iinfo(np.int64).max


def target_ranks(lists: Iterable[Sequence[str]], targets: Iterable[str]) -> Ints:
    """Return each target's place in its list, from 0, or MISSED."""
    pairs = zip(lists, targets, strict=True)
    return np.array([ids.index(t) if t in ids else MISSED for ids, t in pairs], dtype=np.int64)


def recall(ranks: Ints, k: int) -> NDArray[np.float64]:
    """Return each case's Recall@k."""
    return (ranks < k).astype(np.float64)


def ndcg(ranks: Ints, k: int) -> NDArray[np.float64]:
    """Return each case's NDCG@k."""
    return np.where(ranks < k, 1 / np.log2(ranks + 2.0), 0.0)
