"""What every event store offers."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tigon_models.counts.visits import Ties
from tigon_models.kinds import EventKinds
from tigon_service.errors import StoreError
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.showing import Ask
from tigon_service.events.stores.merges import Link, Merges
from tigon_service.events.stores.merges import user_digest as user_digest
from tigon_service.events.stores.participants import Participants
from tigon_service.events.stores.shown import ShownLists
from tigon_service.events.stores.tallies import Credits, Tallies

EVENTS_FORMAT = 2
KEPT_BLOBS = 4
NEWEST_EVENTS = 1_000  # of a history, which ranking gets in full
USUAL_KINDS = EventKinds()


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
    is_return: int  # 1 if its quantity is negative
    timestamp: int
    item_id: str
    event_type: str | None  # case-folded
    earlier: Sequence[str | None]  # up to WINDOW items of interest, newest first
    in_session: int  # 0 or 1
    # Format 1 lacks the rest, and has None in `earlier` for a return.
    person: int = 0  # a tag that thousands of users share
    is_order: int = 0
    rating: float | None = None
    context: Mapping[str, str] | None = None


class Appended(list[bool]):
    """For each event of a call, whether it was new."""

    erased = 0  # events that were refused, since their user was erased after them
    dropped = 0  # of the call's or stored before, by the limit on a user's events
    uncounted = 0  # stored, but past the hourly limit on repeats

    @property
    def duplicates(self) -> int:
        return len(self) - sum(self) - self.erased


@dataclass(slots=True)
class StreamBatch:
    entries: list[StreamEntry]  # without erased events and excess repeats
    position: StreamPosition  # where to read on
    remaining: int  # entries after `position`
    missed: int  # entries that were trimmed before this reader got to them
    unreachable: int = 0  # partitions that are down; `position` keeps its place in them


class StreamLost(Exception):
    """A position is not in this stream's past: the store was wiped, or went back in time."""


class EventStore(Protocol):
    """Thread-safe. Every method raises StoreError within the timeout if it can't be served.

    No error names a user. Every write is safe to retry.
    """

    expired: int  # events that this object's `expire` has freed

    @property
    def name(self) -> str:
        """Where the store is, without any password."""

    @property
    def tallies(self) -> Tallies: ...

    @property
    def participants(self) -> Participants: ...

    @property
    def shown(self) -> ShownLists: ...

    def append(
        self,
        events: Sequence[Event],
        ties: Ties = "basket",
        credits: Credits | None = None,
        kinds: EventKinds = USUAL_KINDS,
    ) -> Appended:
        """Store events durably, under the accounts that their users were merged into.

        `ties` and `kinds` are the model's, so that events pair up as they would in training.
        A new event's `credits` are tallied in the same write, so a retry adds them once.
        """

    def histories(
        self, user_ids: Sequence[str], memberships: bool = False, asks: Sequence[Ask] = ()
    ) -> list[StoredHistory | None]:
        """Return what ranking uses of each user's events, in one round trip.

        That is the NEWEST_EVENTS, and of older ones what decides whether an item may be listed:
        purchases, returns, dislikes, and the last other interest in each item. An unknown user's
        history is empty. It is None where just that user's part of the store is down.
        With `asks`, one for each user, a history has that user's `lists`.
        """

    def events_of(self, user_id: str) -> list[Event]:
        """Return the events of a user's account with all their fields, oldest first."""

    def events_under(self, user_ids: Sequence[str]) -> list[Event]:
        """Return the events that are kept under these very IDs, each one's oldest first."""

    def count_histories(self) -> int:
        """Return how many users, guests' orders and the like have events."""

    def take_back(self, user_id: str, item_id: str) -> int:
        """Remove a user's events of one item, from the stream too, and return how many."""

    def merge(self, user_id: str, visitor_id: str) -> int:
        """Move a visitor's events to a user, now and later; return how many were new."""

    def merges(self) -> dict[str, list[Link]]:
        """Return where each merged ID leads, for `account_at`."""

    def add_merges(self, merges: Merges, /) -> None:
        """Remember a backup's merges, but for IDs that were merged or erased since."""

    def erase(self, user_id: str) -> int:
        """Remove an account's events, lists and merges, from the stream and experiments too.

        Return how many events it had. Events up to now are refused from then on.
        """

    def erasures(self) -> dict[str, int]:
        """Return up to when each `user_digest` is erased, to keep those users out of files."""

    def add_erasures(self, erasures: Mapping[str, int]) -> None:
        """Carry out a backup's erasures. Of two times, the later one stays."""

    def position(self) -> StreamPosition:
        """Return the end of the stream."""

    def read(self, since: StreamPosition, limit: int = 10_000) -> StreamBatch:
        """Return about `limit` entries after a position, or START. Raises StreamLost."""

    def scan(self, until: StreamPosition | None = None) -> Iterator[list[Event]]:
        """Yield every event, in blocks. A user's are together, oldest first.

        Events that arrive meanwhile may be included, unless they come after `until`.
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


def check_events_format(name: str, found: int) -> None:
    if found > EVENTS_FORMAT:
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
