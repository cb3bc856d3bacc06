"""The store for one machine: a SQLite file."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tigon_service.errors import StoreError
from tigon_service.items.stores.base import (
    STORE_FORMAT,
    Delta,
    StorePosition,
    StoreSnapshot,
    Write,
    check_continuity,
    check_format,
    new_token,
)
from tigon_service.items.stores.encoding import header

_TABLES = (
    "CREATE TABLE head (epoch TEXT, sequence INTEGER, commit_token TEXT)",
    # IDs are blobs, because SQLite's text may end at a NUL.
    "CREATE TABLE records (item_id BLOB PRIMARY KEY, record BLOB NOT NULL)",
    "CREATE TABLE log (sequence INTEGER PRIMARY KEY, item_id BLOB NOT NULL, parent TEXT NOT NULL)",
)
_LOCK_POLL_SECONDS = 0.001
_OPENING_SECONDS = 30  # workers start together, and the first one syncs a new file to disk


class SqliteStore:
    def __init__(self, path: Path, *, timeout: float, log_length: int) -> None:
        self.name = str(path)
        self._path = path
        self._log_length = log_length
        self._connection_lock = threading.Lock()
        # Before SQLite 3.51.3, a checkpoint that races another process's write can lose it.
        # Checkpoints run inside commits, so holding this lock around each commit rules that out.
        self._writer_lock = FileLock(f"{path}.lock", timeout=timeout)
        patience = max(timeout, _OPENING_SECONDS)
        with self._reporting(), self._writer_lock.acquire(patience, _LOCK_POLL_SECONDS):
            self._connection = sqlite3.connect(
                path, timeout=timeout, isolation_level=None, check_same_thread=False
            )
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA synchronous = FULL")
            self._inode = path.stat().st_ino
            self._create()

    def snapshot(self) -> StoreSnapshot:
        with self._transaction("DEFERRED") as database:
            rows = database.execute("SELECT item_id, record FROM records")
            return StoreSnapshot(self._head(), {key.decode(): record for key, record in rows})

    def changes(self, since: StorePosition) -> Delta:
        with self._transaction("DEFERRED") as database:
            head = self._head()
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
        with (
            self._reporting(),
            self._writer_lock.acquire(poll_interval=_LOCK_POLL_SECONDS),
            self._transaction("IMMEDIATE") as database,
        ):
            head = self._head()
            if head.epoch != epoch or not all(map(self._is_as_expected, writes)):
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
            return True

    def close(self) -> None:
        with self._connection_lock:
            self._connection.close()

    def _create(self) -> None:
        (found,) = self._connection.execute("PRAGMA user_version").fetchone()
        if found:
            check_format(self.name, found)
            return
        with self._transaction("IMMEDIATE") as database:
            for table in _TABLES:
                database.execute(table)
            database.execute("INSERT INTO head VALUES (?, 0, '')", (new_token(),))
            database.execute(f"PRAGMA user_version = {STORE_FORMAT}")

    def _head(self) -> StorePosition:
        return StorePosition(*self._connection.execute("SELECT * FROM head").fetchone())

    def _is_as_expected(self, write: Write) -> bool:
        row = self._connection.execute(
            "SELECT record FROM records WHERE item_id = ?", (write.item_id.encode(),)
        ).fetchone()
        return header(row[0] if row else None) == header(write.expected)

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[sqlite3.Connection]:
        with self._reporting(), self._connection_lock, self._connection:
            # An open connection would go on acknowledging writes to a file that is gone.
            if self._path.stat().st_ino != self._inode:
                raise StoreError(f"the store at {self.name} was replaced; restart the service")
            self._connection.execute(f"BEGIN {kind}")
            yield self._connection

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise StoreError(f"another writer holds the store at {self.name}; retry") from None
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"the store at {self.name} can't be used ({error}); check its disk and "
                "permissions, or name another with --store"
            ) from error
