"""Array types, and unit vectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]
Arrays = Mapping[str, NDArray[Any]]

NO_INTS: Ints = np.empty(0, dtype=np.int64)
NO_FLOATS: Floats = np.empty(0, dtype=np.float32)
NO_MASK: Mask = np.empty(0, dtype=np.bool_)


def unit_rows(vectors: Floats) -> Floats:
    """Scale each row to length one; a zero row stays zero: [..., width] -> [..., width]."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)
