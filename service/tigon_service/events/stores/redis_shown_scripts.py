"""The Lua for shown lists. `showing.py` describes their records.

Beside a user's history, `KEY:shown` is a sorted set of records by their stamps, and `KEY:pending`
one of tokens by their deadlines. `KEY:shown:newest` repeats what ranking reads of the newest
records, in one string, which is appended to, and cut back now and then.

A partition has `shown-head`, with the stream's length and the
records' bytes, `shown-stream`, and `shown-owners`, each scored no later than their oldest list.
A record's number is its place in the stream, times CLUSTER_PARTITIONS, plus its partition.
"""

from tigon_models.shown import RELOAD_WINDOW
from tigon_service.connections.redis import DESPITE_MAXMEMORY
from tigon_service.events.showing import NUMBER_END, TIMESTAMP_END, TIMESTAMP_START
from tigon_service.events.stores.shown import RANKED_BYTES, RANKED_LISTS

# For the script that reads histories too.
LISTS_OF = f"""
local clock
local function milliseconds()
    if not clock then
        local time = redis.call('TIME')
        clock = time[1] * 1000 + math.floor(time[2] / 1000)
    end
    return clock
end

-- Return the JSON of an account's pending tokens, and of its records with any of some items, which
-- are lines of JSON. Without items, it has every record.
local function whole_lists(key, cutoff, lines)
    local shown, tokens = key .. ':shown', key .. ':pending'
    if redis.call('EXISTS', shown, tokens) == 0 then return '[[],[]]' end
    local records = redis.call('ZRANGEBYSCORE', shown, cutoff, '+inf')
    if lines ~= '' then
        local items, kept = {{}}, {{}}
        for item in string.gmatch(lines, '[^\\n]+') do items[#items + 1] = item end
        for _, record in ipairs(records) do
            for _, item in ipairs(items) do
                if string.find(record, item, {TIMESTAMP_END}, true) then
                    kept[#kept + 1] = record
                    break
                end
            end
        end
        records = kept
    end
    local pending = redis.call('ZRANGEBYSCORE', tokens, milliseconds(), '+inf')
    return '[[' .. table.concat(pending, ',') .. '],[' .. table.concat(records, ',') .. ']]'
end

-- Return what `stored_lists` reads. Lua copies and hashes each string that it makes, so these are
-- not joined to the histories.
local function asked_lists(key, token, is_whole, cutoff, patience)
    local lists = {{redis.call('GET', key .. ':shown:newest') or ''}}
    if is_whole then lists[2] = whole_lists(key, cutoff, '') end
    if token ~= '0' then
        -- A token lives for a moment, so it goes to no disk and no replica, and no read waits for
        -- either. A store that refuses it would refuse the list too.
        redis.set_repl(redis.REPL_NONE)
        local pending = key .. ':pending'
        if redis.pcall('ZADD', pending, milliseconds() + patience, token) == 1 then
            redis.call('PEXPIRE', pending, patience)
            if string.sub(token, -1) == '0' then  -- readers pass over the expired ones anyway
                redis.call('ZREMRANGEBYSCORE', pending, '-inf', clock)
            end
        end
    end
    return lists
end
"""

# In all that follow, KEYS[1] is `shown-head`, KEYS[2] `shown-owners` and KEYS[3] `shown-stream`.
_KEEPING = f"""
local call, sub, grown = redis.call, string.sub, 0
local function trim(key, limit)
    local excess = call('ZCARD', key) - limit
    if excess > 0 then
        local oldest = call('ZPOPMIN', key, excess)
        for i = 1, #oldest, 2 do grown = grown - #oldest[i] end
    end
end
local function ranked_part(record)
    return sub(record, {TIMESTAMP_START + 1}, string.find(record, '\\t', {TIMESTAMP_END}, true))
end
local function rewrite_newest(key)
    local parts, size, records = {{}}, 0, call('ZREVRANGE', key, 0, {RANKED_LISTS - 1})
    while records[#parts + 1] and size <= {RANKED_BYTES} do
        table.insert(parts, 1, ranked_part(records[#parts + 1]))
        size = size + #parts[1]
    end
    call('DEL', key .. ':newest')
    if parts[1] then call('SET', key .. ':newest', table.concat(parts)) end
end
-- Call it once records have gone or come from elsewhere.
local function index(key, owner)
    rewrite_newest(key)
    local oldest = call('ZRANGE', key, 0, 0, 'WITHSCORES')[2]
    if oldest then call('ZADD', KEYS[2], oldest, owner) else call('ZREM', KEYS[2], owner) end
end
local function bytes() return call('HINCRBY', KEYS[1], 'bytes', grown) end
"""

