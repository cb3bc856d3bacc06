"""The store for one machine: a SQLite file."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from tigon_service.connections.sqlite import SqliteFile
from tigon_service.items.stores.base import (
    STORE_FORMAT,
    Collection,
    Delta,
    StorePosition,
    StoreSnapshot,
    Write,
    check_continuity,
    check_format,
    new_token,
    newest_removed,
    only_deletes,
)
from tigon_service.items.stores.encoding import header

_TABLES = (
    "CREATE TABLE {0}head (epoch TEXT, sequence INTEGER, commit_token TEXT)",
    # IDs are blobs, because SQLite's text may end at a NUL.
    "CREATE TABLE {0}records (item_id BLOB PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE {0}log "
    "(sequence INTEGER PRIMARY KEY, item_id BLOB NOT NULL, parent TEXT NOT NULL)",
)


class _Tables(NamedTuple):
    """One collection's tables, in a transaction. In a statement, `{0}` is their prefix."""

    connection: sqlite3.Connection
    prefix: str

    def execute(self, statement: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        return self.connection.execute(statement.format(self.prefix), values)


class SqliteStore:
    def __init__(
        self, path: Path, collection: Collection, *, timeout: float, log_length: int
    ) -> None:
        self.name = str(path)
        self._log_length = log_length
        self._prefix = "" if collection == "items" else f"{collection}_"
        self._file = SqliteFile(path, timeout)
        with self._file.opening():
            self._create()

    def snapshot(self) -> StoreSnapshot:
        with self._transaction(self._file.reading()) as database:
            rows = database.execute("SELECT item_id, record FROM {0}records")
            records = {key.decode(): record for key, record in rows}
            return StoreSnapshot(_head(database), records, _pruned(database))

    def changes(self, since: StorePosition) -> Delta:
        with self._transaction(self._file.reading()) as database:
            head = _head(database)
            if head == since:
                return Delta(head, {})
            following = database.execute(
                "SELECT parent FROM {0}log WHERE sequence = ?", (since.sequence + 1,)
            ).fetchone()
            check_continuity(since, head, following[0] if following else None)
            rows = database.execute(
                "SELECT item_id, record FROM {0}log LEFT JOIN {0}records USING (item_id) "
                "WHERE sequence > ? ORDER BY sequence",
                (since.sequence,),
            )
            return Delta(head, {key.decode(): record for key, record in rows})

    def commit(self, epoch: str, writes: Sequence[Write]) -> bool:
        if only_deletes(writes):
            return self._file.deleting(
                lambda connection: self._commit(_Tables(connection, self._prefix), epoch, writes)
            )
        with self._transaction(self._file.writing()) as database:
            return self._commit(database, epoch, writes)

    def check_durable(self) -> None:
        """Every commit is synced."""

    def check_writable(self) -> None:
        self._file.check_writable()

    def close(self) -> None:
        self._file.close()

    @contextmanager
    def _transaction(self, begun: AbstractContextManager[sqlite3.Connection]) -> Iterator[_Tables]:
        with begun as connection:
            yield _Tables(connection, self._prefix)

    def _commit(self, database: _Tables, epoch: str, writes: Sequence[Write]) -> bool:
        head = _head(database)
        if head.epoch != epoch or not all(_is_as_expected(database, each) for each in writes):
            return False
        for sequence, write in enumerate(writes, start=head.sequence + 1):
            key = write.item_id.encode()
            if write.encoded is None:
                database.execute("DELETE FROM {0}records WHERE item_id = ?", (key,))
            else:
                database.execute("REPLACE INTO {0}records VALUES (?, ?)", (key, write.encoded))
            database.execute("INSERT INTO {0}log VALUES (?, ?, ?)", (sequence, key, head.commit))
        last = head.sequence + len(writes)
        database.execute("UPDATE {0}head SET sequence = ?, commit_token = ?", (last, new_token()))
        database.execute("DELETE FROM {0}log WHERE sequence <= ?", (last - self._log_length,))
        if pruned := newest_removed(writes):
            database.execute("CREATE TABLE IF NOT EXISTS {0}pruned (one PRIMARY KEY, revision)")
            database.execute(
                "REPLACE INTO {0}pruned VALUES (1, ?)", (max(pruned, _pruned(database)),)
            )
        return True

    def _create(self) -> None:
        with self._transaction(self._file.reading()) as database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
            has_tables = database.execute("PRAGMA table_info({0}head)").fetchall()
        if found:
            check_format(self.name, found)
        if has_tables:
            return
        with self._transaction(self._file.writing()) as database:
            for table in _TABLES:
                database.execute(table)
            database.execute("INSERT INTO {0}head VALUES (?, 0, '')", (new_token(),))
            if not self._prefix:  # to earlier releases, it says that the items' tables are there
                database.execute(f"PRAGMA user_version = {STORE_FORMAT}")


def _head(database: _Tables) -> StorePosition:
    return StorePosition(*database.execute("SELECT * FROM {0}head").fetchone())


def _pruned(database: _Tables) -> int:
    """The table is made by the first commit that removes a record."""
    if not database.execute("PRAGMA table_info({0}pruned)").fetchall():
        return 0
    return int(database.execute("SELECT coalesce(max(revision), 0) FROM {0}pruned").fetchone()[0])


def _is_as_expected(database: _Tables, write: Write) -> bool:
    row = database.execute(
        "SELECT record FROM {0}records WHERE item_id = ?", (write.item_id.encode(),)
    ).fetchone()
    return header(row[0] if row else None) == header(write.expected)
