"""Array types, and the few operations on them that several modules share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

NO_INTS: Ints = np.empty(0, dtype=np.int64)
NO_FLOATS: Floats = np.empty(0, dtype=np.float32)


def unit_rows(vectors: Floats) -> Floats:
    """Scale each row to length one; a zero row stays zero: [..., width] -> [..., width]."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def contenders(scores: Floats, count: int, slack: float = 0.0) -> Ints:
    """Return a few positions that include all within `slack` of the `count` highest scores."""
    depth = min(len(scores) // (8 * max(count, 1)), 32)
    if depth < 2:
        return np.arange(len(scores))
    # The best of each column of a grid are distinct scores, so their count-th bounds all scores'.
    leaders = scores[: len(scores) // depth * depth].reshape(depth, -1).max(axis=0)
    leaders.partition(-count)
    return (scores >= float(leaders[-count]) - slack).nonzero()[0]


def best_first(scores: Floats, count: int) -> Ints:
    """Return the positions of the `count` highest scores, highest first; ties keep their order."""
    if len(scores) <= 256:
        return (-scores).argsort(kind="stable")[:count]
    few = contenders(scores, count)
    return few[(-scores[few]).argsort(kind="stable")[:count]]
