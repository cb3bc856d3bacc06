"""An event, and a user's events as a query takes them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tigon_models.kinds import EventKinds, amounts_matter
from tigon_service.events.showing import StoredLists


class Event(NamedTuple):
    item_id: str
    timestamp: int  # Unix seconds
    user_id: str | None = None
    event_type: str | None = None
    quantity: float | None = None  # negative for a return
    value: float | None = None
    order_id: str | None = None
    recommendation_id: str | None = None
    received_at: int | None = None  # set by the store, unless a backup says when it was
    event_id: str | None = None
    rating: float | None = None
    context: Mapping[str, str] | None = None
    copy: int = 0  # set by the store: how many lines of its call had its identity before it
    joined_id: str | None = None  # for a purchase that quotes no list: the one it is credited to

    @property
    def folded_type(self) -> str:
        """The type as models and identities compare it; empty for none."""
        return (self.event_type or "").casefold()

    @property
    def list_id(self) -> str | None:
        """The ID of the list that it is credited to."""
        return self.recommendation_id or self.joined_id

    @property
    def is_return(self) -> bool:
        return self.quantity is not None and self.quantity < 0

    @property
    def is_order(self) -> bool:
        return self.order_id is not None or self.value is not None


def kinds_of(events: Sequence[Event], table: EventKinds) -> list[int]:
    """Return `table.of` for each event."""
    names = [(event.event_type, event.is_order) for event in events]
    by_name = {name: int(table.of_type(name[0], is_order=name[1])) for name in set(names)}
    kinds = [by_name[name] for name in names]
    amounts = [(event.quantity, event.rating) for event in events]
    if any(amounts_matter(*each) for each in set(amounts)):
        columns = np.array(amounts, dtype=np.float64).T
        kinds = table.with_amounts(np.array(kinds, dtype=np.int8), *columns).tolist()
    return kinds


class Membership(NamedTuple):
    """Whose history it is, and their arm in the last experiment that they joined."""

    account_id: str
    experiment: str = ""
    arm: int = 0


class StoredHistory(NamedTuple):
    """Columns named as `Query`'s: oldest first, then as they were stored. None if all are empty."""

    item_ids: Sequence[str] = ()
    timestamps: Sequence[int] = ()
    event_types: Sequence[str | None] | None = None  # case-folded
    quantities: Sequence[float | None] | None = None
    values: Sequence[float | None] | None = None
    order_ids: Sequence[str | None] | None = None
    ratings: Sequence[float | None] | None = None
    membership: Membership | None = None  # no column, and only there if it was asked for
    lists: StoredLists | None = None  # likewise

    @classmethod
    def of(cls, item_ids: Sequence[str], timestamps: Sequence[int], *others: Sequence[Any]) -> Self:
        filled = [None if column.count(None) == len(column) else column for column in others]
        return cls(item_ids, timestamps, *filled)  # type: ignore[arg-type]


HISTORY_COLUMNS = StoredHistory._fields[: StoredHistory._fields.index("membership")]
