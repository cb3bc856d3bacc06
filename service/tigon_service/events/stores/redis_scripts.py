"""The Lua that the Redis event store runs.

The stream is a list of JSON arrays: a `StreamEntry`, or only its stamp where nothing counts.
"""

from tigon_models.counts.events import SESSION_GAP, WINDOW
from tigon_models.kinds import Kind
from tigon_service.connections.redis import DESPITE_MAXMEMORY
from tigon_service.events.stores.appending import WINDOW_SEARCH
from tigon_service.events.stores.base import EVENTS_FORMAT, KEPT_BLOBS, NEWEST_EVENTS
from tigon_service.events.stores.redis_records import RECORD_FUNCTIONS, flags
from tigon_service.events.stores.redis_shown_scripts import LISTS_OF
from tigon_service.events.stores.redis_tallies import INCREMENT

NEW, UNCOUNTED, DUPLICATE, ERASED, MERGED = b"1u0em"  # what APPEND says of an event

# KEYS[1] is always a partition's head.
_START = f"""
local call, sub, find, match, byte = redis.call, string.sub, string.find, string.match, string.byte
local head = call('HMGET', KEYS[1], 'format', 'epoch', 'sequence', 'stamp')
if head[1] and tonumber(head[1]) > {EVENTS_FORMAT} then
    return redis.error_reply('ERR it has events of format ' .. head[1]
        .. ', and this release reads format {EVENTS_FORMAT}')
end
local sequence = tonumber(head[3] or 0)
"""
# Keeps earlier releases out. It is always a write, so a retry's WAIT covers the first try's.
_CLAIM = f"call('HSET', KEYS[1], 'format', '{EVENTS_FORMAT}')"

# KEYS: head, owners, IDs, stream, repeats, merges, erasures, participants, their marks, histories
# and tallies. ARGV: a fresh epoch, the stamp, the limits on a user, the stream and the repeats, the
# tallies' lifetime, the `packed` events, and JSON: their owners, those ones' digests, and
# increments by an event's place.
# Returns a letter for each event, and how many records the limit on a user dropped.
APPEND = f"""{_START}{RECORD_FUNCTIONS}{INCREMENT}
local stamp, user_limit, events = ARGV[2], tonumber(ARGV[3]), ARGV[7]
local names, digests, credits = unpack(cjson.decode(ARGV[8]))
local now = sub(stamp, 1, -7)
local is_interest = {flags(Kind.VIEW, Kind.INTENT, Kind.PURCHASE, format_1="0")}
call('HSET', KEYS[1], 'format', '{EVENTS_FORMAT}', 'epoch', head[2] or ARGV[1])
if not head[2] then call('UNLINK', KEYS[4]) end
local merged = call('HMGET', KEYS[6], unpack(names))
local erased = call('ZMSCORE', KEYS[7], unpack(digests))
if call('EXISTS', KEYS[8]) == 1 then
    for _, name in ipairs(names) do
        if call('HEXISTS', KEYS[8], name) == 1 then call('HSET', KEYS[9], name, stamp) end
    end
    call('PEXPIRE', KEYS[9], call('PTTL', KEYS[8]))
end

local function window(key, time, last)
    local items, count, in_session = {{}}, 0, '],0'
    for i = 1, #last do
        local other = last[i]
        if is_interest[byte(other, 15)] then
            if count == 0 and time - sub(other, 17, 26) <= {SESSION_GAP} then in_session = '],1' end
            count = count + 1
            items[count] = sub(other, 39, find(other, '\\t', 39, true) - 1)
            if count == {WINDOW} then break end
        end
    end
    if #last == {WINDOW} and count < {WINDOW} then
        last = call('ZREVRANGEBYSCORE', key, time, '-inf', 'LIMIT', '0', '{WINDOW_SEARCH}')
        if #last > {WINDOW} then return window(key, time, last) end
    end
    return table.concat(items, ','), in_session
end

local said, entries, owners, at = {{}}, {{}}, {{}}, 1
while at <= #events do
    local place, owner, limit, repeat_key, is_return, size, ending_size, start =
        struct.unpack('<IIIc4BII', events, at)
    at = start + size + ending_size
    local key, outcome = KEYS[place], '0'
    local record = string.format('[%12d', sequence + 1) .. sub(events, start, start + size - 1)
    local time = time_of(record)
    if erased[owner] and tonumber(time) <= tonumber(erased[owner]) then
        outcome = 'e'
    elseif merged[owner] then
        outcome = 'm'
    else
        local last = call('ZREVRANGEBYSCORE', key, time, '-inf', 'LIMIT', '0', '{WINDOW}')
        if is_new(key, record, time, last[1] and sub(last[1], 17, 26) - time == 0) then
            outcome, sequence = '1', sequence + 1
            local earlier, in_session = window(key, time, last)
            call('ZADD', key, time, record)
            if not last[1] or sub(record, 28, 37) ~= now then
                owners[#owners + 1] = received_at(record)
                owners[#owners + 1] = names[owner]
            end
            -- A retry of an event that the user's limit pushed out must not count again.
            local is_kept = trim(key, user_limit) < tonumber(time)
            local credit = is_kept and next(credits) and credits[tostring(#said + 1)]
            if credit then increment(credit, ARGV[6]) end
            if is_kept and call('HINCRBY', KEYS[5], repeat_key, '1') <= limit then
                entries[#entries + 1] = '[' .. stamp .. (is_return == 1 and ',1,' or ',0,') .. time
                    .. sub(record, 38, find(record, '\\n', 39, true)) .. ',[' .. earlier
                    .. in_session .. sub(events, start + size, at - 1)
            else
                entries[#entries + 1] = '[' .. stamp .. ']'
                if is_kept then outcome = 'u' end
            end
        end
    end
    said[#said + 1] = outcome
end
if entries[1] then
    if owners[1] then call('ZADD', KEYS[2], 'LT', unpack(owners)) end
    if call('RPUSH', KEYS[4], unpack(entries)) > tonumber(ARGV[4]) then
        call('LTRIM', KEYS[4], '-' .. ARGV[4], '-1')
    end
    call('HSET', KEYS[1], 'sequence', string.format('%d', sequence), 'stamp', stamp)
    if call('HLEN', KEYS[5]) > tonumber(ARGV[5]) then call('UNLINK', KEYS[5]) end
end
return {{table.concat(said), dropped}}
"""

