"""The event store for one machine: more tables in the items' SQLite file."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from pathlib import Path
from sqlite3 import Connection

import orjson

from tigon_models.counts.visits import Ties
from tigon_models.guests import is_guest
from tigon_models.kinds import EventKinds
from tigon_service.connections.sqlite import SqliteFile
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.showing import Ask
from tigon_service.events.stores import merges
from tigon_service.events.stores import sqlite_stream as stream
from tigon_service.events.stores.appending import plan
from tigon_service.events.stores.base import (
    KEPT_BLOBS,
    USUAL_KINDS,
    Appended,
    StreamBatch,
    StreamPosition,
)
from tigon_service.events.stores.merges import Link, Merges, account_at
from tigon_service.events.stores.sqlite_participants import (
    SqliteParticipants,
    expire_participants,
    mark_owners,
)
from tigon_service.events.stores.sqlite_schema import prepare_tables
from tigon_service.events.stores.sqlite_shown import SqliteShown
from tigon_service.events.stores.sqlite_tallies import SqliteTallies, expire_tallies, increment
from tigon_service.events.stores.sqlite_users import INSERT, Owner, Row, SqliteUsers
from tigon_service.events.stores.tallies import Credits, Increment
from tigon_service.settings import Settings

_EVENTS = """
    SELECT item_id, timestamp, name, event_type, quantity, value, order_id, recommendation_id,
        received_at, event_id, rating, context, coalesce(copy, 0), joined_id
    FROM events LEFT JOIN users ON number = owner
    WHERE owner BETWEEN ? AND ? AND received_at > ? AND sequence <= ?
    ORDER BY owner, timestamp, sequence
