"""The event store for production. On a Cluster, users and the stream are split into partitions."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from typing import Any

import orjson

from tigon_models.counts.visits import Ties
from tigon_models.guests import is_guest
from tigon_models.kinds import EventKinds
from tigon_models.timestamps import DAY
from tigon_service.connections.redis import Call, RedisConnection
from tigon_service.errors import StoreError
from tigon_service.events.event import Event, Membership, StoredHistory
from tigon_service.events.showing import Ask
from tigon_service.events.stores import merges
from tigon_service.events.stores import redis_scripts as scripts
from tigon_service.events.stores.appending import MAX_REPEAT_KEYS, USER, Planned, plan, user_of
from tigon_service.events.stores.base import (
    START,
    USUAL_KINDS,
    Appended,
    PartitionPosition,
    StreamBatch,
    StreamEntry,
    StreamLost,
    StreamPosition,
    check_position,
)
from tigon_service.events.stores.merges import Link, Merges, account_at, user_digest
from tigon_service.events.stores.redis_partitions import Partitions
from tigon_service.events.stores.redis_records import (
    ITEM,
    PARTITION,
    RATING,
    SEQUENCE,
    TIMESTAMP,
    packed,
)
from tigon_service.events.stores.redis_tallies import RedisTallies
from tigon_service.events.stores.redis_users import Record, RedisUsers
from tigon_service.events.stores.tallies import Credits
from tigon_service.settings import Settings

# A script blocks Redis, so each does a bounded amount of work.
_EVENTS_AT_ONCE, _OWNERS_AT_ONCE = 1_000, 100
_APPEND_KEYS = (
    "owners",
    "ids",
    "stream",
    "repeats",
    "merges",
    "erasures",
    "participants",
    "marked",
)


@dataclass(slots=True)
class _Share:
    """One partition's events of a call."""

    keys: list[str]
    owners: list[str] = field(default_factory=list)
    planned: list[Planned] = field(default_factory=list)
    packed: list[bytes] = field(default_factory=list)
    earned: dict[str, object] = field(default_factory=dict)


