"""What every store offers for shown lists. They have their own limits, retention and stream."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import Enum
from typing import Any, NamedTuple, Protocol

from tigon_service.errors import StoreError
from tigon_service.events.showing import ListEntry, Showing, StoredLists

RANKED_LISTS, RANKED_BYTES = 20, 16 * 2**10  # of a user's newest, which each request reads
RELOAD_SEARCH = 8  # how many of a user's newest lists a served one may be a reload of
LISTS_AT_ONCE = 200  # a write blocks the store


class Added(Enum):
    NEW = "1"
    REPEATED = "0"  # a reload or a resend, which takes the place of the first
    ERASED = "e"


class Write(NamedTuple):
    user_id: str
    showing: Showing | None  # None if the request that took the token gave no list
    token: int = 0

    @property
    def timestamp(self) -> int | None:
        """For `account_at`. A served list is of the account whose history it was made from."""
        return None if self.token or self.showing is None else self.showing.timestamp


class ListBatch(NamedTuple):
    entries: list[ListEntry]
    position: Sequence[int]  # where to read on, in each partition
    has_more: bool


class UsersLists(Protocol):
    """The steps of merging and erasing, which concern this very ID."""

    def move(self, visitor_id: str, account_id: str) -> None: ...

    def remove(self, user_id: str, until: int | None = None) -> None:
        """Remove a user's lists, or those that came up to a time, from the stream too."""

    def user_ids(self) -> Iterable[str]: ...


class ShownLists(Protocol):
    def add(self, writes: Sequence[Write], *, durably: bool) -> list[Added | StoreError]:
        """Store lists under their users' accounts, and give up their tokens. Safe to retry."""

    def of(
        self, user_ids: Sequence[str], item_ids: Mapping[str, Collection[str]] | None = None
    ) -> list[StoredLists]:
        """Return each account's `showings` and `pending` tokens.

        With `item_ids`, by user, lists that hold none of those may be left out.
        """

    def scan(self) -> Iterator[list[Showing]]:
        """Yield every list, in blocks. A user's are together, oldest first."""

    def read(self, since: Sequence[int], limit: int, until: int | None = None) -> ListBatch:
        """Return about `limit` entries of the stream, up to a stamp. () is its start.

        Lists that were trimmed or lost are passed over, since each counts for little.
        """

    def expire(self) -> bool:
        """Free a slice of what has outlived the retention, and return whether more is due."""


def add_durably(lists: ShownLists, writes: Sequence[Write]) -> list[Added]:
    outcomes = []
    for outcome in lists.add(writes, durably=True):
        if isinstance(outcome, StoreError):
            raise outcome
        outcomes.append(outcome)
    return outcomes


def newest_lists(text: bytes, count: int = RANKED_LISTS) -> bytes:
    """Keep the last of some encoded lists, and as many of those before it as the limits allow."""
    if len(parts := text.rsplit(b"\t", count + 1)) > count + 1:
        text = text[len(parts[0]) + 1 :]
    if (excess := len(text) - RANKED_BYTES) > 0:
        text = text[min(text.find(b"\t", excess - 1), text.rfind(b"\t", 0, -1)) + 1 :]
    return text


def take_entries(rows: list[list[Any]], until: int | None) -> tuple[list[ListEntry], int]:
    """Return a partition's entries up to a stamp, and how many rows they span."""
    count = next((n for n, row in enumerate(rows) if until and row[0] > until), len(rows))
    return [ListEntry._make(row) for row in rows[:count] if len(row) > 1], count
