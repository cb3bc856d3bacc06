"""Array types, and the few operations on them that several modules share."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def unit_rows(vectors: Floats) -> Floats:
    """Scale each row to length one; a zero row stays zero: [..., width] -> [..., width]."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)


def best_first(scores: Floats, count: int) -> Ints:
    """Return the positions of the `count` highest scores, highest first."""
    if len(scores) <= max(count, 256):
        return (-scores).argsort(kind="stable")[:count]
    best: Ints = np.sort(scores.argpartition(-count)[len(scores) - count :])
    return best[(-scores[best]).argsort(kind="stable")]
