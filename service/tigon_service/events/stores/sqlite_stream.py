"""The stream in a SQLite store, which workers follow to keep their counts."""

from sqlite3 import Connection

import orjson

from tigon_models.counts.events import SESSION_GAP, WINDOW
from tigon_models.kinds import Kind
from tigon_service.events.event import Event
from tigon_service.events.stores.appending import MAX_REPEAT_KEYS, WINDOW_SEARCH, Planned
from tigon_service.events.stores.base import (
    PartitionPosition,
    StreamBatch,
    StreamEntry,
    StreamLost,
    StreamPosition,
    check_position,
)
from tigon_service.events.stores.sqlite_users import Owner

_EARLIER = f"""
    SELECT item_id, timestamp FROM (
        SELECT item_id, timestamp, kind, quantity FROM events WHERE owner = ? AND timestamp <= ?
        ORDER BY timestamp DESC, sequence DESC LIMIT {WINDOW_SEARCH} OFFSET 1
    ) WHERE coalesce(kind <= {Kind.PURCHASE:d}, quantity >= 0, 1) LIMIT {WINDOW}
"""


def head(database: Connection) -> PartitionPosition:
    row = database.execute("SELECT epoch, sequence, stamp FROM event_head").fetchone()
    return PartitionPosition(*row)


def read(database: Connection, since: StreamPosition, limit: int) -> StreamBatch:
    if len(since) > 1:
        raise StreamLost
    start, newest = PartitionPosition(*since[0]) if since else PartitionPosition(), head(database)
    if newest == start:
        return StreamBatch([], (newest,), 0, 0)
    rows = database.execute(
        "SELECT * FROM stream WHERE sequence >= ? ORDER BY sequence LIMIT ?",
        (start.sequence, limit + 1),
    ).fetchall()
    last_read = rows.pop(0)[1] if rows and rows[0][0] == start.sequence else None
    check_position(start, newest, last_read)
    del rows[limit:]
    end = PartitionPosition(newest.epoch, *rows[-1][:2]) if rows else newest
    return StreamBatch(
        [StreamEntry(stamp, *orjson.loads(entry)) for _, stamp, entry in rows if entry],
        (end,),
        remaining=newest.sequence - end.sequence,
        missed=end.sequence - start.sequence - len(rows),
    )


def advance(database: Connection, sequence: int, stamp: int, length: int) -> None:
    database.execute("UPDATE event_head SET sequence = ?, stamp = ?", (sequence, stamp))
    database.execute("DELETE FROM stream WHERE sequence <= ?", (sequence - length,))
    if database.execute(
        "UPDATE event_head SET repeats_since = sequence WHERE sequence - repeats_since > ?",
        (MAX_REPEAT_KEYS,),
    ).rowcount:
        database.execute("DELETE FROM repeats")


def entry_of(database: Connection, owner: Owner, planned: Planned, event: Event) -> bytes:
    """Return the stream's entry for the event that was just inserted."""
    earlier = database.execute(_EARLIER, (owner, event.timestamp)).fetchall()
    in_session = bool(earlier) and event.timestamp - earlier[0][1] <= SESSION_GAP
    own = int(event.is_return), event.timestamp, event.item_id, event.folded_type or None
    window = [item_id for item_id, _ in earlier], int(in_session)
    rest = planned.person, int(event.is_order), event.rating
    return orjson.dumps((*own, *window, *rest, *[event.context] * bool(event.context)))


def count_repeat(database: Connection, key: int) -> int:
    database.execute(
        "INSERT INTO repeats VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET events = events + 1",
        (key,),
    )
    return int(database.execute("SELECT events FROM repeats WHERE key = ?", (key,)).fetchone()[0])
