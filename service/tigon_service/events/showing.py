"""A list that was put before a user, and its text in the stores.

A record is a JSON array that Lua can slice without parsing. Its first three numbers have fixed
widths, and a tab ends the part that ranking reads, which is as `encode_lists` writes it:

    [number in the stream,fingerprint,timestamp,[items],offset\\t,the other fields]
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from zlib import crc32

import orjson

from tigon_models.counts.events import person_tag
from tigon_models.query import ReasonKind, Source
from tigon_models.shown import MAX_SHOWN_ITEMS

MICROSECONDS = 10**6
NUMBER_END, TIMESTAMP_START, TIMESTAMP_END = 14, 26, 38  # in a record's bytes

Detail = tuple[float, Source] | tuple[float, Source, ReasonKind, str | None]


class Showing(NamedTuple):
    timestamp: int  # when it was shown, in Unix seconds
    item_ids: Sequence[str]
    offset: int  # how many items of the list came before this page
    last_shown: int  # a reload moves it on
    stamp: int  # when Tigon served it or heard of it, in Unix microseconds
    recommendation_id: str | None = None
    placement: str | None = None
    context: Mapping[str, str] | None = None
    # Only a list that Tigon served has these.
    rules: int = 0  # a checksum of what was asked for
    first_stamp: int = 0  # that of the first page, which all of a list's pages share
    details: Sequence[Detail] = ()  # for each item, so that a page can be given again
    user_id: str = ""  # set by the store

    @property
    def is_served(self) -> bool:
        return self.first_stamp > 0

    @property
    def erased_with(self) -> int:
        """An erasure of this time or a later one covers it. A request's `now` may be any time."""
        arrival = self.stamp // MICROSECONDS
        return arrival if self.is_served else min(arrival, self.timestamp)

    def encoded(self, account_id: str, now: int) -> tuple[bytes, bytes]:
        """Return the record, and the stream's entry, which names no user. `now` is a stamp."""
        items, rest = orjson.dumps(self.item_ids), orjson.dumps(self[3:11])
        fingerprint = crc32(items + orjson.dumps((self.offset, self.placement)), self.rules)
        record = b"[%13d,%10d,%12d,%b,%d\t,%b" % (
            0, fingerprint, self.timestamp, items, self.offset, rest[1:],
        )  # fmt: skip
        if len(self.item_ids) > MAX_SHOWN_ITEMS:
            items = orjson.dumps(self.item_ids[:MAX_SHOWN_ITEMS])
        # A list that is dated ahead would age every other list's counts.
        timestamp, person = min(self.timestamp, now // MICROSECONDS), person_tag(account_id)
        return record, b"[%d,%d,%d,%b,%d]" % (now, person, timestamp, items, self.offset)

    @classmethod
    def of(cls, record: list[Any], user_id: str = "") -> "Showing":
        return cls._make((*record[2:], user_id))


class Ask(NamedTuple):
    """What a request needs of its user's lists, in the read of their history."""

    token: int = 0  # tells other workers that a list is on its way, until it is stored; 0 for none
    whole: bool = False  # whether it needs the `showings`, and not just what ranking reads


class StoredLists(NamedTuple):
    """One account's lists."""

    newest: bytes = b""  # what ranking reads
    showings: Sequence[Showing] = ()  # oldest first
    pending: Sequence[int] = ()  # the tokens of lists that workers are still to store


class ListEntry(NamedTuple):
    """Of the stream of lists."""

    stamp: int
    person: int
    timestamp: int
    item_ids: Sequence[str]
    offset: int
