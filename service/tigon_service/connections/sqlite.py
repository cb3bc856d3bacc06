"""A connection to a store's SQLite file, which several processes share."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tigon_service.errors import StoreError

_LOCK_POLL_SECONDS = 0.001
_OPENING_SECONDS = 30  # workers start together, and the first one syncs a new file to disk


class SqliteFile:
    """Thread-safe. Failures become StoreError."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._connection_lock = threading.Lock()
        # Before SQLite 3.51.3, a checkpoint that races another process's write can lose it.
        # Checkpoints run inside commits, so holding this lock around each commit rules that out.
        self._writer_lock = FileLock(f"{path}.lock", timeout=timeout)
        self._patience = max(timeout, _OPENING_SECONDS)
        with self.opening():
            self._connection = sqlite3.connect(
                path, timeout=timeout, isolation_level=None, check_same_thread=False
            )
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA synchronous = FULL")
            self._connection.execute("PRAGMA secure_delete = ON")
            self._inode = path.stat().st_ino

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Keep other writers out while tables are looked for and created."""
        with self._reporting(), self._writer_lock.acquire(self._patience, _LOCK_POLL_SECONDS):
            yield

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._reporting(), self._connection_lock, self._connection:
            yield self._begin("DEFERRED")

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._exclusive(), self._connection:
            yield self._begin("IMMEDIATE")

    def empty_journal(self) -> None:
        """Drop the old pages in the write-ahead log, unless a reader still needs them."""
        with self._exclusive():
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._connection_lock:
            self._connection.close()

    def _begin(self, kind: str) -> sqlite3.Connection:
        # An open connection would go on acknowledging writes to a file that is gone.
        if self._path.stat().st_ino != self._inode:
            raise StoreError(f"the store at {self._path} was replaced; restart the service")
        self._connection.execute(f"BEGIN {kind}")
        return self._connection

    @contextmanager
    def _exclusive(self) -> Iterator[None]:
        with (
            self._reporting(),
            self._writer_lock.acquire(poll_interval=_LOCK_POLL_SECONDS),
            self._connection_lock,
        ):
            yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise StoreError(f"another writer holds the store at {self._path}; retry") from None
        except (sqlite3.Error, OSError) as error:
            raise StoreError(
                f"the store at {self._path} can't be used ({error}); check its disk and "
                "permissions, or name another with --store"
            ) from error
