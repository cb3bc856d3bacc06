"""A copy of a bundle that nobody else writes to, for as long as a process uses it.

A mapped file that is overwritten kills its readers with SIGBUS, and some files are read only at
their first use. One user's processes share one copy, and so its memory. Each holds a shared lock
on it, which ends with the process, so whoever can lock a copy alone may remove it.
"""

import fcntl
import logging
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from tigon_models.bundle.files import CHECKSUMS_FILE, EARLIER_FOLDER, Bundle, file_checksum

logger = logging.getLogger(__name__)


def private_copy(bundle: Bundle) -> Bundle:
    """Return a verified bundle's copy in the temporary folder, which goes with its last user."""
    try:
        return fetched_copy(bundle, lambda name, to: shutil.copyfile(bundle.path / name, to))
    except OSError as error:
        bundle.verify()  # the original may be what is amiss
        logger.warning(
            "Version %s can't be copied to the temporary folder (%s), so each process holds its "
            "arrays apart. Point TMPDIR at a folder with room for it",
            bundle.version,
            error,
        )
        return Bundle(bundle.path, mapped=False)


def fetched_copy(
    bundle: Bundle,
    fetch: Callable[[str, Path], object],
    *,
    whole: bool = False,
    at_once: int = 1,
) -> Bundle:
    """Fetch and verify the files that a bundle's checksums name, unless the copy has them.

    Without `whole`, those that serving doesn't read are left out.
    """
    checksums = {CHECKSUMS_FILE: file_checksum(bundle.path / CHECKSUMS_FILE)} | bundle.checksums()
    home = _home()
    folder = home / f"{bundle.version}-{checksums[CHECKSUMS_FILE][:16]}"
    copy = Bundle(folder / bundle.version, url=bundle.url)
    path = copy.path

    def bring(name: str) -> None:
        if (target := path / name).exists() and file_checksum(target) == checksums[name]:
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        try:
            fetch(name, target)
        except FileNotFoundError:
            raise bundle.damaged(f"{name} is missing") from None
        if file_checksum(target) != checksums[name]:
            cause = (
                "doesn't match its checksum" if bundle.url else "changed while it was being loaded"
            )
            raise bundle.damaged(f"{name} {cause}")

    with _locked(home, fcntl.LOCK_EX):
        for other in home.iterdir():  # a process that was killed left its copy
            if other != folder:
                _remove_if_unused(other, other)
        folder.mkdir(exist_ok=True)
        hold = os.open(folder, os.O_RDONLY)
        release = weakref.finalize(copy, _release, hold, path)
        fcntl.flock(hold, fcntl.LOCK_SH)
    try:
        path.mkdir(exist_ok=True)
        names = [name for name in checksums if whole or not name.startswith(f"{EARLIER_FOLDER}/")]
        with _locked(path, fcntl.LOCK_EX), ThreadPoolExecutor(at_once) as pool:
            list(pool.map(bring, names))
    except BaseException:
        release()
        raise
    return copy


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
    with suppress(OSError), _locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
        shutil.rmtree(path)


@contextmanager
def _locked(folder: Path, operation: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, operation)
        yield
    finally:
        os.close(descriptor)
