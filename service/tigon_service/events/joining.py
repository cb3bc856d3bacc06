"""Puts a user's stored events before those that a request brought."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import Any

from tigon_models.query import Query
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_service.events.event import HISTORY_COLUMNS, StoredHistory

NO_HISTORY = "user_id: the store couldn't supply the history, so this list is made without it"


def join_history(query: Query, stored: StoredHistory | None) -> list[str]:
    """Change the query in place, and return its answer's warnings. None is a failed read."""
    if stored is None:
        return [NO_HISTORY]
    warnings, count = [], len(stored.timestamps)
    # The caller can't correct a stored time, so it is no reason to refuse the request.
    if query.now is not None and count and stored.timestamps[-1] > query.now + CLOCK_SKEW:
        count = bisect_right(stored.timestamps, query.now + CLOCK_SKEW)
        warnings.append(f"now: later stored events are left out ({len(stored.timestamps) - count})")
        columns: list[Any] = [
            column and column[:count] for column in stored[: len(HISTORY_COLUMNS)]
        ]
        stored = StoredHistory(*columns)
    if count and not query.item_ids:
        for name, column in zip(HISTORY_COLUMNS, stored, strict=False):
            setattr(query, name, column)
    elif count:
        unmatched, new = Counter(_identities(stored)), []
        for identity in _identities(query):
            unmatched[identity] -= 1
            new.append(unmatched[identity] < 0)
        for name, column in zip(HISTORY_COLUMNS, stored, strict=False):
            own: Sequence[Any] | None = getattr(query, name)
            if column or own:
                joined = [*(column or repeat(None, count)), *compress(own or repeat(None), new)]
                setattr(query, name, joined)
    return warnings


def _identities(history: StoredHistory | Query) -> Iterable[tuple[str, int, str, bool]]:
    """A page may know less of an event than the store does, so most fields are left out."""
    types = ((name or "").casefold() for name in history.event_types or repeat(None))
    returns = ((amount or 0) < 0 for amount in history.quantities or repeat(None))
    return zip(history.item_ids, history.timestamps, types, returns, strict=False)
