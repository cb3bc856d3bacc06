"""Users' histories, merges and erasures in Redis. Two users may be on different machines."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import orjson

from tigon_service.connections.redis import Call, RedisConnection
from tigon_service.errors import StoreError
from tigon_service.events.event import Membership
from tigon_service.events.showing import Ask
from tigon_service.events.stores import redis_scripts as scripts
from tigon_service.events.stores.appending import USER, user_hashes
from tigon_service.events.stores.merges import Link, MergesCrossed, user_digest
from tigon_service.events.stores.participants import Participant, membership
from tigon_service.events.stores.redis_participants import RedisParticipants
from tigon_service.events.stores.redis_partitions import Partitions
from tigon_service.events.stores.redis_records import (
    ITEM,
    PARTITION,
    RECEIVED_AT,
    SEQUENCE,
    TIMESTAMP,
)
from tigon_service.events.stores.redis_shown import RedisShown
from tigon_service.events.stores.redis_tallies import RedisTallies
from tigon_service.settings import Settings

Record = list[Any]

_RECORDS_AT_ONCE = 250  # a script blocks Redis
_MOST_HOPS = 64


class RedisUsers:
    def __init__(
        self,
        redis: RedisConnection,
        partitions: Partitions,
        tallies: RedisTallies,
        settings: Settings,
    ) -> None:
        self._redis, self._partitions = redis, partitions
        self._tallies, self._settings = tallies, settings
        self.participants = RedisParticipants(redis, partitions, tallies)
        self.shown = RedisShown(redis, partitions, settings)
        self._erasures_are_spread = not redis.is_cluster

    def records(
        self,
        owners: Sequence[str],
        *,
        for_ranking: bool,
        hops: int = 0,
        memberships: dict[str, Membership] | None = None,
        asks: Sequence[Ask] = (),
    ) -> list[list[Record] | StoreError]:
        """Return each owner's unexpired records. Only those for ranking follow merges.

        `memberships` is filled by owner, in the same round trip. With `asks`, one for each owner,
        the records end with what `stored_lists` reads.
        """
        places: dict[int, list[int]] = defaultdict(list)
        keys: dict[int, list[str]] = {}
        for place, (partition, key) in enumerate(map(self._partitions.locate, owners)):
            keys.setdefault(partition, self._partitions.keys(partition, "merges")).append(key)
            places[partition].append(place)
        if memberships is not None:
            for partition, own_keys in keys.items():
                own_keys += self._partitions.keys(partition, "participants")[1:]
        flags = int(for_ranking), int(not self._redis.is_cluster)
        calls = []
        for partition, own in places.items():
            asked = self.shown.arguments([asks[n] for n in own]) if asks else ()
            names = orjson.dumps([owners[n] for n in own])
            calls.append(Call(scripts.HISTORIES, keys[partition], (names, *flags, *asked)))
        found: dict[int, Any] = {}
        cutoff, accounts = self._settings.retention_cutoff(), {}
        for own, answer in zip(places.values(), self._redis.run_each(calls), strict=True):
            if isinstance(answer, StoreError):
                found |= dict.fromkeys(own, answer)
                continue
            cells = orjson.loads(answer[0])
            if memberships is not None:
                for place, (account, text) in zip(own, cells[len(own) :], strict=True):
                    participant = Participant.decode(text) if text else None
                    memberships[owners[place]] = membership(account[1:], participant)
            for number, (place, records) in enumerate(zip(own, cells, strict=False), start=1):
                if isinstance(records, str):
                    found[place], accounts[place] = MergesCrossed(), records
                else:
                    found[place] = [each for each in records if each[RECEIVED_AT] > cutoff]
                    found[place] += answer[number : number + 1]
        if accounts and hops < _MOST_HOPS:
            further = self.records(
                list(accounts.values()),
                for_ranking=True,
                hops=hops + 1,
                memberships=memberships,
                asks=asks and [asks[place] for place in accounts],
            )
            found |= zip(accounts, further, strict=True)
            for place, account in accounts.items():
                if memberships is not None and account in memberships:
                    memberships[owners[place]] = memberships[account]
        return [found[place] for place in range(len(owners))]

    def links(self, user_id: str) -> Sequence[Link]:
        owner = USER + user_id
        (merge,) = self._redis.run([Call(scripts.MERGE_OF, self._keys(owner, "merges"), [owner])])
        return _links(merge) if merge else []

    def all_links(self) -> dict[str, list[Link]]:
        return {
            owner.decode()[1:]: _links(merge)
            for partition in self._partitions
            for block in self._partitions.scan(partition, "merges", "HSCAN")
            for owner, merge in block.items()
        }

    def set_links(self, user_id: str, links: Sequence[Link]) -> None:
        """An account lists a visitor for at least as long as that one leads to it."""
        before, after = (
            {link.account_id for link in each} for each in (self.links(user_id), links)
        )
        owner, lifetime = USER + user_id, self._tallies.lifetime
        merge, merged_at = b"", 0
        if links:
            account, merged_at = USER + links[-1].account_id, links[-1].merged_at
            merge = orjson.dumps((links, account, self._partitions.locate(account)[1]), tuple)
        self._write_visitors(scripts.ADD_VISITOR, after, user_id, lifetime)
        keys = self._keys(owner, "merges", "merge-times")
        self._redis.write([Call(scripts.SET_MERGE, keys, (owner, merge, merged_at))])
        self._write_visitors(scripts.REMOVE_VISITOR, before - after, user_id)

    def visitors(self, account_id: str) -> list[str]:
        (members,) = self._redis.run([Call(scripts.VISITORS, self._visitor_keys(account_id))])
        return sorted(member.decode() for member in members)

    def last_time(self, user_id: str) -> int:
        last = self._slice(USER + user_id, -1, -1)
        return int(orjson.loads(last[0])[TIMESTAMP]) if last else -1

    def move(self, visitor_id: str, account_id: str) -> tuple[int, int]:
        visitor, owner, moved, dropped = USER + visitor_id, USER + account_id, 0, 0
        # Copying first makes a broken merge safe to retry.
        for records in self._oldest(visitor):
            arguments: list[str | int | bytes] = [owner, self._settings.max_user_events, *records]
            call = Call(scripts.ADOPT, self._partitions.owner_keys(owner), arguments)
            ((new, trimmed, copies),) = self._redis.write([call])
            self._blank(copies)
            self._remove(visitor, records)
            moved, dropped = moved + new, dropped + trimmed
        return moved, dropped

    def user_ids(self) -> Iterator[str]:
        for partition in self._partitions:
            for block in self._partitions.scan(partition, "owners", "ZSCAN"):
                yield from (owner[1:] for owner in map(bytes.decode, block) if owner[0] == USER)
        yield from (user_id for user_id, _ in self.participants.scan())

    def remove(self, user_id: str, item_id: str | None = None, until: int | None = None) -> int:
        def is_chosen(record: Record) -> bool:
            is_early = until is None or record[TIMESTAMP] <= until
            return is_early and item_id in (None, record[ITEM])

        owner, removed = USER + user_id, 0
        is_whole = item_id is None and until is None
        for records in self._oldest(owner) if is_whole else self._chosen(owner, is_chosen):
            self._blank(records)
            removed += self._remove(owner, records)
        if not removed:  # an earlier try may have removed them, unconfirmed by any replica
            self._redis.write([Call(scripts.CONFIRM, self._keys(owner))])
        return removed

    def note_erasure(self, user_id: str, until: int) -> None:
        partition, _ = self._partitions.locate(USER + user_id)
        self.add_erasures({user_digest(user_id): until}, [partition])
        self._tallies.forget_user(user_hashes(user_id)[1])

    def erasures(self, partitions: Iterable[int]) -> dict[str, int]:
        found: dict[str, int] = {}
        for partition in partitions:
            for block in self._partitions.scan(partition, "erasures", "ZSCAN"):
                for member, score in block.items():
                    digest = member.decode()
                    found[digest] = max(int(score), found.get(digest, -1))
        return found

    def add_erasures(self, erasures: Mapping[str, int], partitions: Iterable[int]) -> None:
        cells: list[str | int] = [cell for digest, at in erasures.items() for cell in (at, digest)]
        keys = [self._partitions.keys(each, "erasures") for each in partitions]
        for start in range(0, len(cells), 2 * _RECORDS_AT_ONCE):
            part = cells[start : start + 2 * _RECORDS_AT_ONCE]
            self._redis.write([Call(scripts.ADD_ERASURES, each, part) for each in keys])

    def spread_old_erasures(self) -> None:
        """Migrate format 1, which kept them all in the first partition. Any worker may, at once."""
        if not self._erasures_are_spread:
            head = self._partitions.keys(0)
            if not self._redis.run([Call(scripts.ERASURES_SPREAD, head, [0])])[0]:
                self.add_erasures(self.erasures([0]), self._partitions)
                self._redis.write([Call(scripts.ERASURES_SPREAD, head, [1])])
            self._erasures_are_spread = True

    def _keys(self, owner: str, *names: str) -> list[str]:
        return self._partitions.keys(self._partitions.locate(owner)[0], *names)

    def _visitor_keys(self, account_id: str) -> list[str]:
        head, *_, key = self._partitions.owner_keys(USER + account_id)
        return [head, f"{key}:visitors"]

    def _write_visitors(self, script: str, account_ids: set[str], *arguments: str | int) -> None:
        self._redis.write(
            [Call(script, self._visitor_keys(each), arguments) for each in account_ids]
        )

    def _slice(self, owner: str, first: int, last: int) -> list[bytes]:
        head, *_, key = self._partitions.owner_keys(owner)
        return list(self._redis.run([Call(scripts.RECORDS, (head, key), (first, last))])[0])

    def _oldest(self, owner: str) -> Iterator[list[bytes]]:
        """Yield slices of a history, each of which the caller removes, until none is left."""
        while records := self._slice(owner, 0, _RECORDS_AT_ONCE - 1):
            yield records

    def _chosen(self, owner: str, is_chosen: Callable[[Record], bool]) -> Iterator[list[bytes]]:
        records = [each for each in self._slice(owner, 0, -1) if is_chosen(orjson.loads(each))]
        for start in range(0, len(records), _RECORDS_AT_ONCE):
            yield records[start : start + _RECORDS_AT_ONCE]

    def _remove(self, owner: str, records: Sequence[bytes]) -> int:
        keys = self._partitions.owner_keys(owner, "stream")
        call = Call(scripts.REMOVE, keys, [owner, time.time_ns() // 1000, *records])
        return int(self._redis.write([call])[0])

    def _blank(self, records: Sequence[bytes]) -> None:
        """Blank the records' stream entries, which a merge may have left in other partitions."""
        numbers = defaultdict(list)
        for record in map(orjson.loads, records):
            numbers[record[PARTITION]].append(record[SEQUENCE])
        self._redis.write(
            [
                Call(scripts.BLANK, self._partitions.keys(partition, "stream"), own)
                for partition, own in numbers.items()
            ]
        )


def _links(merge: bytes) -> list[Link]:
    return list(map(Link._make, orjson.loads(merge)[0]))
