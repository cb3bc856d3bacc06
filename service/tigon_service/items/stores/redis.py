"""The store for production: a hash of records and a stream of changes, in Redis."""

from collections.abc import Sequence
from typing import Any

from tigon_service.connections.redis import DESPITE_MAXMEMORY, Call, RedisConnection
from tigon_service.errors import StoreError
from tigon_service.items.stores.base import (
    STORE_FORMAT,
    Collection,
    Delta,
    HistoryLost,
    LogTrimmed,
    StorePosition,
    StoreSnapshot,
    Write,
    check_continuity,
    check_format,
    fold,
    new_token,
    newest_removed,
    only_deletes,
)
from tigon_service.items.stores.encoding import HEADER_BYTES, header

_ITEM_FIELD = b"item:"

# The head shares the records' hash, so that neither can be lost or evicted without the other.
# ARGV: format, a fresh epoch, the reader's epoch, the reader's sequence + 1.
# Returns format, epoch, sequence, commit, the next entry's parent, then fields and records.
_READ = """
local head = redis.call('HMGET', KEYS[1], 'format', 'epoch', 'sequence', 'commit')
if not head[1] then
    head = {ARGV[1], ARGV[2], '0', ''}
    redis.call('DEL', KEYS[2])
    redis.call('HSET', KEYS[1], 'format', head[1], 'epoch', head[2], 'sequence', 0, 'commit', '')
end
head[5] = false
if head[1] ~= ARGV[1] or head[2] ~= ARGV[3] then return head end
local entries = redis.call('XRANGE', KEYS[2], ARGV[4], '+')
if #entries == 0 or #entries ~= head[3] - ARGV[4] + 1 then return head end
head[5] = entries[1][2][4]
local seen = {}
for _, entry in ipairs(entries) do
    local field = entry[2][2]
    if not seen[field] then
        seen[field] = true
        head[#head + 1] = field
        head[#head + 1] = redis.call('HGET', KEYS[1], field)
    end
end
return head
"""

# ARGV: epoch, the new commit, log length, the latest revision removed in 20 digits, 1 if it only
# deletes, then (field, expected header, record) for each write.
_COMMIT = f"""
local head = redis.call('HMGET', KEYS[1], 'epoch', 'sequence', 'commit', 'pruned')
if head[1] ~= ARGV[1] then return 0 end
for i = 6, #ARGV, 3 do
    local record = redis.call('HGET', KEYS[1], ARGV[i]) or ''
    if string.sub(record, 1, {HEADER_BYTES}) ~= ARGV[i + 1] then return 0 end
end
if ARGV[5] == '1' then {DESPITE_MAXMEMORY} end
if ARGV[4] > (head[4] or '{0:020}') then redis.call('HSET', KEYS[1], 'pruned', ARGV[4]) end
local sequence = tonumber(head[2])
for i = 6, #ARGV, 3 do
    sequence = sequence + 1
    local id = string.format('%d-0', sequence)
    redis.call('XADD', KEYS[2], 'MAXLEN', ARGV[3], id, 'field', ARGV[i], 'parent', head[3])
    if ARGV[i + 2] == '' then
        redis.call('HDEL', KEYS[1], ARGV[i])
    else
        redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 2])
    end
end
redis.call('HSET', KEYS[1], 'sequence', string.format('%d', sequence), 'commit', ARGV[2])
return 1
"""
_SCAN = "return redis.call('HSCAN', KEYS[1], ARGV[1], 'MATCH', ARGV[2], 'COUNT', 500)"
_EXISTS = "return redis.call('EXISTS', KEYS[1])"
_PRUNED = "return redis.call('HGET', KEYS[1], 'pruned')"
_BEFORE_ANY_STORE = StorePosition("", 0, "")


class RedisStore:
    def __init__(
        self, url: str, collection: Collection = "items", *, timeout: float, log_length: int
    ) -> None:
        self._redis = RedisConnection(url, timeout)
        self.name = self._redis.name
        # Every worker holds all the items, so one node of a Cluster can too.
        prefix = self._redis.prefix + (":{items}" if self._redis.is_cluster else "")
        prefix += "" if collection == "items" else f":{collection}"
        self._prefix = f"{prefix}:"
        self._keys = [f"{prefix}:records", f"{prefix}:log"]
        self._log_length = log_length

    def exists(self) -> bool:
        """Whether a service or a command has used it. This writes nothing."""
        return bool(self._redis.run([Call(_EXISTS, self._keys)])[0])

    def snapshot(self) -> StoreSnapshot:
        # A scan doesn't block Redis, and the log then supplies what changed under it.
        start, _, _ = self._read(_BEFORE_ANY_STORE)
        records: dict[str, bytes] = {}
        cursor = None
        while cursor != b"0":
            call = Call(_SCAN, self._keys, [cursor or 0, _ITEM_FIELD + b"*"])
            ((cursor, pairs),) = self._redis.run([call])
            records.update(zip(map(_item_id, pairs[::2]), pairs[1::2], strict=True))
        try:
            delta = self.changes(start)
        except (LogTrimmed, HistoryLost):
            raise StoreError(
                f"the store at {self.name} changed faster than it could be read; "
                "retry, or raise TIGON_STORE_LOG_LENGTH"
            ) from None
        fold(records, delta.records)
        (pruned,) = self._redis.run([Call(_PRUNED, self._keys)])
        return StoreSnapshot(delta.position, records, int(pruned or 0))

    def changes(self, since: StorePosition) -> Delta:
        head, next_parent, records = self._read(since)
        check_continuity(since, head, next_parent)
        return Delta(head, records)

    def commit(self, epoch: str, writes: Sequence[Write]) -> bool:
        arguments: list[str | int | bytes] = [epoch, new_token(), self._log_length]
        arguments += [f"{newest_removed(writes):020}", int(only_deletes(writes))]
        for item_id, expected, encoded in writes:
            arguments += [_ITEM_FIELD + item_id.encode(), header(expected), encoded or b""]
        return bool(self._redis.write([Call(_COMMIT, self._keys, arguments)])[0])

    def check_durable(self) -> None:
        self._redis.check_durable([self._prefix])

    def check_writable(self) -> None:
        self._redis.check_writable([self._prefix])

    def close(self) -> None:
        self._redis.close()

    def _read(
        self, since: StorePosition
    ) -> tuple[StorePosition, str | None, dict[str, bytes | None]]:
        call = Call(_READ, self._keys, [STORE_FORMAT, new_token(), since.epoch, since.sequence + 1])
        found, epoch, sequence, commit, parent, *pairs = self._redis.run([call])[0]
        check_format(self.name, int(found))
        return (
            StorePosition(epoch.decode(), int(sequence), commit.decode()),
            None if parent is None else parent.decode(),
            dict(zip(map(_item_id, pairs[::2]), pairs[1::2], strict=True)),
        )


def _item_id(field: Any) -> str:
    return str(field[len(_ITEM_FIELD) :], "utf-8")
