"""The Lua that the Redis event store runs, and the text of its records.

A history is a sorted set of records, scored by time. A record is a JSON array that Lua can slice
without parsing: its numbers have fixed widths, and white space, which JSON strings never hold
bare, ends the item and the type. Its sequence number comes first, so ties keep their order.

    [sequence,is return,timestamp,received at,"item"\\t,"folded type"\\n,quantity,value,order,
     recommendation,type as spelled,partition]

The stream is a list of JSON arrays: a `StreamEntry`, or only its stamp where nothing counts.
"""

import struct

from orjson import dumps

from tigon_models.counts.events import SESSION_GAP, WINDOW
from tigon_service.connections.redis import DESPITE_MAXMEMORY
from tigon_service.events.event import Event
from tigon_service.events.stores.base import EVENTS_FORMAT, KEPT_BLOBS
from tigon_service.events.stores.redis_tallies import INCREMENT

_APPENDED = struct.Struct("<IIIII")


def packed(
    event: Event, received_at: int, partition: int, owner: str, key: int, repeat: int, limit: int
) -> bytes:
    """Return an event as APPEND reads it. `key` is the place of its history in KEYS."""
    item_id, timestamp, _, spelled, quantity, value, order_id, recommendation_id, _ = event
    folded = event.folded_type or None
    spelled = None if spelled == folded else spelled
    details = dumps((quantity, value, order_id, recommendation_id, spelled, partition))[1:]
    record = b",%d,%10d,%10d,%b\t,%b\n,%b" % (
        event.is_return, timestamp, received_at, dumps(item_id), dumps(folded), details,
    )  # fmt: skip
    name = owner.encode()
    return _APPENDED.pack(key, limit, repeat, len(name), len(record)) + name + record


# KEYS[1] is always a partition's head.
_START = f"""
local call, sub, find = redis.call, string.sub, string.find
local head = call('HMGET', KEYS[1], 'format', 'epoch', 'sequence', 'stamp')
if head[1] and head[1] ~= '{EVENTS_FORMAT}' then
    return redis.error_reply('ERR it has events of format ' .. head[1]
        .. ', and this release reads format {EVENTS_FORMAT}')
end
local sequence = tonumber(head[3] or 0)
"""

_RECORDS = """
local function time_of(record) return string.match(record, '%d+', 17) end
local function received_at(record) return string.match(record, '%d+', 28) end
local function item_and_type(record) return sub(record, 39, find(record, '\\n', 39, true)) end

local visits = {}
-- Return the history's record of the same identity, or else remember this one.
local function twin(key, record)
    local time, identity = time_of(record), item_and_type(record)
    local visit = visits[key .. time]
    if not visit then
        visit = {}
        for _, other in ipairs(call('ZRANGEBYSCORE', key, time, time)) do
            visit[item_and_type(other)] = other
        end
        visits[key .. time] = visit
    end
    if visit[identity] then return visit[identity] end
    visit[identity] = record
end

-- Drop the oldest records past a limit, and return their last time, or -1.
local function trim(key, limit)
    local excess = call('ZCARD', key) - limit
    if excess <= 0 then return -1 end
    return tonumber(call('ZPOPMIN', key, excess)[2 * excess])
end
"""