# KEYS: head, merges, histories. ARGV: JSON of their owners; 1 for what ranking uses, or 0 for all
# that is under these keys; 1 if any key is within reach, as it isn't on a Cluster. Returns a JSON
# array with each one's records, or else the owner that it was merged into. If the participants are
# the last key, the array goes on with each one's account and that one's record as a participant.
# With `RedisShown.arguments` after those, each one's `asked_lists` follow that array.
HISTORIES = f"""{_START}{RECORD_FUNCTIONS}{LISTS_OF}
local is_lasting = {flags(Kind.PURCHASE, Kind.RETURN, Kind.DISLIKE, format_1="01")}
local is_interest = {flags(Kind.VIEW, Kind.INTENT)}

local function shortened(records)
    local older, last, kept = #records - {NEWEST_EVENTS}, {{}}, {{}}
    for i = older, 1, -1 do
        local flag = byte(records[i], 15)
        local item = is_interest[flag] and item_of(records[i])
        if item and not last[item] then last[item] = true
        elseif not is_lasting[flag] then records[i] = false end
    end
    for i = 1, #records do
        if records[i] then kept[#kept + 1] = records[i] end
    end
    return kept
end

local histories, owners = {{}}, cjson.decode(ARGV[1])
local asks, answer = ARGV[4] and cjson.decode(ARGV[4]), {{}}
for i, owner in ipairs(owners) do
    local key, merge, hops = KEYS[i + 2], ARGV[2] == '1' and call('HGET', KEYS[2], owner), 0
    while merge and ARGV[3] == '1' and hops < 16 do
        merge = cjson.decode(merge)
        owner, key, merge, hops = merge[2], merge[3], call('HGET', KEYS[2], merge[2]), hops + 1
    end
    if #KEYS > #owners + 2 then
        histories[#owners + i] = cjson.encode({{owner, call('HGET', KEYS[#KEYS], owner)}})
    end
    if merge then
        histories[i], answer[i + 1] = cjson.encode(cjson.decode(merge)[2]), asks and ''
    else
        local records = call('ZRANGE', key, '0', '-1')
        if ARGV[2] == '1' and #records > {NEWEST_EVENTS} then records = shortened(records) end
        if asks then answer[i + 1] = asked_lists(key, asks[i][1], asks[i][2], ARGV[5], ARGV[6]) end
        histories[i] = '[' .. table.concat(records, ',') .. ']'
    end
end
answer[1] = '[' .. table.concat(histories, ',') .. ']'
return answer
"""

# KEYS: head. A write that changes nothing, so that WAIT covers all that came before it.
CONFIRM = f"{_START}{DESPITE_MAXMEMORY} {_CLAIM}"

# KEYS: head, a history. ARGV: the ranks of the first and the last record.
RECORDS = f"{_START}return call('ZRANGE', KEYS[2], ARGV[1], ARGV[2])"

