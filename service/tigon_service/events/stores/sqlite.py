"""The event store for one machine: more tables in the items' SQLite file."""

import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from sqlite3 import Connection

import orjson

from tigon_models.counts.events import SESSION_GAP, WINDOW
from tigon_models.counts.visits import Ties
from tigon_service.connections.sqlite import SqliteFile
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.stores.appending import MAX_REPEAT_KEYS, USER, plan, user_hashes
from tigon_service.events.stores.base import (
    EVENTS_FORMAT,
    KEPT_BLOBS,
    PartitionPosition,
    StreamBatch,
    StreamEntry,
    StreamLost,
    StreamPosition,
    check_events_format,
    check_position,
    user_digest,
)
from tigon_service.events.stores.sqlite_tallies import (
    SqliteTallies,
    expire_tallies,
    forget_user,
    increment,
)
from tigon_service.events.stores.tallies import Credits, Increment
from tigon_service.settings import Settings

_TABLES = (
    "CREATE TABLE event_head (format, epoch, sequence, stamp, repeats_since)",
    """CREATE TABLE events (
        owner, timestamp, sequence, item_id, folded_type, event_type, quantity, value, order_id,
        recommendation_id, received_at, PRIMARY KEY (owner, timestamp, sequence)
    ) WITHOUT ROWID""",
    "CREATE UNIQUE INDEX event_identities ON events (owner, timestamp, item_id, folded_type)",
    "CREATE TABLE owners (owner PRIMARY KEY, events, first_received) WITHOUT ROWID",
    "CREATE INDEX owners_by_age ON owners (first_received)",
    "CREATE TABLE stream (sequence INTEGER PRIMARY KEY, stamp, entry)",  # NULL doesn't count
    "CREATE TABLE repeats (key INTEGER PRIMARY KEY, events)",
    "CREATE TABLE erasures (digest PRIMARY KEY, erased_at) WITHOUT ROWID",
    "CREATE TABLE blobs (name UNIQUE, saved_at, blob)",
    "CREATE TABLE leases (name PRIMARY KEY, holder, ends_at)",
)
_EVENTS = f"""
    SELECT item_id, timestamp, CASE WHEN substr(owner, 1, 1) = '{USER}' THEN owner END, event_type,
        quantity, value, order_id, recommendation_id, received_at
    FROM events WHERE owner BETWEEN ? AND ? AND received_at > ? ORDER BY owner, timestamp, sequence
"""
_HISTORY = """
    SELECT item_id, timestamp, nullif(folded_type, ''), quantity, value, order_id
    FROM events WHERE owner = ? AND received_at > ? ORDER BY timestamp, sequence
"""
_EARLIER = f"""
    SELECT CASE WHEN quantity < 0 THEN NULL ELSE item_id END, timestamp FROM events
    WHERE owner = ? AND timestamp <= ? ORDER BY timestamp DESC, sequence DESC
    LIMIT {WINDOW} OFFSET 1
"""
_OWNERS_AT_ONCE = 200
_ENTRIES_AT_ONCE = 10_000


