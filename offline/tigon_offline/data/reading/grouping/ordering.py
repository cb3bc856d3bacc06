"""Put events in order: by user, then time, then position in the file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from tigon_models.arrays import Ints
from tigon_offline.data.dataset import Indices


def order_events(users: Indices, times: Ints) -> tuple[Ints, Indices, Ints]:
    """Return each user's offset, the rows in `np.lexsort((times, users))` order, and their times.

    Most logs have each user's events in time order already, and need only the grouping.
    """
    offsets, rows = _group(users, np.arange(len(users), dtype=np.int32))
    ordered = times[rows]
    backwards = ordered[1:] < ordered[:-1]
    backwards[offsets[1:-1] - 1] = False
    if backwards.any():
        del rows, ordered
        by_time = times.argsort(kind="stable").astype(np.int32)
        offsets, rows = _group(users[by_time], by_time)
        ordered = times[rows]
    return offsets, rows, ordered


def _group(users: Indices, values: NDArray[Any]) -> tuple[Ints, NDArray[Any]]:
    """A stable counting sort, which is how SciPy turns a sparse matrix's columns into rows."""
    structure = users.astype(np.int32, copy=False), np.arange(len(users) + 1, dtype=np.int32)
    matrix = csc_array((values, *structure)).tocsr()
    return matrix.indptr.astype(np.int64), matrix.data
