"""The event store for production. On a Cluster, users and the stream are split into partitions."""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Any

import orjson
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from tigon_models.counts.visits import Ties
from tigon_models.timestamps import DAY
from tigon_service.connections.redis import Call, RedisConnection
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.stores import redis_scripts as scripts
from tigon_service.events.stores.appending import (
    MAX_REPEAT_KEYS,
    USER,
    Planned,
    owner_digest,
    plan,
    user_hashes,
    user_of,
)
from tigon_service.events.stores.base import (
    PartitionPosition,
    StreamBatch,
    StreamEntry,
    StreamLost,
    StreamPosition,
    check_position,
    user_digest,
)
from tigon_service.events.stores.redis_tallies import RedisTallies
from tigon_service.events.stores.tallies import Credits
from tigon_service.settings import Settings

CLUSTER_PARTITIONS = 32  # part of the format
# A script blocks Redis, so each does a bounded amount of work.
_EVENTS_AT_ONCE, _RECORDS_AT_ONCE, _OWNERS_AT_ONCE = 1_000, 250, 100
_SEQUENCE, _RECEIVED_AT, _PARTITION = 0, 3, -1  # places in a record


class RedisEventStore:
    def __init__(self, url: str, settings: Settings) -> None:
        self._redis = RedisConnection(url, settings.store_timeout_seconds)
        self.name = self._redis.name
        self._settings = settings
        tags = _spread_tags(CLUSTER_PARTITIONS) if self._redis.is_cluster else [""]
        self._prefixes = [f"{self._redis.prefix}:events{tag}:" for tag in tags]
        self._partitions = range(len(tags))
        self.tallies = RedisTallies(self._redis, self._prefixes, settings)

    def append(
        self, events: Sequence[Event], ties: Ties = "basket", credits: Credits | None = None
    ) -> list[bool]:
        new = [False] * len(events)
        planned = plan(events, ties, self._settings)
        for start in range(0, len(planned), _EVENTS_AT_ONCE):
            part = planned[start : start + _EVENTS_AT_ONCE]
            calls, indices = self._appending(events, part, credits or {})
            for index, flag in zip(indices, b"".join(self._redis.write(calls)), strict=True):
                new[index] = flag == ord("1")
        return new

    def histories(self, user_ids: Sequence[str]) -> list[StoredHistory]:
        return list(map(_history, self._records([USER + user_id for user_id in user_ids])))

    def events_of(self, user_id: str) -> list[Event]:
        return [_event(user_id, record) for record in self._records([USER + user_id])[0]]

    def merge(self, user_id: str, visitor_id: str) -> int:
        if user_id == visitor_id:
            return 0
        owner, moved = USER + user_id, 0
        # The two may be on different machines. Copying first makes a broken merge safe to retry.
        for records in self._oldest(USER + visitor_id):
            arguments: list[str | int | bytes] = [owner, self._settings.max_user_events, *records]
            call = Call(scripts.ADOPT, self._owner_keys(owner), arguments)
            ((new, copies),) = self._redis.write([call])
            self._blank(copies)
            self._remove(USER + visitor_id, records)
            moved += new
        return moved

    def erase(self, user_id: str) -> int:
        removed = 0
        for records in self._oldest(USER + user_id):
            self._blank(records)
            removed += self._remove(USER + user_id, records)
        self.tallies.forget_user(user_hashes(user_id)[1])
        self.add_erasures({user_digest(user_id): int(time.time())})
        return removed

    def erasures(self) -> dict[str, int]:
        return {digest: at for block in self._scan(0, "erasures") for digest, at in block.items()}

    def add_erasures(self, erasures: Mapping[str, int]) -> None:
        cells: list[str | int] = [cell for digest, at in erasures.items() for cell in (at, digest)]
        keys, step = self._keys(0, "erasures"), 2 * _RECORDS_AT_ONCE
        for start in range(0, len(cells), step):
            self._redis.write([Call(scripts.ADD_ERASURES, keys, cells[start : start + step])])

    def position(self) -> StreamPosition:
        answers = self._read([PartitionPosition() for _ in self._partitions], 0)
        return tuple(PartitionPosition(*answer[:3]) for answer in answers)

    def read(self, since: StreamPosition, limit: int = 10_000) -> StreamBatch:
        starts = [PartitionPosition(*each) for each in since]
        starts = starts or [PartitionPosition() for _ in self._partitions]
        if len(starts) != len(self._partitions):
            raise StreamLost
        entries, ends, remaining, missed = [], [], 0, 0
        answers = self._read(starts, -(-limit // len(starts)))
        for start, (*fields, last_read, before, rows) in zip(starts, answers, strict=True):
            head = PartitionPosition(*fields)
            check_position(start, head, last_read)
            end = PartitionPosition(head.epoch, before + len(rows), rows[-1][0]) if rows else head
            entries += [StreamEntry._make(row) for row in rows if len(row) > 1]
            ends.append(end)
            remaining += head.sequence - end.sequence
            missed += before - start.sequence
        return StreamBatch(entries, tuple(ends), remaining, missed)

    def scan(self) -> Iterator[list[Event]]:
        for partition in self._partitions:
            seen: set[str] = set()  # a scan may repeat itself
            for block in self._scan(partition, "owners"):
                owners = [owner for owner in block if owner not in seen]
                seen.update(owners)
                yield [
                    _event(user_of(owner), record)
                    for owner, records in zip(owners, self._records(owners), strict=True)
                    for record in records
                ]

    def expire(self) -> bool:
        cutoff = self._settings.retention_cutoff()
        limits = (cutoff, _OWNERS_AT_ONCE, _EVENTS_AT_ONCE)
        keys = [self._keys(each, "stream", "owners", "erasures") for each in self._partitions]
        answers = self._redis.run([Call(scripts.EXPIRE, each, limits) for each in keys])
        owners = [owner.decode() for _, due in answers for owner in due]
        self._redis.run(
            [
                Call(scripts.EXPIRE_HISTORY, self._owner_keys(each), (each, cutoff))
                for each in owners
            ]
        )
        return any(old == _EVENTS_AT_ONCE or len(due) == _OWNERS_AT_ONCE for old, due in answers)

    def save_blob(self, name: str, blob: bytes) -> None:
        lifetime = int(self._settings.event_retention_days * DAY * 1000)
        keys = self._keys(0, "blobs", "blob-names")[1:]
        self._redis.run([Call(scripts.SAVE_BLOB, keys, (name, blob, lifetime))])

    def load_blob(self, name: str) -> bytes | None:
        call = Call(scripts.LOAD_BLOB, self._keys(0, "blobs")[1:], [name])
        blob: bytes | None = self._redis.run([call])[0]
        return blob

    def lease(self, name: str, holder: str, seconds: float) -> bool:
        call = Call(
            scripts.LEASE, self._keys(0, f"lease:{name}")[1:], (holder, int(seconds * 1000))
        )
        return bool(self._redis.run([call])[0])

    def check_writable(self) -> None:
        self._redis.check_writable(self._prefixes)

    def close(self) -> None:
        self._redis.close()

    def _keys(self, partition: int, *names: str) -> list[str]:
        return [self._prefixes[partition] + name for name in ("head", *names)]

    def _locate(self, owner: str) -> tuple[int, str]:
        """Return an owner's partition and key. Redis quotes keys in errors, so they hold no ID."""
        digest = owner_digest(owner).hex()
        partition = int(digest[:4], 16) % len(self._prefixes)
        return partition, self._prefixes[partition] + digest

    def _owner_keys(self, owner: str) -> list[str]:
        partition, key = self._locate(owner)
        return [*self._keys(partition, "owners"), key]

    def _appending(
        self, events: Sequence[Event], planned: Sequence[Planned], credits: Credits
    ) -> tuple[list[Call], list[int]]:
        """Return a call for each partition, and the events' indices in the order of the answers."""
        stamp = time.time_ns() // 1000
        keys: dict[int, list[str]] = {}
        indices, packed = defaultdict(list), defaultdict(list)
        places: dict[str, tuple[int, int]] = {}
        earned: dict[int, dict[str, object]] = defaultdict(dict)
        for index, owner, repeat_key, limit in planned:
            if owner not in places:
                partition, key = self._locate(owner)
                if partition not in keys:
                    keys[partition] = self._keys(partition, "stream", "owners", "repeats")
                keys[partition].append(key)
                places[owner] = partition, len(keys[partition])
            (partition, place), event = places[owner], events[index]
            received_at = event.received_at or stamp // 10**6
            indices[partition].append(index)
            if index in credits:
                increments = self.tallies.encoded(credits[index], partition, keys[partition])
                earned[partition][str(len(indices[partition]))] = increments
            packed[partition].append(
                scripts.packed(event, received_at, partition, owner, place, repeat_key, limit)
            )
        shares = len(self._partitions)
        common = (
            secrets.token_hex(6),
            stamp,
            self._settings.max_user_events,
            -(-self._settings.event_stream_length // shares),
            MAX_REPEAT_KEYS // shares,
            self.tallies.lifetime,
        )
        calls = [
            Call(
                scripts.APPEND,
                keys[each],
                (*common, b"".join(packed[each]), orjson.dumps(earned[each])),
            )
            for each in keys
        ]
        return calls, [index for partition in keys for index in indices[partition]]

    def _records(self, owners: Sequence[str]) -> list[list[list[Any]]]:
        """Return each owner's decoded records, without the expired ones."""
        places = list(map(self._locate, owners))
        keys: dict[int, list[str]] = {}
        for partition, key in places:
            keys.setdefault(partition, self._keys(partition)).append(key)
        answers = self._redis.run([Call(scripts.HISTORIES, each) for each in keys.values()])
        found = {each: iter(orjson.loads(text)) for each, text in zip(keys, answers, strict=True)}
        cutoff = self._settings.retention_cutoff()
        return [
            [record for record in next(found[partition]) if record[_RECEIVED_AT] > cutoff]
            for partition, _ in places
        ]

    def _oldest(self, owner: str) -> Iterator[list[bytes]]:
        """Yield slices of a history, each of which the caller removes, until none is left."""
        head, _, key = self._owner_keys(owner)
        call = Call(scripts.OLDEST, (head, key), [_RECORDS_AT_ONCE])
        while records := self._redis.run([call])[0]:
            yield records

    def _remove(self, owner: str, records: Sequence[bytes]) -> int:
        keys = [*self._owner_keys(owner), self._keys(self._locate(owner)[0], "stream")[1]]
        call = Call(scripts.REMOVE, keys, [owner, time.time_ns() // 1000, *records])
        return int(self._redis.write([call])[0])

    def _blank(self, records: Sequence[bytes]) -> None:
        """Blank the records' stream entries, which a merge may have left in other partitions."""
        numbers = defaultdict(list)
        for record in map(orjson.loads, records):
            numbers[record[_PARTITION]].append(record[_SEQUENCE])
        self._redis.run(
            [Call(scripts.BLANK, self._keys(each, "stream"), numbers[each]) for each in numbers]
        )

    def _read(self, starts: Sequence[PartitionPosition], limit: int) -> list[list[Any]]:
        calls = [
            Call(scripts.READ, self._keys(partition, "stream"), (start.sequence, limit))
            for partition, start in enumerate(starts)
        ]
        return list(map(orjson.loads, self._redis.run(calls)))

    def _scan(self, partition: int, name: str) -> Iterator[dict[str, int]]:
        """Yield a sorted set's members and scores, in blocks."""
        keys, cursor = self._keys(partition, name), b"0"
        while True:
            ((cursor, cells),) = self._redis.run(
                [Call(scripts.SCAN, keys, (cursor, _OWNERS_AT_ONCE))]
            )
            yield dict(zip(map(bytes.decode, cells[::2]), map(int, cells[1::2]), strict=True))
            if cursor == b"0":
                return


def _spread_tags(partitions: int) -> list[str]:
    """Return hash tags with evenly spaced slots, so that the nodes get equal shares of users."""
    tags: dict[int, str] = {}
    numbers = count()
    while len(tags) < partitions:
        tag = f"{{{next(numbers)}}}"
        tags.setdefault(key_slot(tag.encode()) * partitions // REDIS_CLUSTER_HASH_SLOTS, tag)
    return [tags[partition] for partition in range(partitions)]


def _history(records: list[list[Any]]) -> StoredHistory:
    if not records:
        return StoredHistory()
    _, _, timestamps, _, item_ids, *others = zip(*records, strict=True)
    return StoredHistory.of(item_ids, timestamps, *others[:4])


def _event(user_id: str | None, record: list[Any]) -> Event:
    _, _, at, received_at, item_id, folded, quantity, value, order, source, spelled, _ = record
    kind = folded if spelled is None else spelled
    return Event(item_id, at, user_id, kind, quantity, value, order, source, received_at)
