"""Put events in order: by user, then time, then position in the file."""

import numpy as np
from scipy.sparse import csc_array

from tigon_models.arrays import Ints


def order_events(users: Ints, times: Ints) -> tuple[Ints, Ints, Ints]:
    """Return `np.lexsort((times, users))`, each user's offset in it, and the times in that order.

    Most logs have each user's events in time order already, and need only the grouping.
    """
    order, offsets = _group(users)
    ordered = times.take(order)
    backwards = ordered[1:] < ordered[:-1]
    backwards[offsets[1:-1] - 1] = False
    if backwards.any():
        by_time = times.argsort(kind="stable")
        order = by_time.take(_group(users.take(by_time))[0])
        ordered = times.take(order)
    return order, offsets, ordered


def _group(users: Ints) -> tuple[Ints, Ints]:
    """A stable counting sort, which is how SciPy turns a sparse matrix's columns into rows."""
    events = len(users)
    columns = np.arange(events + 1, dtype=np.int32)
    matrix = csc_array((np.ones(events, dtype=np.bool_), users.astype(np.int32), columns)).tocsr()
    return matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
