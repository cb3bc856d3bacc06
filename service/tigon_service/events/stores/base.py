"""What every event store offers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from typing import NamedTuple, Protocol

from tigon_models.counts.visits import Ties
from tigon_service.errors import StoreError
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.stores.tallies import Credits, Tallies

EVENTS_FORMAT = 1
KEPT_BLOBS = 4


class PartitionPosition(NamedTuple):
    epoch: str = ""  # drawn at the first append, so a wiped store has another
    sequence: int = 0  # how many events were ever stored
    stamp: int = 0  # of that entry, so a store that went back and moved on has another


# One for each partition of the stream. It survives JSON: the stores take lists for tuples.
StreamPosition = Sequence[PartitionPosition]
START: StreamPosition = ()


class StreamEntry(NamedTuple):
    """An event that counts, with what `CountedEvents` needs. It names no user."""

    stamp: int  # when it was appended, in Unix microseconds
    is_return: int  # 0 or 1
    timestamp: int
    item_id: str
    event_type: str | None  # case-folded
    earlier: Sequence[str | None]  # up to WINDOW items, newest first; None in a return's place
    in_session: int  # 0 or 1


@dataclass(slots=True)
class StreamBatch:
    entries: list[StreamEntry]  # without erased events and excess repeats
    position: StreamPosition  # where to read on
    remaining: int  # entries after `position`
    missed: int  # entries that were trimmed before this reader got to them


class StreamLost(Exception):
    """A position is not in this stream's past: the store was wiped, or went back in time."""


class EventStore(Protocol):
    """Thread-safe. Every method raises StoreError within the timeout if it can't be served.

    No error names a user. Every write is safe to retry.
    """

    @property
    def name(self) -> str:
        """Where the store is, without any password."""

    @property
    def tallies(self) -> Tallies: ...

    def append(
        self, events: Sequence[Event], ties: Ties = "basket", credits: Credits | None = None
    ) -> list[bool]:
        """Store events durably, and return for each whether it was new, not a duplicate.

        `ties` is the model's. It orders one call's events of one time, as training would.
        A new event's `credits` are tallied in the same write, so a retry adds them once.
        """

    def histories(self, user_ids: Sequence[str]) -> list[StoredHistory]:
        """Return each user's history, in one round trip. An unknown user's is empty."""

    def events_of(self, user_id: str) -> list[Event]:
        """Return a user's events with all their fields, oldest first."""

    def merge(self, user_id: str, visitor_id: str) -> int:
        """Move a visitor's events to a user; return how many were new. None counts again."""

    def erase(self, user_id: str) -> int:
        """Remove a user's events, from the stream and experiments too, and return how many."""

    def erasures(self) -> dict[str, int]:
        """Return when each `user_digest` was erased, to keep those users out of older files."""

    def add_erasures(self, erasures: Mapping[str, int]) -> None:
        """Remember a backup's erasures. Of two times, the later one stays."""

    def position(self) -> StreamPosition:
        """Return the end of the stream."""

    def read(self, since: StreamPosition, limit: int = 10_000) -> StreamBatch:
        """Return about `limit` entries after a position, or START. Raises StreamLost."""

    def scan(self) -> Iterator[list[Event]]:
        """Yield every event, in blocks. A user's are together, oldest first.

        Events that arrive meanwhile may be included.
        """

    def expire(self) -> bool:
        """Free a slice of what has outlived the retention, and return whether more is due.

        Reads leave such events out anyway. Each worker calls this now and then.
        """

    def save_blob(self, name: str, blob: bytes) -> None:
        """Keep bytes under a name that includes their format. The last KEPT_BLOBS names stay."""

    def load_blob(self, name: str) -> bytes | None: ...

    def lease(self, name: str, holder: str, seconds: float) -> bool:
        """Take or renew a lease, unless another holder has it. Zero seconds gives it up."""

    def check_writable(self) -> None:
        """Raise WritesRefused if an append would be. It stores nothing."""

    def close(self) -> None: ...


def user_digest(user_id: str) -> str:
    return blake2b(user_id.encode(), digest_size=12, person=b"tigon erasure").hexdigest()


def check_events_format(name: str, found: int) -> None:
    if found != EVENTS_FORMAT:
        raise StoreError(
            f"the store at {name} has events of format {found}, and this release reads format "
            f"{EVENTS_FORMAT}; use the release that wrote it, or another store"
        )


def check_position(since: PartitionPosition, head: PartitionPosition, stamp: int | None) -> None:
    """Raise unless the stream leads from `since` to `head`. `stamp` is the entry's at `since`."""
    if since.sequence and (
        head.epoch != since.epoch
        or head.sequence < since.sequence
        or stamp not in (None, since.stamp)
    ):
        raise StreamLost
