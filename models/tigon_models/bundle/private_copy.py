"""A copy of a bundle that nobody else writes to, for as long as a process uses it.

A mapped file that is overwritten kills its readers with SIGBUS, and some files are read only at
their first use. One user's processes share one copy, and so its memory.
"""

import logging
import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tigon_models.bundle.files import CHECKSUMS_FILE, EARLIER_FOLDER, Bundle, file_checksum
from tigon_models.temporary import TemporaryFolder, locked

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
    folder = TemporaryFolder(bundle.version, f"{bundle.version}-{checksums[CHECKSUMS_FILE][:16]}")

    def bring(name: str) -> None:
        if (target := folder.path / name).exists() and file_checksum(target) == checksums[name]:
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

    names = [name for name in checksums if whole or not name.startswith(f"{EARLIER_FOLDER}/")]
    try:
        with locked(folder.path), ThreadPoolExecutor(at_once) as pool:
            list(pool.map(bring, names))
    except BaseException:
        folder.close()
        raise
    return Bundle(folder.path, url=bundle.url, folder=folder)