# KEYS[4]: the merges, and KEYS[5]: the erasures. ARGV: the limits on a user and on the stream, the
# number of partitions at most and this one's, JSON of the writes, and each one's record and entry,
# as lines. Returns an `Added`, or else the user's merge, for each, and the records' bytes.
ADD = f"""{_KEEPING}
local sequence = call('HINCRBY', KEYS[1], 'sequence', 0)  -- a full Redis refuses it
local limit, lines, line_end = tonumber(ARGV[1]), ARGV[6], 0
local said, entries = {{}}, {{}}

local function next_line()  -- a pattern would take several times as long
    local start = line_end + 1
    line_end = string.find(lines, '\\n', start, true) or #lines + 1
    return sub(lines, start, line_end - 1)
end

local function repeated(key, record, last)
    local fingerprint = sub(record, {NUMBER_END + 2}, {TIMESTAMP_START})
    for _, other in ipairs(call('ZREVRANGE', key, '0', last)) do
        if sub(other, {NUMBER_END + 2}, {TIMESTAMP_START}) == fingerprint then
            local later = sub(record, {TIMESTAMP_START + 1}, {TIMESTAMP_END})
                - sub(other, {TIMESTAMP_START + 1}, {TIMESTAMP_END})
            if math.abs(later) < {RELOAD_WINDOW} then return other, later >= 0 end
        end
    end
end

local writes, owners, digests, stamped_owners = cjson.decode(ARGV[5]), {{}}, {{}}, {{}}
for i, write in ipairs(writes) do owners[i], digests[i] = write[1], write[5] or '' end
local merges = call('HMGET', KEYS[4], unpack(owners))
local erasures = call('ZMSCORE', KEYS[5], unpack(digests))
for i, write in ipairs(writes) do
    local owner, key, token, stamp, _, erased_with, last = unpack(write)
    local record, entry = stamp and next_line(), stamp and next_line()
    if token ~= '0' then call('ZREM', key .. ':pending', token) end
    key, said[i] = key .. ':shown', merges[i]
    if said[i] or not record then
        said[i] = said[i] or '0'
    elseif tonumber(erasures[i] or -1) >= erased_with then
        said[i] = 'e'
    else
        local first, is_later = repeated(key, record, last)
        said[i] = first and '0' or '1'
        if not first then
            sequence, entries[#entries + 1] = sequence + 1, entry
            call('ZADD', key, stamp, string.format('[%13d', sequence * ARGV[3] + ARGV[4])
                .. sub(record, {NUMBER_END + 1}))
            table.insert(stamped_owners, stamp)
            table.insert(stamped_owners, owner)
            grown = grown + #record
            trim(key, limit)
            local part = ranked_part(record)
            local size = call('APPEND', key .. ':newest', part)
            if size > math.min({2 * RANKED_LISTS} * #part, {2 * RANKED_BYTES}) then
                rewrite_newest(key)
            end
        elseif is_later and call('ZSCORE', key, first) - stamp < 0 then
            call('ZREM', key, first)
            call('ZADD', key, stamp,
                sub(first, 1, {TIMESTAMP_END}) .. sub(record, {TIMESTAMP_END + 1}))
            grown = grown + #record - #first
        end
    end
end
if entries[1] then
    call('ZADD', KEYS[2], 'LT', unpack(stamped_owners))
    call('RPUSH', KEYS[3], unpack(entries))
    call('LTRIM', KEYS[3], '-' .. ARGV[2], '-1')
    call('HSET', KEYS[1], 'sequence', string.format('%d', sequence))
end
return {{said, bytes()}}
"""

