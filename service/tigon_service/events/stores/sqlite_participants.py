"""An experiment's participants in a store's SQLite file."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from sqlite3 import Connection
from typing import Self

from tigon_service.events.stores.merges import user_digest
from tigon_service.events.stores.participants import AT_ONCE, Change, Marked, Participant
from tigon_service.events.stores.sqlite_names import Names
from tigon_service.events.stores.sqlite_tallies import increment

_Transaction = Callable[[], AbstractContextManager[Connection]]

TABLES = (
    "CREATE TABLE IF NOT EXISTS participants (owner INTEGER PRIMARY KEY, started_at, record, mark)",
    "CREATE INDEX IF NOT EXISTS participants_by_age ON participants (started_at)",
    "CREATE INDEX IF NOT EXISTS marked_participants ON participants (mark) WHERE mark IS NOT NULL",
    """CREATE TABLE IF NOT EXISTS participant_head AS
        SELECT 0 AS started_at, 0 AS size, 0 AS written_at""",
)
_MARKED = """
    SELECT name, record, mark,
        (SELECT account FROM merges WHERE visitor = owner ORDER BY place DESC LIMIT 1)
    FROM participants JOIN users ON number = owner WHERE mark IS NOT NULL ORDER BY mark LIMIT ?
"""
_SLICE = """
    SELECT owner, name, record FROM participants JOIN users ON number = owner
    WHERE owner > ? ORDER BY owner LIMIT ?
"""


class SqliteParticipants:
    def __init__(
        self,
        reading: _Transaction,
        writing: _Transaction,
        names: Callable[[Connection], Names] = Names,
    ) -> None:
        self._reading, self._writing, self._names = reading, writing, names

    @classmethod
    def within(cls, database: Connection, names: Names) -> Self:
        """For use inside a transaction, whose cache of names must see each change."""
        return cls(lambda: nullcontext(database), lambda: nullcontext(database), lambda _: names)

    def get(self, user_ids: Sequence[str]) -> list[Participant | None]:
        with self._reading() as database:
            owners = map(self._names(database).find, user_ids)
            return [_participant(database, owner) for owner in owners]

    def replace(self, changes: Sequence[Change], limit: int | None = None) -> list[Change]:
        if not changes:
            return []
        with self._writing() as database:
            names = self._names(database)
            return [each for each in changes if not _replace(database, names, each, limit)]

    def mark(self, user_id: str) -> None:
        with self._writing() as database:
            mark_owners(database, [self._names(database).find(user_id)])

    def marked(self, limit: int) -> list[Marked]:
        with self._reading() as database:
            name_of = self._names(database).name
            return [
                Marked(name.decode(), Participant.decode(text), mark, account and name_of(account))
                for name, text, mark, account in database.execute(_MARKED, [limit]).fetchall()
            ]

    def scan(self) -> Iterator[tuple[str, Participant]]:
        last = 0
        while True:
            with self._reading() as database:
                rows = database.execute(_SLICE, (last, AT_ONCE)).fetchall()
            if not rows:
                return
            last = rows[-1][0]
            yield from ((name.decode(), Participant.decode(text)) for _, name, text in rows)


def _participant(database: Connection, owner: int) -> Participant | None:
    row = database.execute("SELECT record FROM participants WHERE owner = ?", [owner]).fetchone()
    return Participant.decode(row[0]) if row else None


def mark_owners(database: Connection, owners: Iterable[int | str]) -> None:
    mark = time.time_ns() // 1000
    rows = [(mark, owner) for owner in owners if isinstance(owner, int)]
    database.executemany("UPDATE participants SET mark = ? WHERE owner = ?", rows)


def expire_participants(database: Connection, cutoff: int) -> bool:
    """Free a slice of older experiments' participants, and return whether more may be due."""
    started_at, written_at = database.execute(
        "SELECT started_at, written_at FROM participant_head"
    ).fetchone()
    due = database.execute(
        "SELECT owner FROM participants WHERE started_at < ? LIMIT ?",
        (started_at + (written_at <= cutoff), AT_ONCE),
    ).fetchall()
    database.executemany("DELETE FROM participants WHERE owner = ?", due)
    names = Names(database)
    for (owner,) in due:
        names.clear_if_unused(owner)
    return len(due) == AT_ONCE


def _replace(database: Connection, names: Names, change: Change, limit: int | None) -> bool:
    """Return False if the stored participant is not the change's old one."""
    user_id, old, new, settles = change
    execute, owner = database.execute, names.find(user_id)
    stored = "SELECT record, mark FROM participants WHERE owner = ?"
    text, mark = execute(stored, [owner]).fetchone() or (None, None)
    if text != (old and old.encode()):
        return False
    started_at, size = execute("SELECT started_at, size FROM participant_head").fetchone()
    size -= old is not None and old.started_at == started_at
    if new is None:
        execute("DELETE FROM participants WHERE owner = ?", [owner])
        names.clear_if_unused(owner)
    else:
        if new.started_at > started_at:
            started_at, size = new.started_at, 0
        if settles is None:
            erased = "SELECT 1 FROM erasures WHERE digest = ? AND erased_at >= ?"
            if (
                new.started_at < started_at
                or (limit is not None and size >= limit)
                or execute(erased, (user_digest(user_id), new.since)).fetchone()
            ):
                return True
            mark = time.time_ns() // 1000
        elif mark is None:
            return True
        row = names.add(user_id), new.started_at, new.encode(), None if mark == settles else mark
        execute("REPLACE INTO participants VALUES (?, ?, ?, ?)", row)
        size += new.started_at == started_at
    head = started_at, size, time.time()
    execute("UPDATE participant_head SET started_at = ?, size = ?, written_at = ?", head)
    increment(database, change.increments())
    return True
