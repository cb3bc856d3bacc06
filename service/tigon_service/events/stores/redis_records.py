"""An event's record in Redis, and the Lua functions that read it.

A history is a sorted set of records, scored by time. A record is a JSON array that Lua can slice
without parsing: its numbers have fixed widths, and white space, which JSON strings never hold
bare, ends the item and the type. Its sequence number comes first, so ties keep their order.

    [sequence,flag,timestamp,received at,"item"\\t,"folded type"\\n,quantity,value,order,
     recommendation,type as spelled,partition\\r,rating,context\\r,copy,event ID]

The flag is 2 plus the kind that the event had when it was stored. The last four fields are left
out where none is set. A joined ID follows all four, and then a space. Records of format 1 are never
rewritten: they end at the partition, without a `\\r`, and their flag is 1 for a negative quantity,
or else 0.
"""

import struct

from orjson import dumps

from tigon_models.kinds import Kind
from tigon_service.events.event import Event
from tigon_service.events.stores.appending import Planned, context_json

SEQUENCE, TIMESTAMP, RECEIVED_AT, ITEM, PARTITION, RATING = 0, 2, 3, 4, 11, 12  # in a record
_FIRST_KIND = 2
_APPENDED = struct.Struct("<IIII?II")


def packed(event: Event, planned: Planned, now: int, partition: int, key: int, owner: int) -> bytes:
    """Return an event as APPEND reads it, given the places of its history's key and its owner."""
    item_id, timestamp, _, spelled, quantity, value, order_id, source, received_at = event[:9]
    folded, rating = event.folded_type or None, b"null"
    if event.rating is not None:
        rating = dumps(float(event.rating))
    spelled = None if spelled == folded else spelled
    if quantity is not None or value is not None:
        quantity, value = _number(quantity), _number(value)
    details = dumps((quantity, value, order_id, source, spelled, partition))
    rest = b""
    if planned.copy or event.event_id or event.context or event.joined_id or rating != b"null":
        rest = b",%b,%b\r,%d,%b" % (
            rating, context_json(event), planned.copy, dumps(event.event_id),
        )  # fmt: skip
        if event.joined_id:
            rest += b",%b " % dumps(event.joined_id)
    record = b",%d,%10d,%10d,%b\t,%b\n,%b\r%b]" % (
        _FIRST_KIND + planned.kind, timestamp, received_at or now, dumps(item_id), dumps(folded),
        details[1:-1], rest,
    )  # fmt: skip
    context = b"," + context_json(event) if event.context else b""
    ending = b",%d,%d,%b%b]" % (planned.person, event.is_order, rating, context)  # of its entry
    sizes = len(record), len(ending)
    head = _APPENDED.pack(
        key, owner, planned.repeat_limit, planned.repeat_key, event.is_return, *sizes
    )
    return head + record + ending


def _number(amount: float | None) -> float | None:
    """Identities compare text, so 2 must be written as 2.0 is."""
    return None if amount is None else float(amount)


def flags(*kinds: Kind, format_1: str = "") -> str:
    """Return a Lua set of the bytes that flag records of these kinds."""
    digits = format_1 + "".join(str(_FIRST_KIND + kind) for kind in kinds)
    return "{" + ", ".join(f"[{ord(digit)}] = true" for digit in digits) + "}"


# KEYS[2] is the partition's owners, and KEYS[3] its hash of event IDs.
RECORD_FUNCTIONS = """
local function time_of(record) return match(record, '%d+', 17) end
local function received_at(record) return match(record, '%d+', 28) end
local function item_of(record) return sub(record, 39, find(record, '\\t', 39, true) - 1) end

-- Return a record without its joined ID, which is no part of its identity.
local function as_sent(record)
    if byte(record, -2) ~= 32 then return record end
    record = match(record, '^(.*),"[^"]*" %]$')
    return (match(record, '^(.*),null,null\\r,0,null$') or record) .. ']'
end

local function id_field(key, record)
    record = as_sent(record)
    return byte(record, -2) == 34 and sub(redis.sha1hex(key .. match(record, '\\r[^\\r]*$')), 17)
end

local function forget_id(key, record)
    local id = id_field(key, record)
    if id then call('HDEL', KEYS[3], id) end
end

-- Return the fields that format 1 has, without the spelling and the partition, and any others.
local function fields_of(record)
    record = as_sent(record)
    local stop = find(record, '\\r', 39, true)
    local body = sub(record, 39, (stop or #record) - 1)
    return match(body, '^(.*),null,%d+$') or match(body, '^(.*),".+",%d+$'),
        stop and sub(record, stop)
end

local seconds = {}
-- Return whether a history lacks a record's identity, which it is then taken to have.
local function is_new(key, record, time, shares_its_second)
    local id = id_field(key, record)
    if shares_its_second then
        local known = seconds[key .. time]
        if not known then
            known = {}
            for _, other in ipairs(call('ZRANGEBYSCORE', key, time, time)) do
                local first, rest = fields_of(other)
                known[first .. (rest or '\\r]')] = true
                -- One of format 1 can't differ in fields that it wasn't stored with.
                if not rest then known[first] = true end
            end
            seconds[key .. time] = known
        end
        local first, rest = fields_of(record)
        local identity = first .. (rest or '\\r]')
        if known[identity] or known[first] and (id or find(identity, '\\r,0,', 1, true)) then
            return false
        end
        known[identity] = true
    end
    return not id or call('HSETNX', KEYS[3], id, '') == 1
end

local dropped = 0
-- Drop the oldest records past a limit, and return their last time, or -1.
local function trim(key, limit)
    local excess = call('ZCARD', key) - limit
    if excess <= 0 then return -1 end
    local oldest = call('ZPOPMIN', key, excess)
    for i = 1, #oldest, 2 do forget_id(key, oldest[i]) end
    dropped = dropped + excess
    return tonumber(oldest[2 * excess])
end
"""