# KEYS[4]: the merges. ARGV: the cutoff, 1 to follow merges, and JSON of each owner, their key, and
# any items' lines. Returns a JSON array with each one's `whole_lists`, or else their account.
OF = f"""{LISTS_OF}
local found, follows = {{}}, ARGV[2] == '1' and redis.call('EXISTS', KEYS[4]) == 1
for i, asked in ipairs(cjson.decode(ARGV[3])) do
    local merge = follows and redis.call('HGET', KEYS[4], asked[1])
    found[i] = merge and cjson.encode(cjson.decode(merge)[2])
        or whole_lists(asked[2], ARGV[1], asked[3])
end
return '[' .. table.concat(found, ',') .. ']'
"""

# KEYS[4]: a user's lists. ARGV: the last stamp, how many. Returns each record and its stamp.
OLDEST = """
return redis.call('ZRANGEBYSCORE', KEYS[4], '-inf', ARGV[1], 'WITHSCORES', 'LIMIT', 0, ARGV[2])
"""

# KEYS[4]: a user's lists. ARGV: their owner, the limit, then records and stamps of another user's.
ADOPT = f"""{_KEEPING}{DESPITE_MAXMEMORY}
for i = 3, #ARGV, 2 do
    grown = grown + #ARGV[i] * call('ZADD', KEYS[4], ARGV[i + 1], ARGV[i])
end
trim(KEYS[4], tonumber(ARGV[2]))
index(KEYS[4], ARGV[1])
bytes()
"""

# KEYS[4]: a user's lists. ARGV: their owner, then records.
REMOVE = f"""{_KEEPING}
for i = 2, #ARGV do grown = grown - #ARGV[i] * call('ZREM', KEYS[4], ARGV[i]) end
index(KEYS[4], ARGV[1])
bytes()
"""

# ARGV: the places of entries to blank.
BLANK = f"""{DESPITE_MAXMEMORY}
local sequence = redis.call('HGET', KEYS[1], 'sequence') or 0
for _, number in ipairs(ARGV) do
    local index = number - sequence - 1
    local entry = index < 0 and redis.call('LINDEX', KEYS[3], index)
    if entry then redis.call('LSET', KEYS[3], index, string.match(entry, '^%[%d+') .. ']') end
end
"""

# ARGV: the reader's place, how many entries. Returns JSON of the stream's end, the place before
# the entries, and those. A reader who is past the end saw lists that a failover has lost.
READ = """
local sequence = tonumber(redis.call('HGET', KEYS[1], 'sequence') or 0)
local before = math.min(math.max(ARGV[1], sequence - redis.call('LLEN', KEYS[3])), sequence)
local first, entries = before - sequence, {}
if first < 0 then
    entries = redis.call('LRANGE', KEYS[3], first, math.min(first + ARGV[2], 0) - 1)
end
return string.format('[%d,%d,[', sequence, before) .. table.concat(entries, ',') .. ']]'
"""

# ARGV: the cutoff, the limit on bytes, how many owners and entries. Frees old entries. Returns how
# many, the stamp up to which lists are to go, and some owners of such lists.
DUE = """
local call, cutoff, old = redis.call, ARGV[1], 0
local function is_old(entry) return entry and string.match(entry, '%d+') - cutoff <= 0 end
if is_old(call('LINDEX', KEYS[3], 0)) then
    for _, entry in ipairs(call('LRANGE', KEYS[3], 0, ARGV[3] - 1)) do
        if not is_old(entry) then break end
        old = old + 1
    end
    call('LTRIM', KEYS[3], old, -1)
end
local excess = (call('HGET', KEYS[1], 'bytes') or 0) - ARGV[2]
if excess > 0 then  -- a list takes about a kilobyte
    local last = math.min(math.floor(excess / 1024), ARGV[3] - 1)
    local oldest = call('ZRANGE', KEYS[2], 0, last, 'WITHSCORES')
    if oldest[1] and oldest[#oldest] - cutoff > 0 then cutoff = oldest[#oldest] end
end
return {old, cutoff, call('ZRANGEBYSCORE', KEYS[2], '-inf', cutoff, 'LIMIT', 0, ARGV[3])}
"""

# KEYS[4] and on: users' lists. ARGV: the stamp up to which they go, then the owners.
FREE = f"""{_KEEPING}{DESPITE_MAXMEMORY}
for i = 4, #KEYS do
    for _, record in ipairs(call('ZRANGEBYSCORE', KEYS[i], '-inf', ARGV[1])) do
        grown = grown - #record * call('ZREM', KEYS[i], record)
    end
    index(KEYS[i], ARGV[i - 2])
end
return bytes()
"""
