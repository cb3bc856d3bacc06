"""What both stores decide about a call's events: their owners, identities, order and limits."""

from collections import Counter
from collections.abc import Hashable, Sequence
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

import numpy as np
import orjson

from tigon_models.counts.events import line_order, person_tag
from tigon_models.counts.visits import Ties
from tigon_models.guests import is_guest
from tigon_models.kinds import EventKinds
from tigon_models.timestamps import HOUR
from tigon_service.events.event import Event, kinds_of
from tigon_service.events.stores.tallies import HASH_BITS
from tigon_service.settings import Settings

# An owner is what a history is kept under. Its first letter says which kind it is.
USER, ORDER, GUEST_EVENT, GUESTS = "u", "o", "e", "g"
# The table of repeats starts afresh at this size, which lets a few more of them count.
MAX_REPEAT_KEYS = 200_000
# How many of a user's last events are searched for the interest that an event pairs with.
WINDOW_SEARCH = 64
_OWNER_HASH = blake2b(digest_size=16)  # quicker to copy than to make


class Planned(NamedTuple):
    place: int  # in the call
    owner: str
    copy: int  # with the `event_id`, or else with all other fields, it is the event's identity
    kind: int
    person: int
    repeat_key: int  # in the table of repeats
    repeat_limit: int


def plan(
    events: Sequence[Event],
    ties: Ties,
    kinds: EventKinds,
    settings: Settings,
    sent_as: Sequence[str | None] | None = None,
) -> list[Planned]:
    """Return the events in the order to store them in.

    `sent_as` has their user IDs before merges were followed, so a resend is numbered as it was.
    """
    checksums = [crc32(event.item_id.encode()) for event in events]
    limits = [_repeat_limit(event, settings) for event in events]
    owners = [
        # A resend must find its event, whatever time it was given.
        GUEST_EVENT + event.event_id if owner[0] == GUESTS and event.event_id else owner
        for event, (owner, _, _) in zip(events, limits, strict=True)
    ]
    senders = owners if sent_as is None else list(zip(owners, sent_as, strict=True))
    copies, event_kinds = _copies(events, senders), kinds_of(events, kinds)
    planned = []
    for place in _storing_order(events, checksums, ties):
        repeater, hour, limit = limits[place]
        person = person_tag(None if repeater[0] == GUESTS else repeater[1:])
        key = crc32(repeater.encode(), checksums[place] ^ (hour << 3 | event_kinds[place]))
        planned.append(
            Planned(place, owners[place], copies[place], event_kinds[place], person, key, limit)
        )
    return planned


def context_json(event: Event) -> bytes:
    """Return the one text of an event's context that identities compare."""
    return orjson.dumps(event.context or None, option=orjson.OPT_SORT_KEYS)


def _copies(events: Sequence[Event], owners: Sequence[Hashable]) -> list[int]:
    """Number a call's lines that have one identity, so that only a resend is a duplicate.

    Two identical lines are two events. Lines with one `event_id` are one event for each item.
    """
    is_named = any(event.event_id for event in events)
    if not is_named and len({event[:2] for event in events}) == len(events):  # as in most calls
        return [event.copy for event in events]
    copies = []
    lines: dict[Hashable, int] = {}
    items: dict[Hashable, dict[str, int]] = {}
    for event, owner in zip(events, owners, strict=True):
        if event.event_id is None:
            context = event.context and context_json(event)
            line = owner, event[:2], event.folded_type, event[4:8], event.rating, context or None
            number = lines[line, event.copy] = lines.get((line, event.copy), -1) + 1
        else:
            named = items.setdefault((owner, event.event_id, event.copy), {})
            number = named.setdefault(event.item_id, len(named))
        copies.append(event.copy + number)
    return copies


def without_excess_repeats(
    events: Sequence[Event], settings: Settings, kinds: EventKinds | None = None
) -> list[Event]:
    """Return the events that count, given all of each owner's, oldest first."""
    repeats: Counter[tuple[str, int, str, int]] = Counter()
    kept = []
    for event, kind in zip(events, kinds_of(events, kinds or EventKinds()), strict=True):
        owner, hour, limit = _repeat_limit(event, settings)
        repeats[key := (owner, hour, event.item_id, kind)] += 1
        if repeats[key] <= limit:
            kept.append(event)
    return kept


def _repeat_limit(event: Event, settings: Settings) -> tuple[str, int, int]:
    """Return an event's owner and hour, and how many of theirs of one item and kind count."""
    hour = event.timestamp // HOUR
    if event.user_id is not None and not is_guest(event.user_id):
        return USER + event.user_id, hour, settings.max_hourly_repeats
    if event.order_id is not None:
        return ORDER + event.order_id, hour, settings.max_hourly_repeats
    return f"{GUESTS}{hour}:{event.item_id}", hour, settings.max_hourly_guest_repeats


def owner_digest(owner: str) -> bytes:
    digest = _OWNER_HASH.copy()
    digest.update(owner.encode())
    return digest.digest()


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