class SqliteEventStore:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.name = str(path)
        self._settings = settings
        # Two connections, so that a history doesn't wait for an append to reach the disk.
        self._writer = SqliteFile(path, settings.store_timeout_seconds)
        self._reader = SqliteFile(path, settings.store_timeout_seconds)
        with self._writer.opening(), self._writer.writing() as database:
            if not database.execute("PRAGMA table_info(event_head)").fetchall():
                for table in _TABLES:
                    database.execute(table)
                head = (EVENTS_FORMAT, secrets.token_hex(6))
                database.execute("INSERT INTO event_head VALUES (?, ?, 0, 0, 0)", head)
            (found,) = database.execute("SELECT format FROM event_head").fetchone()
        check_events_format(self.name, found)
        self.tallies = SqliteTallies(self.name, self._reader, self._writer)

    def append(
        self, events: Sequence[Event], ties: Ties = "basket", credits: Credits | None = None
    ) -> list[bool]:
        new = [False] * len(events)
        planned = plan(events, ties, self._settings)
        earned: list[Increment] = []
        with self._writer.writing() as database:
            stamp, sequence = time.time_ns() // 1000, _head(database).sequence
            for index, owner, repeat_key, limit in planned:
                event = events[index]
                received_at = event.received_at or stamp // 10**6
                if not _insert(database, owner, sequence + 1, event, received_at):
                    continue
                new[index], sequence = True, sequence + 1
                entry = _entry(database, owner, event)
                # A retry of an event that the user's limit pushed out must not count again.
                too_old = self._grow(database, owner, 1, received_at) >= event.timestamp
                counts = not too_old and _count_repeat(database, repeat_key) <= limit
                row = (sequence, stamp, entry if counts else None)
                database.execute("INSERT INTO stream VALUES (?, ?, ?)", row)
                if credits and not too_old:
                    earned += credits.get(index, ())
            increment(database, earned)
            if any(new):
                self._advance(database, sequence, stamp)
        return new

    def histories(self, user_ids: Sequence[str]) -> list[StoredHistory]:
        cutoff = self._settings.retention_cutoff()
        with self._reader.reading() as database:
            found = [
                database.execute(_HISTORY, (USER + id_, cutoff)).fetchall() for id_ in user_ids
            ]
        return [
            StoredHistory.of(*zip(*rows, strict=True)) if rows else StoredHistory()
            for rows in found
        ]

    def events_of(self, user_id: str) -> list[Event]:
        return self._events_between(USER + user_id, USER + user_id)

    def merge(self, user_id: str, visitor_id: str) -> int:
        if user_id == visitor_id:
            return 0
        owner, visitor = USER + user_id, USER + visitor_id
        with self._writer.writing() as database:
            moved = database.execute(
                "UPDATE OR IGNORE events SET owner = ? WHERE owner = ?", (owner, visitor)
            ).rowcount
            if moved:
                (first_received,) = database.execute(
                    "SELECT first_received FROM owners WHERE owner = ?", (visitor,)
                ).fetchone()
                self._grow(database, owner, moved, first_received)
            _remove(database, visitor)
        return moved

    def erase(self, user_id: str) -> int:
        def erase(database: Connection) -> int:
            forget_user(database, user_hashes(user_id)[1])
            _remember(database, {user_digest(user_id): int(time.time())})
            return _remove(database, USER + user_id)

        removed = self._writer.deleting(erase)
        self._writer.empty_journal()
        return removed

    def erasures(self) -> dict[str, int]:
        with self._reader.reading() as database:
            return dict(database.execute("SELECT * FROM erasures"))

    def add_erasures(self, erasures: Mapping[str, int]) -> None:
        with self._writer.writing() as database:
            _remember(database, erasures)

    def position(self) -> StreamPosition:
        with self._reader.reading() as database:
            return (_head(database),)

    def read(self, since: StreamPosition, limit: int = 10_000) -> StreamBatch:
        if len(since) > 1:
            raise StreamLost
        start = PartitionPosition(*since[0]) if since else PartitionPosition()
        with self._reader.reading() as database:
            head = _head(database)
            if head == start:
                return StreamBatch([], (head,), 0, 0)
            rows = database.execute(
                "SELECT * FROM stream WHERE sequence >= ? ORDER BY sequence LIMIT ?",
                (start.sequence, limit + 1),
            ).fetchall()
        last_read = rows.pop(0)[1] if rows and rows[0][0] == start.sequence else None
        check_position(start, head, last_read)
        del rows[limit:]
        end = PartitionPosition(head.epoch, *rows[-1][:2]) if rows else head
        return StreamBatch(
            [StreamEntry(stamp, *orjson.loads(entry)) for _, stamp, entry in rows if entry],
            (end,),
            remaining=head.sequence - end.sequence,
            missed=end.sequence - start.sequence - len(rows),
        )

    def scan(self) -> Iterator[list[Event]]:
        last = ""
        while True:
            with self._reader.reading() as database:
                owners = database.execute(
                    "SELECT owner FROM owners WHERE owner > ? ORDER BY owner LIMIT ?",
                    (last, _OWNERS_AT_ONCE),
                ).fetchall()
            if not owners:
                return
            (last,) = owners[-1]
            yield self._events_between(owners[0][0], last)

    def expire(self) -> bool:
        cutoff = self._settings.retention_cutoff()

        def expire(database: Connection) -> bool:
            due = database.execute(
                "SELECT owner FROM owners WHERE first_received <= ? LIMIT ?",
                (cutoff, _OWNERS_AT_ONCE),
            ).fetchall()
            for (owner,) in due:
                database.execute(
                    "DELETE FROM events WHERE owner = ? AND received_at <= ?", (owner, cutoff)
                )
                database.execute("DELETE FROM owners WHERE owner = ?", (owner,))
                database.execute(
                    "INSERT INTO owners SELECT owner, count(*), min(received_at) FROM events "
                    "WHERE owner = ? GROUP BY owner",
                    (owner,),
                )
            trimmed = database.execute(
                "DELETE FROM stream WHERE stamp / 1000000 <= ? "
                "AND sequence < (SELECT min(sequence) FROM stream) + ?",
                (cutoff, _ENTRIES_AT_ONCE),
            ).rowcount
            database.execute("DELETE FROM erasures WHERE erased_at <= ?", (cutoff,))
            database.execute("DELETE FROM blobs WHERE saved_at <= ?", (cutoff,))
            expire_tallies(database, cutoff)
            return len(due) == _OWNERS_AT_ONCE or trimmed == _ENTRIES_AT_ONCE

        return self._writer.deleting(expire)

    def save_blob(self, name: str, blob: bytes) -> None:
        with self._writer.writing() as database:
            database.execute("REPLACE INTO blobs VALUES (?, ?, ?)", (name, time.time(), blob))
            database.execute(
                "DELETE FROM blobs WHERE rowid NOT IN "
                "(SELECT rowid FROM blobs ORDER BY rowid DESC LIMIT ?)",
                (KEPT_BLOBS,),
            )

    def load_blob(self, name: str) -> bytes | None:
        with self._reader.reading() as database:
            row = database.execute("SELECT blob FROM blobs WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def lease(self, name: str, holder: str, seconds: float) -> bool:
        with self._writer.writing() as database:
            now = time.time()
            database.execute(
                "DELETE FROM leases WHERE ends_at <= ? OR (name = ? AND holder = ?)",
                (now, name, holder),
            )
            row = (name, holder, now + seconds)
            return (
                database.execute("INSERT OR IGNORE INTO leases VALUES (?, ?, ?)", row).rowcount > 0
            )

    def check_writable(self) -> None:
        self._writer.check_writable()

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _events_between(self, first: str, last: str) -> list[Event]:
        with self._reader.reading() as database:
            rows = database.execute(_EVENTS, (first, last, self._settings.retention_cutoff()))
            return [Event(item, at, owner and owner[1:], *rest) for item, at, owner, *rest in rows]

    def _grow(self, database: Connection, owner: str, added: int, received_at: int) -> int:
        """Note new events, and drop the oldest past the limit. Return their last time, or -1."""
        database.execute(
            "INSERT INTO owners VALUES (?, ?, ?) ON CONFLICT (owner) DO UPDATE SET "
            "events = events + excluded.events, "
            "first_received = min(first_received, excluded.first_received)",
            (owner, added, received_at),
        )
        (count,) = database.execute(
            "SELECT events FROM owners WHERE owner = ?", (owner,)
        ).fetchone()
        limit = self._settings.max_user_events
        if count <= limit:
            return -1
        oldest = database.execute(
            "SELECT owner, timestamp, sequence FROM events WHERE owner = ? "
            "ORDER BY timestamp, sequence LIMIT ?",
            (owner, count - limit),
        ).fetchall()
        database.executemany(
            "DELETE FROM events WHERE owner = ? AND timestamp = ? AND sequence = ?", oldest
        )
        database.execute("UPDATE owners SET events = ? WHERE owner = ?", (limit, owner))
        return int(oldest[-1][1])

    def _advance(self, database: Connection, sequence: int, stamp: int) -> None:
        database.execute("UPDATE event_head SET sequence = ?, stamp = ?", (sequence, stamp))
        trimmed = sequence - self._settings.event_stream_length
        database.execute("DELETE FROM stream WHERE sequence <= ?", (trimmed,))
        if database.execute(
            "UPDATE event_head SET repeats_since = sequence WHERE sequence - repeats_since > ?",
            (MAX_REPEAT_KEYS,),
        ).rowcount:
            database.execute("DELETE FROM repeats")


def _head(database: Connection) -> PartitionPosition:
    row = database.execute("SELECT epoch, sequence, stamp FROM event_head").fetchone()
    return PartitionPosition(*row)


def _insert(database: Connection, owner: str, sequence: int, event: Event, received: int) -> bool:
    row = (owner, event.timestamp, sequence, event.item_id, event.folded_type, event.event_type)
    details = (event.quantity, event.value, event.order_id, event.recommendation_id, received)
    statement = "INSERT OR IGNORE INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    return database.execute(statement, row + details).rowcount > 0


def _entry(database: Connection, owner: str, event: Event) -> bytes:
    """Return the stream's entry for the event that was just inserted."""
    earlier = database.execute(_EARLIER, (owner, event.timestamp)).fetchall()
    in_session = bool(earlier) and event.timestamp - earlier[0][1] <= SESSION_GAP
    own = int(event.is_return), event.timestamp, event.item_id, event.folded_type or None
    return orjson.dumps((*own, [item_id for item_id, _ in earlier], int(in_session)))


def _count_repeat(database: Connection, key: int) -> int:
    database.execute(
        "INSERT INTO repeats VALUES (?, 1) ON CONFLICT (key) DO UPDATE SET events = events + 1",
        (key,),
    )
    return int(database.execute("SELECT events FROM repeats WHERE key = ?", (key,)).fetchone()[0])


def _remove(database: Connection, owner: str) -> int:
    database.execute(
        "UPDATE stream SET entry = NULL "
        "WHERE sequence IN (SELECT sequence FROM events WHERE owner = ?)",
        (owner,),
    )
    database.execute("DELETE FROM owners WHERE owner = ?", (owner,))
    return database.execute("DELETE FROM events WHERE owner = ?", (owner,)).rowcount


def _remember(database: Connection, erasures: Mapping[str, int]) -> None:
    database.executemany(
        "INSERT INTO erasures VALUES (?, ?) "
        "ON CONFLICT (digest) DO UPDATE SET erased_at = max(erased_at, excluded.erased_at)",
        erasures.items(),
    )
