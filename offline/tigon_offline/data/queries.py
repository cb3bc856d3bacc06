"""A log's histories as the queries that a client would send."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.kinds import Kind, Kinds
from tigon_models.query import Query
from tigon_models.ranking.history import kinds_of_types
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
        ratings=_numbers(log.ratings, events),
        **fields,
    )
    if log.types is not None:
        query.event_types = [log.type_names[number] for number in log.types[events].tolist()]
    if log.visits is not None and log.ties == "sequence":  # else the times tell the baskets
        query.order_ids = list(map(str, log.visits[events].tolist()))
    if log.kinds is not None or query.order_ids or query.values:
        _name_kinds(query, log, log.each_kind[events])
    return query


def _name_kinds(query: Query, log: Log, kinds: Kinds) -> None:
    """Give its kind as its type to each event that would otherwise be read as another kind."""
    amounts = (None if c is None else np.array(c, float) for c in (query.quantities, query.ratings))
    table = log.event_kinds.knowing(log.type_names)
    read = table.with_amounts(kinds_of_types(query, table), *amounts)
    if len(misread := np.flatnonzero(read != kinds)):
        query.event_types = names = list(query.event_types or [None] * len(kinds))
        for event in misread.tolist():
            names[event] = Kind(kinds[event]).label


def _numbers(column: Floats | None, events: slice) -> list[float | None] | None:
    if column is None:
        return None
    numbers: list[float | None] = column[events].tolist()
    for position in np.flatnonzero(np.isnan(column[events])).tolist():
        numbers[position] = None
    return numbers