"""
_OWNERS_AT_ONCE = 200
_ENTRIES_AT_ONCE = 10_000
_ANY_SEQUENCE = 2**62
_FIRST_LOG_SEQUENCE = -(2**46)


class SqliteEventStore:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.name = str(path)
        self.expired = 0
        self._settings = settings
        # Two connections, so that a history doesn't wait for an append to reach the disk.
        self._writer = SqliteFile(path, settings.store_timeout_seconds)
        self._reader = SqliteFile(path, settings.store_timeout_seconds)
        with self._writer.opening(), self._writer.writing() as database:
            prepare_tables(database, self.name)
        self.tallies = SqliteTallies(self.name, self._reader, self._writer)
        self.participants = SqliteParticipants(self._reader.reading, self._writer.writing)
        self.shown = SqliteShown(path, self._reader, self._writer, self._users, settings)

    def append(
        self,
        events: Sequence[Event],
        ties: Ties = "basket",
        credits: Credits | None = None,
        kinds: EventKinds = USUAL_KINDS,
    ) -> Appended:
        new = Appended([False] * len(events))
        earned: list[Increment] = []
        owners: set[Owner] = set()
        with self._writer.writing() as database:
            users = self._users(database)
            stamp, sequence = time.time_ns() // 1000, stream.head(database).sequence
            places, kept = _with_accounts(events, users)
            new.erased = len(events) - len(kept)
            sent_as = [events[place].user_id for place in places]
            for planned in plan(kept, ties, kinds, self._settings, sent_as):
                place, event = places[planned.place], kept[planned.place]
                row = Row.of(users.owner(planned), event, planned, sequence + 1, stamp // 10**6)
                if not users.insert(row):
                    continue
                new[place], sequence = True, sequence + 1
                owners.add(row.owner)
                entry: bytes | None = stream.entry_of(database, row.owner, planned, event)
                dropped = users.grow(row.owner, 1, row.received_at)
                new.dropped += len(dropped)
                # A retry of an event that the user's limit pushed out must not count again.
                if dropped and dropped[-1] >= event.timestamp:
                    entry = None
                else:
                    earned += credits.get(place, ()) if credits else ()
                    if stream.count_repeat(database, planned.repeat_key) > planned.repeat_limit:
                        entry = None
                        new.uncounted += 1
                database.execute("INSERT INTO stream VALUES (?, ?, ?)", (sequence, stamp, entry))
            increment(database, earned)
            mark_owners(database, owners)
            if any(new):
                stream.advance(database, sequence, stamp, self._settings.event_stream_length)
        return new

    def log_end(self) -> int:
        """Return the time of the newest event that `add_log` stored, or else zero."""
        with self._reader.reading() as database:
            query = "SELECT max(timestamp) FROM events WHERE sequence < ?"
            return database.execute(query, [_FIRST_LOG_SEQUENCE // 2]).fetchone()[0] or 0

    def add_log(self, events: Sequence[Event], ties: Ties, kinds: EventKinds) -> Appended:
        """Add users' events that a model has counted: to their histories, and not to the stream.

        A log is mostly a copy of what was sent live, with other columns. So where a user has an
        event of the same item and second, the log's is left out.
        """
        new = Appended([False] * len(events))
        with self._writer.writing() as database:
            users, now = self._users(database), int(time.time())
            places, kept = _with_accounts(events, users)
            new.erased = len(events) - len(kept)
            stored = cache(
                lambda owner: Counter(
                    database.execute(
                        "SELECT item_id, timestamp FROM events WHERE owner = ?", [owner]
                    )
                )
            )
            (before,) = database.execute("SELECT log_events FROM event_head").fetchone()
            rows: list[Row] = []
            for planned in plan(kept, ties, kinds, self._settings):
                owner, event = users.owner(planned), kept[planned.place]
                if (matches := stored(owner)).get(event[:2]):
                    matches[event[:2]] -= 1
                else:
                    new[places[planned.place]] = True
                    rows.append(
                        Row.of(owner, event, planned, _FIRST_LOG_SEQUENCE + before + len(rows), now)
                    )
            database.executemany(INSERT, sorted(rows))
            mark_owners(database, {row.owner for row in rows})
            for owner, added in Counter(row.owner for row in rows).items():
                new.dropped += len(users.grow(owner, added, now))
            database.execute("UPDATE event_head SET log_events = ?", [before + len(rows)])
        return new

    def histories(
        self, user_ids: Sequence[str], memberships: bool = False, asks: Sequence[Ask] = ()
    ) -> list[StoredHistory | None]:
        cutoff = self._settings.retention_cutoff()
        pending = self.shown.before_reading(user_ids, asks) if asks else {}
        with self._reader.reading() as database:
            users = self._users(database)
            found = [
                StoredHistory() if is_guest(each) else users.history(each, cutoff)
                for each in user_ids
            ]
            for place, ask in enumerate(asks):
                lists = self.shown.asked(users, user_ids[place], ask, pending)
                found[place] = StoredHistory._make((*found[place][:-1], lists))
            return list(map(users.with_membership, user_ids, found) if memberships else found)

    def events_of(self, user_id: str) -> list[Event]:
        with self._reader.reading() as database:
            users = self._users(database)
            owner = users.names.find(account_at(users.links, user_id))
            return self._events_between(database, owner, owner)

    def events_under(self, user_ids: Sequence[str]) -> list[Event]:
        events = []
        for user_id in user_ids:  # one at a time, since requests wait for this connection
            with self._reader.reading() as database:
                owner = self._users(database).names.find(user_id)
                events += self._events_between(database, owner, owner)
        return events

    def count_histories(self) -> int:
        with self._reader.reading() as database:
            return int(database.execute("SELECT count(*) FROM owners").fetchone()[0])

    def take_back(self, user_id: str, item_id: str) -> int:
        def remove(database: Connection) -> int:
            users = self._users(database)
            users.participants.mark(account_id := account_at(users.links, user_id))
            return users.remove(account_id, item_id)

        return self._writer.erasing(remove)

    def merge(self, user_id: str, visitor_id: str) -> int:
        with self._writer.writing() as database:
            return merges.merge(self._users(database), user_id, visitor_id)

    def merges(self) -> dict[str, list[Link]]:
        with self._reader.reading() as database:
            users = self._users(database)
            visitors = database.execute("SELECT DISTINCT visitor FROM merges").fetchall()
            names = [users.names.name(visitor) for (visitor,) in visitors]
            return {name: list(users.links(name)) for name in names}

    def add_merges(self, added: Merges, /) -> None:
        erasures = self.erasures()
        with self._writer.writing() as database:
            merges.add_merges(self._users(database), added, erasures)

    def erase(self, user_id: str) -> int:
        return self._writer.erasing(lambda database: merges.erase(self._users(database), user_id))

    def erasures(self) -> dict[str, int]:
        with self._reader.reading() as database:
            return dict(database.execute("SELECT * FROM erasures"))

    def add_erasures(self, erasures: Mapping[str, int]) -> None:
        def add(database: Connection) -> None:
            self._users(database).add_erasures(erasures)
            merges.apply_erasures(self._users(database), erasures)

        if erasures:
            self._writer.erasing(add)

    def position(self) -> StreamPosition:
        with self._reader.reading() as database:
            return (stream.head(database),)

    def read(self, since: StreamPosition, limit: int = 10_000) -> StreamBatch:
        with self._reader.reading() as database:
            return stream.read(database, since, limit)

    def scan(self, until: StreamPosition | None = None) -> Iterator[list[Event]]:
        last, sequence = 0, until[0][1] if until else _ANY_SEQUENCE
        while True:
            with self._reader.reading() as database:
                owners = database.execute(
                    "SELECT owner FROM owners WHERE owner > ? ORDER BY owner LIMIT ?",
                    (last, _OWNERS_AT_ONCE),
                ).fetchall()
                if not owners:
                    return
                (last,) = owners[-1]
                events = self._events_between(database, owners[0][0], last, sequence)
            yield events

    def expire(self) -> bool:
        cutoff = self._settings.retention_cutoff()

        def expire(database: Connection) -> bool:
            due = database.execute(
                "SELECT owner FROM owners WHERE first_received <= ? LIMIT ?",
                (cutoff, _OWNERS_AT_ONCE),
            ).fetchall()
            for (owner,) in due:
                self.expired += database.execute(
                    "DELETE FROM events WHERE owner = ? AND received_at <= ?", (owner, cutoff)
                ).rowcount
                self._users(database).recount(owner)
            trimmed = database.execute(
                "DELETE FROM stream WHERE stamp / 1000000 <= ? "
                "AND sequence < (SELECT min(sequence) FROM stream) + ?",
                (cutoff, _ENTRIES_AT_ONCE),
            ).rowcount
            old = "FROM merges WHERE merged_at <= ?"
            named = database.execute(f"SELECT visitor, account {old}", (cutoff,)).fetchall()
            database.execute(f"DELETE {old}", (cutoff,))
            for number in set(chain.from_iterable(named)):
                self._users(database).names.clear_if_unused(number)
            database.execute("DELETE FROM blobs WHERE saved_at <= ?", (cutoff,))
            expire_tallies(database, cutoff)
            has_more = expire_participants(database, cutoff)
            return has_more or len(due) == _OWNERS_AT_ONCE or trimmed == _ENTRIES_AT_ONCE

        return self._writer.deleting(expire) | self.shown.expire()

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
        self.shown.pending.close()
        self._reader.close()
        self._writer.close()

    def _users(self, database: Connection) -> SqliteUsers:
        return SqliteUsers(database, self._settings.max_user_events, self._settings.max_user_lists)

    def _events_between(
        self, database: Connection, first: Owner, last: Owner, sequence: int = _ANY_SEQUENCE
    ) -> list[Event]:
        rows = database.execute(_EVENTS, (first, last, self._settings.retention_cutoff(), sequence))
        return [
            Event._make(
                (item, at, name and name.decode(), *rest, text and orjson.loads(text), copy, joined)
            )
            for item, at, name, *rest, text, copy, joined in rows
        ]


def _with_accounts(events: Sequence[Event], users: SqliteUsers) -> tuple[list[int], list[Event]]:
    """Return the events that no erasure covers, each under its account, and their places."""
    links, erased_until = cache(users.links), cache(users.erased_until)
    places, kept = [], []
    for place, event in enumerate(events):
        if (user_id := event.user_id) is not None and not is_guest(user_id):
            account_id = account_at(links, user_id, event.timestamp)
            if event.timestamp <= max(erased_until(user_id), erased_until(account_id)):
                continue
            if account_id != user_id:
                event = event._replace(user_id=account_id)
        places.append(place)
        kept.append(event)
    return places, kept
