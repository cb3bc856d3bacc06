"""Shown lists in Redis, each user's in the partition that has their events."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import orjson

from tigon_service.connections.redis import Call, RedisConnection
from tigon_service.errors import StoreError
from tigon_service.events.showing import MICROSECONDS, NUMBER_END, Ask, Showing, StoredLists
from tigon_service.events.stores import redis_shown_scripts as scripts
from tigon_service.events.stores.appending import USER
from tigon_service.events.stores.merges import Link, MergesCrossed, link_at, user_digest
from tigon_service.events.stores.redis_partitions import CLUSTER_PARTITIONS, Partitions
from tigon_service.events.stores.shown import (
    LISTS_AT_ONCE,
    RANKED_LISTS,
    RELOAD_SEARCH,
    Added,
    ListBatch,
    Write,
    newest_lists,
    take_entries,
)
from tigon_service.settings import Settings

_MOST_HOPS = 64
_USERS_AT_ONCE = 100  # a script blocks Redis
_MOST_SEARCHED_ITEMS = 16  # past it, sending all of a user's lists costs Redis less
_NO_LISTS = StoredLists(b"", [], [])
_OUTCOMES = {each.value.encode(): each for each in Added}


class RedisShown:
    def __init__(self, redis: RedisConnection, partitions: Partitions, settings: Settings) -> None:
        self._redis, self._partitions, self._settings = redis, partitions, settings
        self._max_bytes = -(-settings.max_shown_bytes // len(partitions))
        self._ranked_lists = min(RANKED_LISTS, settings.max_user_lists)
        names = "shown-head", "shown-owners", "shown-stream"
        self._keys = [partitions.keys(each, *names)[1:] for each in partitions]

    def arguments(self, asks: Sequence[Ask]) -> tuple[bytes, int, int]:
        """Return what the script that reads histories needs for `asked_lists`."""
        texts = orjson.dumps([(str(token), whole) for token, whole in asks])
        return texts, self._settings.shown_cutoff() + 1, int(1000 * self._settings.shown_patience)

    def stored_lists(self, texts: list[Any], user_id: str) -> StoredLists:
        """Read what `asked_lists` gives."""
        newest = newest_lists(texts[0], self._ranked_lists)
        if len(texts) == 1:
            return StoredLists(newest)
        return _whole_lists(orjson.loads(texts[1]), user_id)._replace(newest=newest)

    def add(self, writes: Sequence[Write], *, durably: bool) -> list[Added | StoreError]:
        outcomes: list[Added | StoreError] = []
        for start in range(0, len(writes), LISTS_AT_ONCE):
            outcomes += self._add(writes[start : start + LISTS_AT_ONCE], durably)
        return outcomes

    def of(
        self, user_ids: Sequence[str], item_ids: Mapping[str, Collection[str]] | None = None
    ) -> list[StoredLists]:
        wanted = [(USER + each, item_ids and item_ids[each]) for each in user_ids]
        return [
            lists
            for start in range(0, len(wanted), _USERS_AT_ONCE)
            for lists in self._of(wanted[start : start + _USERS_AT_ONCE], _MOST_HOPS)
        ]

    def scan(self) -> Iterator[list[Showing]]:
        for owners in self._owners():
            found = self._of([(owner, None) for owner in owners], None)
            yield [showing for lists in found for showing in lists.showings]

    def read(self, since: Sequence[int], limit: int, until: int | None = None) -> ListBatch:
        position = list(since) if len(since) == len(self._keys) else [0] * len(self._keys)
        share, entries, has_more = -(-limit // len(position)), [], False
        calls = [
            Call(scripts.READ, keys, (start, share))
            for keys, start in zip(self._keys, position, strict=True)
        ]
        for partition, answer in enumerate(self._redis.run_each(calls)):
            if not isinstance(answer, StoreError):  # the read of the events reports that
                end, before, rows = orjson.loads(answer)
                taken, count = take_entries(rows, until)
                entries += taken
                position[partition] = before + count
                has_more |= count == len(rows) and before + count < end
        return ListBatch(entries, position, has_more)

    def expire(self) -> bool:
        return self._free(list(self._partitions))

    def move(self, visitor_id: str, account_id: str) -> None:
        visitor, account = USER + visitor_id, USER + account_id
        for cells in self._oldest(visitor):  # copying first makes a broken merge safe to retry
            arguments: list[str | int | bytes] = [account, self._settings.max_user_lists, *cells]
            self._redis.write([Call(scripts.ADOPT, self._own_keys(account), arguments)])
            self._remove(visitor, cells[::2])

    def remove(self, user_id: str, until: int | None = None) -> None:
        for cells in self._oldest(USER + user_id, until):
            places = defaultdict(list)
            for record in cells[::2]:
                place, partition = divmod(int(record[1:NUMBER_END]), CLUSTER_PARTITIONS)
                places[partition].append(place)
            self._redis.write([Call(scripts.BLANK, self._keys[n], places[n]) for n in places])
            self._remove(USER + user_id, cells[::2])

    def user_ids(self) -> Iterator[str]:
        return (owner[1:] for owners in self._owners() for owner in owners)

    def _add(
        self, writes: Sequence[Write], durably: bool, hops: int = _MOST_HOPS
    ) -> list[Added | StoreError]:
        shares, calls = self._adding(writes)
        answers = self._redis.write(calls) if durably else self._redis.run_each(calls)
        outcomes: list[Added | StoreError] = [Added.REPEATED] * len(writes)
        merged, full = {}, []
        for (partition, places), answer in zip(shares.items(), answers, strict=True):
            if isinstance(answer, StoreError):
                for place in places:
                    outcomes[place] = answer
                continue
            full += [partition] * (answer[1] > self._max_bytes)
            for place, said in zip(places, answer[0], strict=True):
                if (outcome := _OUTCOMES.get(said)) is None:
                    merged[place] = _followed(writes[place], orjson.loads(said)[0])
                outcomes[place] = outcome or MergesCrossed()
        if merged and hops:  # the accounts may be on other machines
            further = self._add(list(merged.values()), durably, hops - 1)
            for place, outcome_there in zip(merged, further, strict=True):
                outcomes[place] = outcome_there
        with suppress(StoreError):  # the next write tries again
            while full and self._free(full):
                pass
        return outcomes

    def _adding(self, writes: Sequence[Write]) -> tuple[dict[int, list[int]], list[Call]]:
        """Return the places of each partition's writes, and its call."""
        shares: dict[int, list[int]] = defaultdict(list)
        rows: dict[int, list[tuple[object, ...]]] = defaultdict(list)
        lines: dict[int, list[bytes]] = defaultdict(list)
        now, limit = time.time_ns() // 1000, self._settings.max_user_lists
        for place, (user_id, showing, token) in enumerate(writes):
            partition, key = self._partitions.locate(USER + user_id)
            shares[partition].append(place)
            row: tuple[object, ...] = USER + user_id, key, str(token)
            if showing is not None:
                last = str((RELOAD_SEARCH if token else limit) - 1)  # that it may repeat
                row += str(showing.stamp), user_digest(user_id), showing.erased_with, last
                lines[partition] += showing.encoded(user_id, now)
            rows[partition].append(row)
        limits = limit, -(-self._settings.shown_stream_length // len(self._keys))
        calls = []
        for each in shares:
            keys = self._keys[each] + self._partitions.keys(each, "merges", "erasures")[1:]
            texts = orjson.dumps(rows[each]), b"\n".join(lines[each])
            calls.append(Call(scripts.ADD, keys, (*limits, CLUSTER_PARTITIONS, each, *texts)))
        return shares, calls

    def _of(self, wanted: Sequence[tuple[str, Any]], hops: int | None) -> list[StoredLists]:
        """`wanted` has owners, each with any items. Without `hops`, merges aren't followed."""
        shares: dict[int, dict[int, tuple[str, str, str]]] = defaultdict(dict)
        for place, (owner, item_ids) in enumerate(wanted):
            partition, key = self._partitions.locate(owner)
            searched = item_ids if item_ids and len(item_ids) <= _MOST_SEARCHED_ITEMS else ()
            shares[partition][place] = owner, key, b"\n".join(map(orjson.dumps, searched)).decode()
        common = self._settings.shown_cutoff() + 1, int(hops is not None)
        calls = [
            Call(
                scripts.OF,
                self._keys[each] + self._partitions.keys(each, "merges")[1:],
                (*common, orjson.dumps(list(share.values()))),
            )
            for each, share in shares.items()
        ]
        found, merged = {}, {}
        for share, answer in zip(shares.values(), self._redis.run(calls), strict=True):
            for place, cells in zip(share, orjson.loads(answer), strict=True):
                if isinstance(cells, str):
                    merged[place] = cells, wanted[place][1]
                elif any(cells):
                    found[place] = _whole_lists(cells, wanted[place][0][1:])
        if merged and not hops:
            raise MergesCrossed
        if merged and hops:
            found |= zip(merged, self._of(list(merged.values()), hops - 1), strict=True)
        return [found.get(place, _NO_LISTS) for place in range(len(wanted))]

    def _free(self, partitions: Sequence[int]) -> bool:
        """Free some lists that are too old, or the oldest past the limit. Return if more are."""
        limits = self._settings.shown_cutoff(), self._max_bytes, _USERS_AT_ONCE
        due = self._redis.run([Call(scripts.DUE, self._keys[each], limits) for each in partitions])
        calls = [
            Call(
                scripts.FREE,
                [*self._keys[each], *(self._own_keys(owner.decode())[-1] for owner in owners)],
                (cutoff, *owners),
            )
            for each, (_, cutoff, owners) in zip(partitions, due, strict=True)
            if owners
        ]
        is_over = any(size > self._max_bytes for size in self._redis.run(calls))
        return is_over or any(_USERS_AT_ONCE in (old, len(owners)) for old, _, owners in due)

    def _owners(self) -> Iterator[list[str]]:
        for partition in self._partitions:
            seen: set[bytes] = set()  # a scan may repeat itself
            for block in self._partitions.scan(partition, "shown-owners", "ZSCAN"):
                yield [owner.decode() for owner in block if owner not in seen]
                seen.update(block)

    def _own_keys(self, owner: str) -> list[str]:
        partition, key = self._partitions.locate(owner)
        return [*self._keys[partition], f"{key}:shown"]

    def _oldest(self, owner: str, until: int | None = None) -> Iterator[list[bytes]]:
        """Yield records and their stamps, which the caller removes, until none is left."""
        last = "+inf" if until is None else (until + 1) * MICROSECONDS - 1
        call = Call(scripts.OLDEST, self._own_keys(owner), (last, LISTS_AT_ONCE))
        while cells := self._redis.run([call])[0]:
            yield cells

    def _remove(self, owner: str, records: Sequence[bytes]) -> None:
        self._redis.write([Call(scripts.REMOVE, self._own_keys(owner), (owner, *records))])


def _whole_lists(cells: list[Any], user_id: str) -> StoredLists:
    return StoredLists(b"", [Showing.of(each, user_id) for each in cells[1]], cells[0])


def _followed(write: Write, links: list[Any]) -> Write:
    link = link_at(list(map(Link._make, links)), write.timestamp)
    return write._replace(user_id=link.account_id)