# KEYS: head, owners, IDs, a history. ARGV: its owner, the limit, then records of another history.
# Returns how many were new, how many the limit dropped, and those that it has another copy of.
ADOPT = f"""{_START}{RECORD_FUNCTIONS}{_CLAIM}
local new, copies = 0, {{}}
for i = 3, #ARGV do
    local record, time = ARGV[i], time_of(ARGV[i])
    if is_new(KEYS[4], record, time, true) then
        new = new + call('ZADD', KEYS[4], time, record)
        call('ZADD', KEYS[2], 'LT', received_at(record), ARGV[1])
    elseif not call('ZSCORE', KEYS[4], record) then
        copies[#copies + 1] = record
    end
end
trim(KEYS[4], tonumber(ARGV[2]))
return {{new, dropped, copies}}
"""

# KEYS: head, owners, IDs, a history, stream. ARGV: its owner, a stamp, then records.
# The blank entry lets readers notice a failover that undoes an erasure or a merge.
REMOVE = f"""{_START}{RECORD_FUNCTIONS}
local removed = call('ZREM', KEYS[4], unpack(ARGV, 3))
for i = 3, #ARGV do forget_id(KEYS[4], ARGV[i]) end
if removed > 0 and head[2] then
    call('RPUSH', KEYS[5], '[' .. ARGV[2] .. ']')
    call('HSET', KEYS[1], 'sequence', string.format('%d', sequence + 1), 'stamp', ARGV[2])
end
if call('EXISTS', KEYS[4]) == 0 then call('ZREM', KEYS[2], ARGV[1]) end
return removed
"""

# A merge is JSON: an owner's links, then the owner and the key that the last one leads to.
# KEYS: head, merges. ARGV: an owner.
MERGE_OF = f"{_START}return call('HGET', KEYS[2], ARGV[1])"

# KEYS: head, merges, their times. ARGV: an owner, its merge or nothing, and that one's time.
SET_MERGE = f"""{_START}{DESPITE_MAXMEMORY} {_CLAIM}
if ARGV[2] == '' then
    call('HDEL', KEYS[2], ARGV[1])
    call('ZREM', KEYS[3], ARGV[1])
else
    call('HSET', KEYS[2], ARGV[1], ARGV[2])
    call('ZADD', KEYS[3], ARGV[3], ARGV[1])
end
"""

# KEYS: head, the set of IDs that lead to an account. ARGV: one, and milliseconds to keep the set.
ADD_VISITOR = f"""{_START}{DESPITE_MAXMEMORY}
call('SADD', KEYS[2], ARGV[1])
call('PEXPIRE', KEYS[2], ARGV[2])
"""
REMOVE_VISITOR = f"{_START}call('SREM', KEYS[2], ARGV[1])"
VISITORS = f"{_START}return call('SMEMBERS', KEYS[2])"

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

# KEYS: head, a sorted set or a hash. ARGV: ZSCAN or HSCAN, a cursor, a count.
SCAN = f"{_START}return call(ARGV[1], KEYS[2], ARGV[2], 'COUNT', ARGV[3])"

# KEYS: head, a sorted set.
SIZE = f"{_START}return call('ZCARD', KEYS[2])"

# KEYS: head, stream, owners, merges, their times. ARGV: the cutoff, how many owners and entries.
# Returns how many entries or merges it removed, and the owners that have expired records.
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
local merges = call('ZRANGEBYSCORE', KEYS[5], '-inf', ARGV[1], 'LIMIT', 0, ARGV[3])
if merges[1] then
    call('HDEL', KEYS[4], unpack(merges))
    old = math.max(old, call('ZREM', KEYS[5], unpack(merges)))
end
return {{old, call('ZRANGEBYSCORE', KEYS[3], '-inf', ARGV[1], 'LIMIT', 0, ARGV[2])}}
"""

# KEYS: head, owners, IDs, a history. ARGV: its owner, the cutoff. Returns how many it freed.
EXPIRE_HISTORY = f"""{_START}{RECORD_FUNCTIONS}
local cutoff, first, freed = tonumber(ARGV[2]), math.huge, 0
for _, record in ipairs(call('ZRANGE', KEYS[4], 0, -1)) do
    local received = tonumber(received_at(record))
    if received <= cutoff then
        freed = freed + call('ZREM', KEYS[4], record)
        forget_id(KEYS[4], record)
    else
        first = math.min(first, received)
    end
end
call('ZREM', KEYS[2], ARGV[1])
if first < math.huge then call('ZADD', KEYS[2], first, ARGV[1]) end
return freed
"""

# KEYS: head, erasures. ARGV: a time and a digest for each.
ADD_ERASURES = f"""{_START}{DESPITE_MAXMEMORY} {_CLAIM}
call('ZADD', KEYS[2], 'GT', unpack(ARGV))
"""

# KEYS: the first partition's head. ARGV: 1 to note that every partition has format 1's erasures.
ERASURES_SPREAD = f"""{_START}
if ARGV[1] == '1' then {DESPITE_MAXMEMORY} call('HSET', KEYS[1], 'erasures', 'spread') end
return call('HEXISTS', KEYS[1], 'erasures')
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
