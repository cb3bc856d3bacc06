"""The store for one machine: a SQLite file."""

import sqlite3
from collections.abc import Sequence
from pathlib import Path

from tigon_service.connections.sqlite import SqliteFile
from tigon_service.items.stores.base import (
    STORE_FORMAT,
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
    "CREATE TABLE head (epoch TEXT, sequence INTEGER, commit_token TEXT)",
    # IDs are blobs, because SQLite's text may end at a NUL.
    "CREATE TABLE records (item_id BLOB PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE log (sequence INTEGER PRIMARY KEY, item_id BLOB NOT NULL, parent TEXT NOT NULL)",
)


class SqliteStore:
    def __init__(self, path: Path, *, timeout: float, log_length: int) -> None:
        self.name = str(path)
        self._log_length = log_length
        self._file = SqliteFile(path, timeout)
        with self._file.opening():
            self._create()

    def snapshot(self) -> StoreSnapshot:
        with self._file.reading() as database:
            rows = database.execute("SELECT item_id, record FROM records")
            records = {key.decode(): record for key, record in rows}
            return StoreSnapshot(_head(database), records, _pruned(database))

    def changes(self, since: StorePosition) -> Delta:
        with self._file.reading() as database:
            head = _head(database)
            if head == since:
                return Delta(head, {})
            following = database.execute(
                "SELECT parent FROM log WHERE sequence = ?", (since.sequence + 1,)
            ).fetchone()
            check_continuity(since, head, following[0] if following else None)
            rows = database.execute(
                "SELECT item_id, record FROM log LEFT JOIN records USING (item_id) "
                "WHERE sequence > ? ORDER BY sequence",
                (since.sequence,),
            )
            return Delta(head, {key.decode(): record for key, record in rows})

    def commit(self, epoch: str, writes: Sequence[Write]) -> bool:
        if only_deletes(writes):
            return self._file.deleting(lambda database: self._commit(database, epoch, writes))
        with self._file.writing() as database:
            return self._commit(database, epoch, writes)

    def check_durable(self) -> None:
        """Every commit is synced."""

    def check_writable(self) -> None:
        self._file.check_writable()

    def close(self) -> None:
        self._file.close()

    def _commit(self, database: sqlite3.Connection, epoch: str, writes: Sequence[Write]) -> bool:
        head = _head(database)
        if head.epoch != epoch or not all(_is_as_expected(database, each) for each in writes):
            return False
        for sequence, write in enumerate(writes, start=head.sequence + 1):
            key = write.item_id.encode()
            if write.encoded is None:
                database.execute("DELETE FROM records WHERE item_id = ?", (key,))
            else:
                database.execute("REPLACE INTO records VALUES (?, ?)", (key, write.encoded))
            database.execute("INSERT INTO log VALUES (?, ?, ?)", (sequence, key, head.commit))
        last = head.sequence + len(writes)
        database.execute("UPDATE head SET sequence = ?, commit_token = ?", (last, new_token()))
        database.execute("DELETE FROM log WHERE sequence <= ?", (last - self._log_length,))
        if pruned := newest_removed(writes):
            database.execute("CREATE TABLE IF NOT EXISTS pruned (one PRIMARY KEY, revision)")
            database.execute("REPLACE INTO pruned VALUES (1, ?)", (max(pruned, _pruned(database)),))
        return True

    def _create(self) -> None:
        with self._file.reading() as database:
            (found,) = database.execute("PRAGMA user_version").fetchone()
        if found:
            check_format(self.name, found)
            return
        with self._file.writing() as database:
            for table in _TABLES:
                database.execute(table)
            database.execute("INSERT INTO head VALUES (?, 0, '')", (new_token(),))
            database.execute(f"PRAGMA user_version = {STORE_FORMAT}")


def _head(database: sqlite3.Connection) -> StorePosition:
    return StorePosition(*database.execute("SELECT * FROM head").fetchone())


def _pruned(database: sqlite3.Connection) -> int:
    """The table is made by the first commit that removes a record."""
    if not database.execute("PRAGMA table_info(pruned)").fetchall():
        return 0
    return int(database.execute("SELECT coalesce(max(revision), 0) FROM pruned").fetchone()[0])


def _is_as_expected(database: sqlite3.Connection, write: Write) -> bool:
    row = database.execute(
        "SELECT record FROM records WHERE item_id = ?", (write.item_id.encode(),)
    ).fetchone()
    return header(row[0] if row else None) == header(write.expected)