# KEYS: head, stream, owners, repeats, histories and tallies. ARGV: a fresh epoch, the stamp, the
# limits on a user, the stream and the repeats, the tallies' lifetime, the `packed` events, and
# their increments by place. Returns 1 for each new event, else 0.
APPEND = f"""{_START}{_RECORDS}{INCREMENT}
local stamp, user_limit, events = ARGV[2], tonumber(ARGV[3]), ARGV[7]
local credits = cjson.decode(ARGV[8])
local now = sub(stamp, 1, -7)
-- Always a write, so that a retry's WAIT covers what the first try stored.
call('HSET', KEYS[1], 'format', '{EVENTS_FORMAT}', 'epoch', head[2] or ARGV[1])
if not head[1] then call('UNLINK', KEYS[2]) end
local new, entries, owners, at = {{}}, {{}}, {{}}, 1
while at <= #events do
    local place, limit, repeat_key, owner_size, size, start = struct.unpack('<IIc4II', events, at)
    at = start + owner_size + size
    local key = KEYS[place]
    local record = string.format('[%12d', sequence + 1) .. sub(events, start + owner_size, at - 1)
    local time = time_of(record)
    local earlier = call('ZREVRANGEBYSCORE', key, time, '-inf', 'LIMIT', '0', '{WINDOW}')
    if earlier[1] and time_of(earlier[1]) == time and twin(key, record) then
        new[#new + 1] = '0'
    else
        new[#new + 1], sequence = '1', sequence + 1
        call('ZADD', key, time, record)
        if not earlier[1] or received_at(record) ~= now then
            owners[#owners + 1] = received_at(record)
            owners[#owners + 1] = sub(events, start, start + owner_size - 1)
        end
        -- A retry of an event that the user's limit pushed out must not count again.
        local is_kept = trim(key, user_limit) < tonumber(time)
        local credit = is_kept and next(credits) and credits[tostring(#new)]
        if credit then increment(credit, ARGV[6]) end
        if is_kept and call('HINCRBY', KEYS[4], repeat_key, '1') <= limit then
            local in_session = earlier[1] and time - time_of(earlier[1]) <= {SESSION_GAP}
            for i = 1, #earlier do
                local other = earlier[i]
                earlier[i] = string.byte(other, 15) == 49 and 'null'
                    or sub(other, 39, find(other, '\\t', 39, true) - 1)
            end
            entries[#entries + 1] = '[' .. stamp .. sub(record, 14, 16) .. time .. ','
                .. item_and_type(record) .. ',[' .. table.concat(earlier, ',')
                .. (in_session and '],1]' or '],0]')
        else
            entries[#entries + 1] = '[' .. stamp .. ']'
        end
    end
end
if entries[1] then
    if owners[1] then call('ZADD', KEYS[3], 'LT', unpack(owners)) end
    if call('RPUSH', KEYS[2], unpack(entries)) > tonumber(ARGV[4]) then
        call('LTRIM', KEYS[2], '-' .. ARGV[4], '-1')
    end
    call('HSET', KEYS[1], 'sequence', string.format('%d', sequence), 'stamp', stamp)
    if call('HLEN', KEYS[4]) > tonumber(ARGV[5]) then call('UNLINK', KEYS[4]) end
end
return table.concat(new)
"""

# KEYS: head, histories. Returns a JSON array of each one's records.
HISTORIES = f"""{_START}
local histories = {{}}
for i = 2, #KEYS do histories[i - 1] = table.concat(call('ZRANGE', KEYS[i], '0', '-1'), ',') end
return '[[' .. table.concat(histories, '],[') .. ']]'
"""

# KEYS: head, a history. ARGV: how many records.
OLDEST = f"{_START}return call('ZRANGE', KEYS[2], 0, ARGV[1] - 1)"

# KEYS: head, owners, a history. ARGV: its owner, the limit, then records of another history.
# Returns how many were new, and those that it has a different copy of.
ADOPT = f"""{_START}{_RECORDS}
local new, copies = 0, {{}}
for i = 3, #ARGV do
    local other = twin(KEYS[3], ARGV[i])
    if not other then
        new = new + call('ZADD', KEYS[3], time_of(ARGV[i]), ARGV[i])
        call('ZADD', KEYS[2], 'LT', received_at(ARGV[i]), ARGV[1])
    elseif other ~= ARGV[i] then
        copies[#copies + 1] = ARGV[i]
    end
end
trim(KEYS[3], tonumber(ARGV[2]))
return {{new, copies}}
"""

# KEYS: head, owners, a history, stream. ARGV: its owner, a stamp, then records.
# The blank entry lets readers notice a failover that undoes an erasure or a merge.
REMOVE = f"""{_START}
local removed = call('ZREM', KEYS[3], unpack(ARGV, 3))
if removed > 0 and head[1] then
    call('RPUSH', KEYS[4], '[' .. ARGV[2] .. ']')
    call('HSET', KEYS[1], 'sequence', string.format('%d', sequence + 1), 'stamp', ARGV[2])
end
if call('EXISTS', KEYS[3]) == 0 then call('ZREM', KEYS[2], ARGV[1]) end
return removed
"""

