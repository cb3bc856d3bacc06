"""Every stored user's history, in one pass over the store."""

from collections.abc import Iterator
from itertools import chain, groupby
from operator import attrgetter

from tigon_models.guests import is_guest
from tigon_models.query import EVENT_COLUMNS, Query
from tigon_service.events.event import StoredHistory
from tigon_service.events.joining import join_history
from tigon_service.events.stores.base import EventStore

_COLUMNS = attrgetter("item_id", "timestamp", *EVENT_COLUMNS)


def stored_queries(store: EventStore, now: int) -> Iterator[tuple[str, Query]]:
    for user_id, events in groupby(chain.from_iterable(store.scan()), attrgetter("user_id")):
        if not is_guest(user_id):
            query = Query(item_ids=[], timestamps=[], now=now)
            join_history(query, StoredHistory.of(*zip(*map(_COLUMNS, events), strict=True)))
            yield user_id, query
