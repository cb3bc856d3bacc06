"""Put events in order: by user, then time, then position in the file."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from tigon_models.arrays import Ints
from tigon_offline.data.reading.grouping.side_by_side import side_by_side


def order_events(users: NDArray[Any], items: NDArray[Any], times: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each user's offset, and the items and times in `np.lexsort((times, users))` order.

    Most logs have each user's events in time order already, and need only the grouping.
    """
    offsets, ordered_items, ordered_times = _group(users, items, times)
    backwards = ordered_times[1:] < ordered_times[:-1]
    backwards[offsets[1:-1] - 1] = False
    if not backwards.any():
        return offsets, ordered_items, ordered_times
    by_time = times.argsort(kind="stable")
    return _group(*side_by_side(lambda column: column.take(by_time), users, items, times))


def _group(users: NDArray[Any], items: NDArray[Any], times: Ints) -> tuple[Ints, Ints, Ints]:
    """A stable counting sort, which is how SciPy turns a sparse matrix's columns into rows."""
    structure = users.astype(np.int32, copy=False), np.arange(len(users) + 1, dtype=np.int32)

    def grouped(values: NDArray[Any]) -> tuple[Ints, Ints]:
        matrix = csc_array((values, *structure)).tocsr()
        return matrix.indptr.astype(np.int64), matrix.data.astype(np.int64, copy=False)

    (offsets, items), (_, times) = side_by_side(grouped, items, times)
    return offsets, items, times