# KEYS: head, stream. ARGV: the sequence numbers of entries to blank.
BLANK = f"""{_START}{DESPITE_MAXMEMORY}
for _, number in ipairs(ARGV) do
    local index = number - sequence - 1
    local entry = index < 0 and call('LINDEX', KEYS[2], index)
    if entry then call('LSET', KEYS[2], index, string.match(entry, '^%[%d+') .. ']') end
end
"""

# KEYS: head, stream. ARGV: the reader's sequence number, how many entries. Returns the head, the
# stamp at the reader's place, the sequence number before the entries, and the entries as JSON.
READ = f"""{_START}
local since, kept = tonumber(ARGV[1]), call('LLEN', KEYS[2])
local before, entries, stamp = math.max(since, sequence - kept), {{}}, false
if since > sequence - kept and since <= sequence then
    stamp = string.match(call('LINDEX', KEYS[2], since - sequence - 1), '%d+')
end
if before < sequence and ARGV[2] ~= '0' then
    local first = before - sequence
    entries = call('LRANGE', KEYS[2], first, math.min(first + ARGV[2], 0) - 1)
end
return string.format('["%s",%d,%s,%s,%d,[', head[2] or '', sequence, head[4] or '0',
    stamp or 'null', before) .. table.concat(entries, ',') .. ']]'
"""

# KEYS: head, a sorted set. ARGV: a cursor, a count.
SCAN = f"{_START}return call('ZSCAN', KEYS[2], ARGV[1], 'COUNT', ARGV[2])"

# KEYS: head, stream, owners, erasures. ARGV: the cutoff, how many owners, how many entries.
# Returns how many entries it trimmed, and the owners that have expired records.
EXPIRE = f"""{_START}
local cutoff, old = tonumber(ARGV[1]), 0
local function expired(entry)
    return entry and tonumber(sub(string.match(entry, '%d+'), 1, -7)) <= cutoff
end
if expired(call('LINDEX', KEYS[2], 0)) then
    for _, entry in ipairs(call('LRANGE', KEYS[2], 0, ARGV[3] - 1)) do
        if not expired(entry) then break end
        old = old + 1
    end
    call('LTRIM', KEYS[2], old, -1)
end
call('ZREMRANGEBYSCORE', KEYS[4], '-inf', ARGV[1])
return {{old, call('ZRANGEBYSCORE', KEYS[3], '-inf', ARGV[1], 'LIMIT', 0, ARGV[2])}}
"""

# KEYS: head, owners, a history. ARGV: its owner, the cutoff.
EXPIRE_HISTORY = f"""{_START}{_RECORDS}
local cutoff, first = tonumber(ARGV[2]), math.huge
for _, record in ipairs(call('ZRANGE', KEYS[3], 0, -1)) do
    local received = tonumber(received_at(record))
    if received <= cutoff then
        call('ZREM', KEYS[3], record)
    else
        first = math.min(first, received)
    end
end
call('ZREM', KEYS[2], ARGV[1])
if first < math.huge then call('ZADD', KEYS[2], first, ARGV[1]) end
"""

# KEYS: head, erasures. ARGV: a time and a digest for each.
ADD_ERASURES = f"""{_START}{DESPITE_MAXMEMORY}
call('ZADD', KEYS[2], 'GT', unpack(ARGV))
"""

# KEYS: the blobs, their names from the newest. ARGV: a name, a blob, milliseconds to keep them.
SAVE_BLOB = f"""
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('LREM', KEYS[2], 0, ARGV[1])
if redis.call('LPUSH', KEYS[2], ARGV[1]) > {KEPT_BLOBS} then
    redis.call('HDEL', KEYS[1], redis.call('RPOP', KEYS[2]))
end
for _, key in ipairs(KEYS) do redis.call('PEXPIRE', key, ARGV[3]) end
"""

LOAD_BLOB = "return redis.call('HGET', KEYS[1], ARGV[1])"

# KEYS: the lease. ARGV: a holder, milliseconds.
LEASE = """
if (redis.call('GET', KEYS[1]) or ARGV[1]) ~= ARGV[1] then return 0 end
redis.call('SET', KEYS[1], ARGV[1])
return redis.call('PEXPIRE', KEYS[1], ARGV[2])
"""
