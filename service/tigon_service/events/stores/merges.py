"""Merging and erasing users: the rules, written once for every store."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import blake2b
from itertools import chain
from typing import NamedTuple, Protocol

from tigon_models.guests import is_guest
from tigon_service.errors import StoreError
from tigon_service.events.stores import participants
from tigon_service.events.stores.shown import UsersLists

logger = logging.getLogger(__name__)

_LINKS_KEPT = 8
_USER_HASH = blake2b(digest_size=12, person=b"tigon erasure")  # quicker to copy than to make


class Link(NamedTuple):
    """Where a merged ID leads. A shared device has a link for each login, oldest first."""

    account_id: str
    merged_at: int
    after: int = -1  # events up to this time belong to the link before


# By the visitor's ID. It survives JSON: the stores take lists for tuples.
Merges = Mapping[str, Sequence[Link]]


class MergesCrossed(StoreError):
    def __init__(self) -> None:
        super().__init__("two IDs were merged into each other at once; send the merge again")


class Users(Protocol):
    """A store's steps. They needn't be atomic together: their order makes a retry finish them."""

    @property
    def participants(self) -> participants.Participants: ...

    @property
    def shown(self) -> UsersLists: ...

    def links(self, user_id: str) -> Sequence[Link]: ...

    def set_links(self, user_id: str, links: Sequence[Link]) -> None: ...

    def visitors(self, account_id: str) -> list[str]:
        """Return at least the IDs that have a link to this one."""

    def last_time(self, user_id: str) -> int:
        """Return the time of the newest event under this very ID, or -1."""

    def move(self, visitor_id: str, account_id: str) -> tuple[int, int]:
        """Return how many events were new to the account, and how many its limit dropped."""

    def remove(self, user_id: str, item_id: str | None = None, until: int | None = None) -> int:
        """Remove this very ID's events, or those of an item or up to a time. Return how many."""

    def user_ids(self) -> Iterable[str]:
        """Return the IDs that have events, or take part in an experiment."""

    def note_erasure(self, user_id: str, until: int) -> None:
        """Refuse this ID's events up to a time from now on, and take it out of old samples."""


def user_digest(user_id: str) -> str:
    digest = _USER_HASH.copy()
    digest.update(user_id.encode())
    return digest.hexdigest()


def account_at(
    links_of: Callable[[str], Sequence[Link] | None], user_id: str, timestamp: int | None = None
) -> str:
    """Return the ID that holds a user's event of this time; without one, their newest events."""
    passed = set()
    while links := links_of(user_id):
        if user_id in passed:
            raise MergesCrossed
        passed.add(user_id)
        user_id = link_at(links, timestamp).account_id
    return user_id


def link_at(links: Sequence[Link], timestamp: int | None) -> Link:
    begun = [link for link in links if timestamp is None or link.after < timestamp]
    return begun[-1] if begun else links[0]


def merge(users: Users, user_id: str, visitor_id: str) -> int:
    if is_guest(user_id) or is_guest(visitor_id):  # it would join strangers
        return 0
    try:
        return _merge(users, user_id, visitor_id)
    except MergesCrossed:
        users.set_links(visitor_id, [])
        raise


def _merge(users: Users, user_id: str, visitor_id: str) -> int:
    # A link leads to an ID that has none, so only two merges at once can make a cycle.
    if (account_id := account_at(users.links, user_id)) == visitor_id:
        return 0
    links, now = list(users.links(visitor_id)), int(time.time())
    if not links:
        links = [Link(account_id, now)]
    elif (earlier_id := account_at(users.links, visitor_id)) == account_id:
        links[-1] = links[-1]._replace(merged_at=now)
    else:
        # Another person at this device. What the last one did stays theirs, resends included.
        _move(users, visitor_id, earlier_id)
        links.append(Link(account_id, now, max(users.last_time(earlier_id), links[-1].after)))
    users.set_links(visitor_id, links[-_LINKS_KEPT:])
    return _move(users, visitor_id, account_at(users.links, visitor_id))


def add_merges(users: Users, merges: Merges, erasures: Mapping[str, int]) -> None:
    for visitor_id, given in merges.items():
        links = [
            link
            for link in map(Link._make, given)
            if erasures.get(user_digest(link.account_id), -1) < link.merged_at
            and account_at(users.links, link.account_id) != visitor_id
        ]
        if links and not users.links(visitor_id):
            users.set_links(visitor_id, links)
            _move(users, visitor_id, account_at(users.links, visitor_id))


def erase(users: Users, user_id: str) -> int:
    """Erase the account that an ID leads to, with every ID that leads there."""
    own_ids = [account_at(users.links, user_id)]
    passed_on: dict[str, Sequence[Link]] = {}  # devices that someone else has logged in on since
    for account_id in own_ids:
        for visitor_id in users.visitors(account_id):
            links = passed_on.get(visitor_id) or users.links(visitor_id)
            places = [n for n, link in enumerate(links) if link.account_id == account_id]
            if not places or visitor_id in own_ids:
                continue
            if later := links[places[-1] + 1 :]:
                passed_on[visitor_id] = later
            else:
                passed_on.pop(visitor_id, None)
                own_ids.append(visitor_id)
    until = max(int(time.time()), *map(users.last_time, own_ids))  # a sender's clock may be ahead
    for each in own_ids:
        users.note_erasure(each, until)
        participants.remove(users.participants, each)
        users.shown.remove(each)
    removed = sum(map(users.remove, own_ids))
    for visitor_id, later in passed_on.items():
        users.note_erasure(visitor_id, later[0].after)
        users.set_links(visitor_id, later)
    for each in reversed(own_ids[1:]):
        users.set_links(each, [])
    return removed


def apply_erasures(users: Users, erasures: Mapping[str, int]) -> None:
    """Remove what the store holds from before a backup's erasures."""
    for user_id in chain(users.user_ids(), users.shown.user_ids()) if erasures else ():
        if (until := erasures.get(user_digest(user_id))) is not None:
            users.note_erasure(user_id, until)
            participants.remove(users.participants, user_id, until)
            users.shown.remove(user_id, until)
            for visitor_id in users.visitors(user_id):
                links = users.links(visitor_id)
                kept = [
                    each for each in links if each.account_id != user_id or each.merged_at > until
                ]
                users.set_links(visitor_id, kept)
            users.remove(user_id, until=until)


def _move(users: Users, visitor_id: str, account_id: str) -> int:
    moved, dropped = users.move(visitor_id, account_id)
    users.shown.move(visitor_id, account_id)
    participants.carry(users.participants, visitor_id, account_id)
    if dropped:
        logger.warning(
            "A merge dropped an account's %d oldest events (TIGON_MAX_USER_EVENTS)", dropped
        )
    return moved
