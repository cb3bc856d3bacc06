"""A log's histories as the queries that a client would send."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.query import Query
from tigon_offline.data.dataset import Log

MAX_HISTORY = 10_000  # as many events as the service takes by default


def query_of(
    log: Log, item_ids: Sequence[str], events: slice, *, longest: int = MAX_HISTORY, **fields: Any
) -> Query:
    """Return the query whose history is some of one user's events. `item_ids` are by row."""
    events = slice(max(events.start, events.stop - longest), events.stop)
    query = Query(
        item_ids=[item_ids[row] for row in log.items[events].tolist()],
        timestamps=log.timestamps[events].tolist(),
        quantities=_numbers(log.quantities, events),
        values=_numbers(log.values, events),
        **fields,
    )
    if log.types is not None:
        query.event_types = [log.type_names[number] for number in log.types[events].tolist()]
    if log.visits is not None and log.ties == "sequence":  # else the times tell the baskets
        query.order_ids = list(map(str, log.visits[events].tolist()))
    return query


def _numbers(column: Floats | None, events: slice) -> list[float | None] | None:
    if column is None:
        return None
    numbers: list[float | None] = column[events].tolist()
    for place in np.flatnonzero(np.isnan(column[events])).tolist():
        numbers[place] = None
    return numbers
