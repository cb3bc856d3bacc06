"""A connection to a store's SQLite file, which several processes share."""

import errno
import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from tigon_service.errors import StoreError, StoreState, WritesRefused

T = TypeVar("T")

_OWNER_ONLY = 0o600
_LOCK_POLL_SECONDS = 0.001
_CHECKPOINT_TRIES = 5  # each waits for readers, up to the timeout
_OPENING_SECONDS = 600  # workers start together, and the first one may migrate a large file
# Deleting writes to the log before it frees anything, so a file keeps some room for it.
_RESERVE_BYTES = 8 * 2**20
_BLOCK_BYTES = 64 * 2**10
_STATES: dict[int, StoreState] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT, errno.EFBIG), "full"),
    **dict.fromkeys((errno.EROFS, errno.EACCES, errno.EPERM), "read_only"),
}
_FULL = ("SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE")


class SqliteFile:
    """Thread-safe. Failures become StoreError."""

    def __init__(self, path: Path, timeout: float) -> None:
        self._path = path
        self._connection_lock = threading.Lock()
        # Before SQLite 3.51.3, a checkpoint that races another process's write can lose it.
        # Checkpoints run inside commits, so holding this lock around each commit rules that out.
        self._writer_lock = FileLock(f"{path}.lock", timeout=timeout, mode=_OWNER_ONLY)
        self._patience = max(timeout, _OPENING_SECONDS)
        self._reserve = Path(f"{path}.reserve")
        with self.opening():
            self._make_private()
            self._with_reserve(lambda: self._connect(timeout))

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
    def writing(self, *, durably: bool = True) -> Iterator[sqlite3.Connection]:
        """A power cut may undo a write that isn't durable, though it damages nothing."""
        with self._writers_turn(), self._connection_lock:
            if not durably:
                self._connection.execute("PRAGMA synchronous = NORMAL")
            try:
                with self._connection:
                    yield self._begin("IMMEDIATE")
            finally:
                if not durably:
                    self._connection.execute("PRAGMA synchronous = FULL")

    def deleting(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Run a transaction that must get through on a full disk too."""

        def attempt() -> T:
            with self.writing() as database:
                return work(database)

        with self._writers_turn():
            return self._with_reserve(attempt, self._checkpoint)

    def check_writable(self) -> None:
        """Raise WritesRefused unless the disk would take a write. It syncs and wears nothing."""
        with self.writing():
            self._fill_reserve()
        with self._reporting(), tempfile.TemporaryFile(dir=self._path.parent) as file:
            if not os.access(self._path, os.W_OK):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
            file.seek(Path(f"{self._path}-wal").stat().st_size)  # files may have a largest size
            file.write(bytes(_BLOCK_BYTES))

    def erasing(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Like `deleting`, and on return the write-ahead log has no old page left."""
        result = self.deleting(work)
        for _ in range(_CHECKPOINT_TRIES):
            with self._writers_turn():
                is_empty = self._with_reserve(self._checkpoint)
                self._fill_reserve()
            if is_empty:
                return result
        raise StoreError(
            f"a long read of the store at {self._path} keeps the deleted bytes in its files; retry"
        )

    def close(self) -> None:
        with self._connection_lock:
            self._connection.close()

    def _make_private(self) -> None:
        """SQLite gives its other files this one's mode. Earlier releases left all readable."""
        if not self._path.exists():  # closing a file that is in use would drop SQLite's locks
            self._path.touch(_OWNER_ONLY)
        for suffix in ("", "-wal", "-shm", ".lock", ".reserve", ".pending"):
            with suppress(OSError):  # not there, on a read-only mount, or another user's
                file = Path(f"{self._path}{suffix}")
                if file.is_file() and (mode := file.stat().st_mode) & 0o077:
                    file.chmod(mode & _OWNER_ONLY)

    def _connect(self, timeout: float) -> None:
        with self._reporting():
            self._connection = sqlite3.connect(
                self._path, timeout=timeout, isolation_level=None, check_same_thread=False
            )
            self._connection.execute("PRAGMA journal_mode = WAL")
            self._connection.execute("PRAGMA synchronous = FULL")
            self._connection.execute("PRAGMA secure_delete = ON")
            self._inode = self._path.stat().st_ino

    def _checkpoint(self) -> bool:
        """Return whether the log was emptied. SQLite says in a row that a reader kept it busy."""
        with self._reporting(), self._connection_lock:
            return not self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]

    def _with_reserve(self, work: Callable[[], T], tidy: Callable[[], object] = lambda: None) -> T:
        """Lend the reserve's room if the disk is full. The caller holds the writers' lock."""
        try:
            return work()
        except WritesRefused as error:
            if error.state != "full":
                raise
        self._reserve.unlink(missing_ok=True)
        try:
            with suppress(WritesRefused):
                tidy()
            return work()
        finally:
            with suppress(StoreError):  # or the log would keep what it borrowed
                tidy()
            self._fill_reserve()

    def _fill_reserve(self) -> None:
        size = min(_RESERVE_BYTES, shutil.disk_usage(self._path.parent).total // 8)
        private = partial(os.open, mode=_OWNER_ONLY)
        # As far as it goes.
        with suppress(OSError), open(self._reserve, "ab", buffering=0, opener=private) as file:
            while file.tell() < size:
                file.write(os.urandom(_BLOCK_BYTES))  # a file system may compress zeros

    def _begin(self, kind: str) -> sqlite3.Connection:
        # An open connection would go on acknowledging writes to a file that is gone.
        if self._path.stat().st_ino != self._inode:
            raise StoreError(f"the store at {self._path} was replaced; restart the service")
        self._connection.execute(f"BEGIN {kind}")
        return self._connection

    @contextmanager
    def _writers_turn(self) -> Iterator[None]:
        with self._reporting(), self._writer_lock.acquire(poll_interval=_LOCK_POLL_SECONDS):
            yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Timeout:
            raise StoreError(f"another writer holds the store at {self._path}; retry") from None
        except (sqlite3.Error, OSError) as error:
            if state := self._state_after(error):
                remedy = "free some space" if state == "full" else "check its mount and permissions"
                raise WritesRefused(
                    state,
                    f"the store at {self._path} is {state.replace('_', '-')} ({error}); "
                    f"{remedy}, or name another with --store",
                ) from error
            raise StoreError(
                f"the store at {self._path} can't be used ({error}); check its disk and "
                "permissions, or name another with --store"
            ) from error

    def _state_after(self, error: sqlite3.Error | OSError) -> StoreState | None:
        if isinstance(error, OSError):
            return _STATES.get(error.errno or 0)
        name = getattr(error, "sqlite_errorname", "")
        if name in _FULL:  # SQLite doesn't pass on why a write failed
            return "full" if os.access(self._path, os.W_OK) else "read_only"
        return "read_only" if name.startswith("SQLITE_READONLY") else None
