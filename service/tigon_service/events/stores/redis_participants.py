"""An experiment's participants in Redis, each in the partition that has their events.

`participants` is a hash of records by owner, and `marked` a hash of marks.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import orjson

from tigon_service.connections.redis import DESPITE_MAXMEMORY, Call, RedisConnection
from tigon_service.events.stores.appending import USER
from tigon_service.events.stores.merges import user_digest
from tigon_service.events.stores.participants import Change, Marked, Participant
from tigon_service.events.stores.redis_partitions import Partitions
from tigon_service.events.stores.redis_tallies import INCREMENT, RedisTallies

_KEYS = "participants", "marked"  # KEYS[2] and KEYS[3] of each script, after the head

_GET = "return redis.call('HMGET', KEYS[2], unpack(ARGV))"

# ARGV: an owner, a mark.
_MARK = f"""
if redis.call('HEXISTS', KEYS[2], ARGV[1]) == 1 then
    {DESPITE_MAXMEMORY}
    redis.call('HSET', KEYS[3], ARGV[1], ARGV[2])
    redis.call('PEXPIRE', KEYS[3], redis.call('PTTL', KEYS[2]))
end
"""

# KEYS[4]: the merges. ARGV: how many. Returns an owner, a record, a mark and a merge for each.
_MARKED = """
local call, found = redis.call, {}
for _, owner in ipairs(call('HRANDFIELD', KEYS[3], ARGV[1])) do
    local record, mark = call('HGET', KEYS[2], owner), call('HGET', KEYS[3], owner)
    if record then
        found[#found + 1] = {owner, record, mark, call('HGET', KEYS[4], owner)}
    else
        call('HDEL', KEYS[3], owner)
    end
end
return found
"""

# KEYS[4]: the erasures, then tallies. ARGV: a fresh mark, milliseconds to keep things, the limit or
# nothing, and JSON of the changes. Returns the places of those whose old record is not stored.
_REPLACE = f"""{INCREMENT}
local call, limit, conflicts = redis.call, tonumber(ARGV[3]), {{}}
local newest = tonumber(call('HGET', KEYS[1], 'experiment') or 0)
for place, change in ipairs(cjson.decode(ARGV[4])) do
    local owner, digest, old, new, started_at, since, settles, increments = unpack(change)
    if tonumber(started_at) > newest then
        newest = tonumber(started_at)
        call('HSET', KEYS[1], 'experiment', started_at)
        call('UNLINK', KEYS[2], KEYS[3])
    end
    local is_made = false
    if (call('HGET', KEYS[2], owner) or '') ~= old then
        conflicts[#conflicts + 1] = place - 1
    elseif new == '' then
        is_made = true
        call('HDEL', KEYS[2], owner)
        call('HDEL', KEYS[3], owner)
    elseif settles ~= '' then
        local mark = call('HGET', KEYS[3], owner)
        is_made = mark
        if mark then call('HSET', KEYS[2], owner, new) end
        if mark == settles then call('HDEL', KEYS[3], owner) end
    elseif tonumber(started_at) == newest
        and tonumber(call('ZSCORE', KEYS[4], digest) or -1) < since
        and not (limit and old == '' and call('HLEN', KEYS[2]) >= limit) then
        is_made = true
        call('HSET', KEYS[2], owner, new)
        call('HSET', KEYS[3], owner, ARGV[1])
    end
    if is_made then increment(increments, ARGV[2]) end
end
call('PEXPIRE', KEYS[2], ARGV[2])
call('PEXPIRE', KEYS[3], ARGV[2])
return conflicts
"""


class RedisParticipants:
    def __init__(
        self, redis: RedisConnection, partitions: Partitions, tallies: RedisTallies
    ) -> None:
        self._redis, self._partitions, self._tallies = redis, partitions, tallies

    def get(self, user_ids: Sequence[str]) -> list[Participant | None]:
        shares, found = self._shares(user_ids), dict[int, Participant]()
        calls = [
            Call(_GET, self._partitions.keys(each, *_KEYS), [USER + user_ids[n] for n in places])
            for each, places in shares.items()
        ]
        for places, texts in zip(shares.values(), self._redis.run(calls), strict=True):
            found |= {n: Participant.decode(it) for n, it in zip(places, texts, strict=True) if it}
        return [found.get(place) for place in range(len(user_ids))]

    def replace(self, changes: Sequence[Change], limit: int | None = None) -> list[Change]:
        shares, calls = self._shares([each.user_id for each in changes]), []
        room = "" if limit is None else -(-limit // len(self._partitions))
        for partition, places in shares.items():
            keys = self._partitions.keys(partition, *_KEYS, "erasures")
            rows = orjson.dumps([self._encoded(changes[n], partition, keys) for n in places])
            calls.append(Call(_REPLACE, keys, (_fresh_mark(), self._tallies.lifetime, room, rows)))
        answers = zip(shares.values(), self._redis.write(calls), strict=True)
        return [changes[places[n]] for places, conflicts in answers for n in conflicts]

    def mark(self, user_id: str) -> None:
        keys = self._partitions.keys(self._partitions.locate(USER + user_id)[0], *_KEYS)
        self._redis.write([Call(_MARK, keys, (USER + user_id, _fresh_mark()))])

    def marked(self, limit: int) -> list[Marked]:
        each_limit = [-(-limit // len(self._partitions))]
        calls = [
            Call(_MARKED, self._partitions.keys(each, *_KEYS, "merges"), each_limit)
            for each in self._partitions
        ]
        return [
            Marked(
                owner.decode()[1:],
                Participant.decode(text),
                int(mark),
                orjson.loads(merge)[1][1:] if merge else None,
            )
            for rows in self._redis.run(calls)
            for owner, text, mark, merge in rows
        ]

    def scan(self) -> Iterator[tuple[str, Participant]]:
        for partition in self._partitions:
            for block in self._partitions.scan(partition, "participants", "HSCAN"):
                yield from ((it.decode()[1:], Participant.decode(block[it])) for it in block)

    def _shares(self, user_ids: Sequence[str]) -> dict[int, list[int]]:
        """Return the places of each partition's users."""
        shares = defaultdict(list)
        for place, user_id in enumerate(user_ids):
            shares[self._partitions.locate(USER + user_id)[0]].append(place)
        return shares

    def _encoded(self, change: Change, partition: int, keys: list[str]) -> tuple[object, ...]:
        user_id, old, new, settles = change
        return (
            USER + user_id,
            user_digest(user_id),
            *(each.encode() if each else "" for each in (old, new)),
            str(new.started_at if new else 0),
            new.since if new else 0,
            "" if settles is None else str(settles),
            self._tallies.encoded(change.increments(), partition, keys),
        )


def _fresh_mark() -> int:
    return time.time_ns() // 1000