class RedisEventStore:
    def __init__(self, url: str, settings: Settings) -> None:
        self._redis = RedisConnection(url, settings.store_timeout_seconds)
        self.name = self._redis.name
        self.expired = 0
        self._settings = settings
        self._partitions = Partitions(self._redis)
        self._keys = self._partitions.keys
        self.tallies = RedisTallies(self._redis, self._partitions.prefixes, settings)
        self._users = RedisUsers(self._redis, self._partitions, self.tallies, settings)
        self.participants, self.shown = self._users.participants, self._users.shown

    def append(
        self,
        events: Sequence[Event],
        ties: Ties = "basket",
        credits: Credits | None = None,
        kinds: EventKinds = USUAL_KINDS,
    ) -> Appended:
        with suppress(StoreError):  # a node that is down mustn't stop the others' users
            self._users.spread_old_erasures()
        new, events = Appended([False] * len(events)), list(events)
        planned = plan(events, ties, kinds, self._settings)
        while planned:
            merged = []
            for start in range(0, len(planned), _EVENTS_AT_ONCE):
                part = planned[start : start + _EVENTS_AT_ONCE]
                merged += self._append(events, part, credits or {}, new)
            # The accounts may be on other machines, so these events take a second trip.
            links, places = cache(self._users.links), sorted(each.place for each in merged)
            sent_as = [events[place].user_id for place in places]
            for each in merged:
                event = events[each.place]
                account_id = account_at(links, each.owner[1:], event.timestamp)
                events[each.place] = event._replace(user_id=account_id, copy=each.copy)
            again = [events[place] for place in places]
            planned = plan(again, ties, kinds, self._settings, sent_as) if again else []
            planned = [each._replace(place=places[each.place]) for each in planned]
        return new

    def histories(
        self, user_ids: Sequence[str], memberships: bool = False, asks: Sequence[Ask] = ()
    ) -> list[StoredHistory | None]:
        places = [place for place, user_id in enumerate(user_ids) if not is_guest(user_id)]
        members = dict[str, Membership]() if memberships else None
        found = self._users.records(
            [USER + user_ids[place] for place in places],
            for_ranking=True,
            memberships=members,
            asks=asks and [asks[place] for place in places],
        )
        histories: list[StoredHistory | None] = [StoredHistory()] * len(user_ids)
        for place, records in zip(places, found, strict=True):
            if isinstance(records, StoreError):
                if not self._redis.is_cluster:
                    raise records
                histories[place] = None
                continue
            lists = self.shown.stored_lists(records.pop(), user_ids[place]) if asks else None
            membership = members.get(USER + user_ids[place]) if members else None
            histories[place] = StoredHistory._make((*_history(records)[:-2], membership, lists))
        return histories

    def events_of(self, user_id: str) -> list[Event]:
        return self._events([USER + account_at(self._users.links, user_id)])

    def events_under(self, user_ids: Sequence[str]) -> list[Event]:
        return self._events([USER + user_id for user_id in user_ids])

    def count_histories(self) -> int:
        calls = [Call(scripts.SIZE, self._keys(each, "owners")) for each in self._partitions]
        return sum(self._redis.run(calls))

    def take_back(self, user_id: str, item_id: str) -> int:
        removed = self._users.remove(account_id := account_at(self._users.links, user_id), item_id)
        self.participants.mark(account_id)
        return removed

    def merge(self, user_id: str, visitor_id: str) -> int:
        return merges.merge(self._users, user_id, visitor_id)

    def merges(self) -> dict[str, list[Link]]:
        return self._users.all_links()

    def add_merges(self, added: Merges, /) -> None:
        merges.add_merges(self._users, added, self.erasures())

    def erase(self, user_id: str) -> int:
        with suppress(StoreError):
            self._users.spread_old_erasures()
        return merges.erase(self._users, user_id)

    def erasures(self) -> dict[str, int]:
        return self._users.erasures(self._partitions)

    def add_erasures(self, erasures: Mapping[str, int]) -> None:
        self._users.add_erasures(erasures, self._partitions)  # a digest doesn't tell whose it is
        merges.apply_erasures(self._users, erasures)

    def position(self) -> StreamPosition:
        calls = self._reading([PartitionPosition() for _ in self._partitions], 0)
        return tuple(PartitionPosition(*orjson.loads(text)[:3]) for text in self._redis.run(calls))

    def read(self, since: StreamPosition, limit: int = 10_000) -> StreamBatch:
        starts = [PartitionPosition(*each) for each in since]
        starts = starts or [PartitionPosition() for _ in self._partitions]
        if len(starts) != len(self._partitions):
            raise StreamLost
        answers = self._redis.run_each(self._reading(starts, -(-limit // len(starts))))
        if all(isinstance(answer, StoreError) for answer in answers):
            raise answers[0]
        batch, ends = StreamBatch([], (), 0, 0), []
        for start, answer in zip(starts, answers, strict=True):
            if isinstance(answer, StoreError):
                batch.unreachable += 1
                ends.append(start)
                continue
            *fields, last_read, before, rows = orjson.loads(answer)
            head = PartitionPosition(*fields)
            check_position(start, head, last_read)
            end = PartitionPosition(head.epoch, before + len(rows), rows[-1][0]) if rows else head
            ends.append(end)
            batch.entries += [StreamEntry(*row) for row in rows if len(row) > 1]
            batch.remaining += head.sequence - end.sequence
            batch.missed += before - start.sequence
        batch.position = tuple(ends)
        return batch

    def scan(self, until: StreamPosition | None = None) -> Iterator[list[Event]]:
        for partition in self._partitions:
            seen: set[bytes] = set()  # a scan may repeat itself
            for block in self._partitions.scan(partition, "owners", "ZSCAN"):
                owners = [owner.decode() for owner in block if owner not in seen]
                seen.update(block)
                yield self._events(owners, until)

    def expire(self) -> bool:
        cutoff = self._settings.retention_cutoff()
        limits = (cutoff, _OWNERS_AT_ONCE, _EVENTS_AT_ONCE)
        names = "stream", "owners", "merges", "merge-times"
        answers = self._redis.run(
            [Call(scripts.EXPIRE, self._keys(each, *names), limits) for each in self._partitions]
        )
        owners = [owner.decode() for _, due in answers for owner in due]
        freed = self._redis.run(
            [
                Call(scripts.EXPIRE_HISTORY, self._partitions.owner_keys(each), (each, cutoff))
                for each in owners
            ]
        )
        self.expired += sum(freed)
        return self.shown.expire() or any(
            old == _EVENTS_AT_ONCE or len(due) == _OWNERS_AT_ONCE for old, due in answers
        )

    def save_blob(self, name: str, blob: bytes) -> None:
        lifetime = int(self._settings.event_retention_days * DAY * 1000)
        keys = self._keys(0, "blobs", "blob-names")[1:]
        self._redis.run([Call(scripts.SAVE_BLOB, keys, (name, blob, lifetime))])

    def load_blob(self, name: str) -> bytes | None:
        call = Call(scripts.LOAD_BLOB, self._keys(0, "blobs")[1:], [name])
        (blob,) = self._redis.run_each([call])
        if isinstance(blob, StoreError):
            if not self.read(START, 1).unreachable:
                raise blob
            return None  # the other partitions' streams stand in for it
        return None if blob is None else bytes(blob)

    def lease(self, name: str, holder: str, seconds: float) -> bool:
        call = Call(
            scripts.LEASE, self._keys(0, f"lease:{name}")[1:], (holder, int(seconds * 1000))
        )
        return bool(self._redis.run([call])[0])

    def check_writable(self) -> None:
        self._redis.check_writable(self._partitions.prefixes)

    def close(self) -> None:
        self._redis.close()

    def _append(
        self, events: Sequence[Event], planned: Sequence[Planned], credits: Credits, new: Appended
    ) -> list[Planned]:
        """Store events in one round trip, and note it in `new`. Return those of merged users."""
        stamp = time.time_ns() // 1000
        shares = self._shares(events, planned, credits, stamp // 10**6)
        common = (
            secrets.token_hex(6),
            stamp,
            self._settings.max_user_events,
            -(-self._settings.event_stream_length // len(self._partitions)),
            MAX_REPEAT_KEYS // len(self._partitions),
            self.tallies.lifetime,
        )
        calls, merged = [], []
        for share in shares:
            digests = [user_digest(each[1:]) if each[0] == USER else "" for each in share.owners]
            lists = orjson.dumps((share.owners, digests, share.earned))
            calls.append(Call(scripts.APPEND, share.keys, (*common, b"".join(share.packed), lists)))
        for share, (said, dropped) in zip(shares, self._redis.write(calls), strict=True):
            new.dropped += dropped
            new.erased += said.count(scripts.ERASED)
            new.uncounted += said.count(scripts.UNCOUNTED)
            for each, outcome in zip(share.planned, said, strict=True):
                new[each.place] = outcome in (scripts.NEW, scripts.UNCOUNTED)
                if outcome == scripts.MERGED:
                    merged.append(each)
        return merged

    def _shares(
        self, events: Sequence[Event], planned: Sequence[Planned], credits: Credits, now: int
    ) -> list[_Share]:
        shares: dict[int, _Share] = defaultdict(lambda: _Share([]))
        places: dict[str, tuple[int, int, int]] = {}  # partition, in the keys, among the owners
        for each in planned:
            if (found := places.get(each.owner)) is None:
                partition, key = self._partitions.locate(each.owner)
                share = shares[partition]
                share.keys = share.keys or self._keys(partition, *_APPEND_KEYS)
                share.keys.append(key)
                share.owners.append(each.owner)
                found = places[each.owner] = partition, len(share.keys), len(share.owners)
            share = shares[found[0]]
            share.planned.append(each)
            share.packed.append(packed(events[each.place], each, now, *found))
            if each.place in credits:
                increments = self.tallies.encoded(credits[each.place], found[0], share.keys)
                share.earned[str(len(share.planned))] = increments
        return list(shares.values())

    def _events(self, owners: Sequence[str], until: StreamPosition | None = None) -> list[Event]:
        events = []
        found = self._users.records(owners, for_ranking=False)
        for owner, records in zip(owners, found, strict=True):
            if isinstance(records, StoreError):
                raise records
            events += [
                _event(user_of(owner), record)
                for record in records
                if not until or record[SEQUENCE] <= until[record[PARTITION]][1]
            ]
        return events

    def _reading(self, starts: Sequence[PartitionPosition], limit: int) -> list[Call]:
        return [
            Call(scripts.READ, self._keys(partition, "stream"), (start.sequence, limit))
            for partition, start in enumerate(starts)
        ]


def _history(records: list[Record]) -> StoredHistory:
    if not records:
        return StoredHistory()
    columns = list(zip_longest(*records))
    ratings = columns[RATING : RATING + 1]
    item_ids, *details = columns[ITEM : ITEM + 5]
    return StoredHistory.of(item_ids, columns[TIMESTAMP], *details, *ratings)


def _event(user_id: str | None, record: Record) -> Event:
    _, _, at, received_at, item_id, folded, quantity, value, order, source, spelled, _, *rest = (
        record
    )
    unset: list[Any] = [None, None, 0, None]
    rating, context, copy, event_id, *joined_id = rest or unset
    name = folded if spelled is None else spelled
    return Event(
        item_id, at, user_id, name, quantity, value, order, source, received_at, event_id, rating,
        context, copy, *joined_id,
    )  # fmt: skip
