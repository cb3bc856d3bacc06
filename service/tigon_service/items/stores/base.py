"""What every store offers: a snapshot, a bounded log of changes, and compare-and-set."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from tigon_models.catalogue.items import ItemRecord
from tigon_service.errors import StoreError
from tigon_service.items.stores.encoding import decode, revision

STORE_FORMAT = 1

Collection = Literal["items", "placements"]  # each has its own records, log and position


class StorePosition(NamedTuple):
    """A point in a store's history."""

    epoch: str  # drawn when the store is created, so a wiped store has another
    sequence: int  # how many records were ever written
    commit: str  # drawn for each commit, so a store that went back and moved on has another


class Write(NamedTuple):
    item_id: str
    expected: bytes | None  # the record that the writer last saw
    encoded: bytes | None  # None removes the record


def only_deletes(writes: Sequence[Write]) -> bool:
    """Such a commit gets through to a store that is full."""
    return all(encoded is None or decode(key, encoded).deleted for key, _, encoded in writes)


def newest_removed(writes: Sequence[Write]) -> int:
    """Return the latest revision among the records that a commit removes; 0 if there are none."""
    return max((revision(old) for _, old, encoded in writes if encoded is None), default=0)


@dataclass(slots=True)
class Delta:
    position: StorePosition
    records: dict[str, bytes | None]


@dataclass(slots=True)
class StoreSnapshot:
    position: StorePosition
    records: dict[str, bytes]
    # The latest revision ever removed. A missing record of a later one was lost, not pruned.
    pruned: int = 0

    def decoded(self) -> list[ItemRecord]:
        return [decode(item_id, encoded) for item_id, encoded in self.records.items()]


class LogTrimmed(Exception):
    """The log no longer reaches back to a position."""


class HistoryLost(Exception):
    """A position is not in this store's past: the store was wiped, or went back in time."""


class Store(Protocol):
    """Thread-safe. Every method raises StoreError within the timeout if it can't be served."""

    @property
    def name(self) -> str:
        """Where the store is, without any password."""

    def snapshot(self) -> StoreSnapshot:
        """Return every record as of one position."""

    def changes(self, since: StorePosition) -> Delta:
        """Return the records written after `since`. Raises LogTrimmed or HistoryLost."""

    def commit(self, epoch: str, writes: Sequence[Write]) -> bool:
        """Make all the writes durable; or none, if the epoch or a record isn't as expected."""

    def check_durable(self) -> None:
        """Raise WritesRefused if the server is set up to lose writes."""

    def check_writable(self) -> None:
        """Raise WritesRefused if a write would be. It changes no record."""

    def close(self) -> None: ...


def new_token() -> str:
    return secrets.token_hex(6)


def check_format(name: str, found: int) -> None:
    if found != STORE_FORMAT:
        raise StoreError(
            f"the store at {name} has format {found}, and this release reads format "
            f"{STORE_FORMAT}; use the release that wrote it, or another store"
        )


def check_continuity(since: StorePosition, head: StorePosition, next_parent: str | None) -> None:
    """Raise unless the log leads from `since` to `head`.

    `next_parent` is the commit that log entry `since.sequence + 1` followed, if the log has it.
    """
    if head == since:
        return
    if head.epoch != since.epoch or head.sequence <= since.sequence:
        raise HistoryLost
    if next_parent is None:
        raise LogTrimmed
    if next_parent != since.commit:
        raise HistoryLost


def fold(records: dict[str, bytes], changes: Mapping[str, bytes | None]) -> None:
    """Bring `records` up to date, in place."""
    for item_id, encoded in changes.items():
        if encoded is None:
            records.pop(item_id, None)
        else:
            records[item_id] = encoded
