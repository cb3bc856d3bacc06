"""What both stores decide about a call's events: whose they are, their order, and their limit."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b
from zlib import crc32

import numpy as np

from tigon_models.counts.events import line_order
from tigon_models.counts.visits import Ties
from tigon_models.timestamps import HOUR
from tigon_service.events.event import Event
from tigon_service.events.stores.tallies import HASH_BITS
from tigon_service.settings import Settings

# An owner is what a history is kept under. Its first letter says which kind it is.
USER, ORDER, GUESTS = "u", "o", "g"
# The table of repeats starts afresh at this size, which lets a few more of them count.
MAX_REPEAT_KEYS = 200_000

# An event's place in the call, its owner, its key in the table of repeats, and that key's limit.
Planned = tuple[int, str, int, int]


def plan(events: Sequence[Event], ties: Ties, settings: Settings) -> list[Planned]:
    """Return the events in the order to store them in."""
    checksums = [crc32(event.item_id.encode()) for event in events]
    planned = []
    for index in _storing_order(events, checksums, ties):
        owner, hour, limit = _repeat_limit(events[index], settings)
        planned.append((index, owner, crc32(f"{hour}:{owner}".encode(), checksums[index]), limit))
    return planned


def without_excess_repeats(events: Sequence[Event], settings: Settings) -> list[Event]:
    """Return the events that count, given all of each owner's, oldest first."""
    repeats: Counter[tuple[str, int, str]] = Counter()
    kept = []
    for event in events:
        owner, hour, limit = _repeat_limit(event, settings)
        repeats[key := (owner, hour, event.item_id)] += 1
        if repeats[key] <= limit:
            kept.append(event)
    return kept


def _repeat_limit(event: Event, settings: Settings) -> tuple[str, int, int]:
    """Return an event's owner and hour, and how many of theirs on one item count."""
    hour = event.timestamp // HOUR
    if event.user_id is not None:
        return USER + event.user_id, hour, settings.max_hourly_repeats
    if event.order_id is not None:
        return ORDER + event.order_id, hour, settings.max_hourly_repeats
    return f"{GUESTS}{hour}:{event.item_id}", hour, settings.max_hourly_guest_repeats


def owner_digest(owner: str) -> bytes:
    return blake2b(owner.encode(), digest_size=16).digest()


def user_hashes(user_id: str) -> tuple[int, int]:
    """Return the number that picks a user's partition, and their hash in experiments' samples."""
    digest = owner_digest(USER + user_id)
    return int.from_bytes(digest[:2]), int.from_bytes(digest[-HASH_BITS // 8 :])


def user_of(owner: str) -> str | None:
    return owner[1:] if owner[0] == USER else None


def _storing_order(events: Sequence[Event], checksums: list[int], ties: Ties) -> list[int]:
    timestamps = np.array([event.timestamp for event in events], dtype=np.int64)
    visits = np.zeros_like(timestamps)
    if ties == "sequence":  # only an order makes a basket
        firsts: dict[object, int] = {}
        visits[:] = [
            index
            if event.order_id is None
            else firsts.setdefault(
                (event.user_id, event.order_id, event.folded_type, event.is_return), index
            )
            for index, event in enumerate(events)
        ]
    lines = line_order(np.array(checksums, dtype=np.int64), timestamps)
    order: list[int] = np.lexsort([lines, visits, timestamps]).tolist()
    return order
