"""Temporary folders that don't pile up when processes are killed.

Each user of a folder holds a shared lock on it, which ends with the process, so whoever can lock
a folder alone may remove it.
"""

import fcntl
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


class TemporaryFolder:
    """Lasts until it is closed or freed. One user's processes share those of one `key`."""

    def __init__(self, name: str, key: str | None = None) -> None:
        home = _home()
        held = home / (key or secrets.token_hex(8))
        self.path = held / name
        with locked(home):
            for other in home.iterdir():  # a process that was killed left its own
                if other != held:
                    _remove_if_unused(other, other)
            held.mkdir(exist_ok=True)
            hold = os.open(held, os.O_RDONLY)
            self.close = weakref.finalize(self, _release, hold, self.path)
            fcntl.flock(hold, fcntl.LOCK_SH)
            self.path.mkdir(exist_ok=True)


@contextmanager
def locked(folder: Path, operation: int = fcntl.LOCK_EX) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)


def _home() -> Path:
    home = Path(tempfile.gettempdir()) / f"tigon-models-{os.getuid()}"
    home.mkdir(mode=0o700, exist_ok=True)
    if home.lstat().st_uid != os.getuid():
        raise PermissionError(f"{home} belongs to another user")
    return home


def _release(hold: int, path: Path) -> None:
    os.close(hold)
    _remove_if_unused(path.parent, path)  # the locked folder stays: another may be about to lock it


def _remove_if_unused(folder: Path, path: Path) -> None:
    with suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
        shutil.rmtree(path)
