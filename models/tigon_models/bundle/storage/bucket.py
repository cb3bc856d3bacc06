"""A model directory in a bucket, laid out as on a disk.

A bucket can't rename a folder. Instead, a mark in `.unfinished/` hides a version for as long as
it is being uploaded or removed.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from tigon_models.buckets.client import Bucket, Contents
from tigon_models.buckets.lease import Lease
from tigon_models.buckets.watch import Watch
from tigon_models.bundle.files import CHECKSUMS_FILE, Bundle
from tigon_models.bundle.private_copy import fetched_copy
from tigon_models.bundle.storage.base import (
    PAST_EXPERIMENTS,
    POINTER,
    RUNNING_EXPERIMENT,
    Locked,
    Storage,
)
from tigon_models.errors import BucketError, TigonError
from tigon_models.temporary import TemporaryFolder

_UNFINISHED = ".unfinished"
_FILES_AT_ONCE = 6
_RELISTING_SECONDS = 60  # a listing costs as much as a dozen reads

_held: ContextVar[tuple[Lease, ...]] = ContextVar("leases", default=())


class BucketStorage(Storage):
    def __init__(self, url: str) -> None:
        self.location = self._url = url
        self._bucket = Bucket(url)

    def create(self) -> None:
        self._bucket.read(POINTER)  # a folder needs no making, but the bucket must be there

    def read(self, name: str, *, large: bool = False) -> Contents | None:
        return self._bucket.read(name, large=large)

    def names(self, folder: str) -> list[str]:
        return [each.name for each in self._bucket.files(folder)]

    def write(self, name: str, data: bytes) -> None:
        _confirm_locks()
        self._bucket.write(name, data)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        with self.staging() as folder:
            yield (scratch := folder / "file")
            _confirm_locks()
            self._bucket.upload(name, scratch)

    def delete(self, name: str) -> None:
        _confirm_locks()
        self._bucket.delete([name])

    def delete_folder(self, folder: str) -> None:
        if names := self.names(folder):
            _confirm_locks()
            self._bucket.delete([f"{folder}/{name}" for name in names])

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        if not (lease := Lease(self._bucket, f".{name}.lock")).acquire(wait=wait):
            raise Locked
        before = _held.set((*_held.get(), lease))
        try:
            yield
        finally:
            _held.reset(before)
            lease.release()

    def versions(self) -> list[str]:
        # In this order, since an upload's mark is written before its first file.
        folders = self._bucket.folders("versions")
        return sorted(set(folders) - set(self.names(_UNFINISHED)))

    @contextmanager
    def staging(self) -> Iterator[Path]:
        with (
            _needing_room("a new file can't be written"),
            closing(TemporaryFolder("staging")) as folder,
        ):
            yield folder.path

    def add_version(self, version: str, staged: Path) -> bool:
        folder, mark = f"versions/{version}", f"{_UNFINISHED}/{version}"
        _confirm_locks()
        if self.names(folder) or not self._bucket.write_if(mark, b"", None):
            return False
        # After the claim, so that the name of a run that is only stalled is not used again.
        self._finish_removing([name for name in self.names(_UNFINISHED) if name != version])
        files = [path for path in staged.rglob("*") if path.is_file()]
        names = [f"{folder}/{path.relative_to(staged).as_posix()}" for path in files]
        try:
            with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
                list(pool.map(self._bucket.upload, names, files))
            _confirm_locks()
        except TigonError:
            # A run that took the lock meanwhile has removed the mark and the first files.
            with suppress(BucketError):
                self._bucket.write(mark, b"")
            raise
        self._bucket.delete([mark])
        return True

    def remove_versions(self, versions: Sequence[str]) -> None:
        for name in versions:
            self.write(f"{_UNFINISHED}/{name}", b"")
        self._finish_removing(versions)

    def _finish_removing(self, versions: Sequence[str]) -> None:
        for name in versions:
            self.delete_folder(f"versions/{name}")
            self.delete(f"{_UNFINISHED}/{name}")

    def peek(self, version: str) -> Bundle:
        with _needing_room(f"version {version} can't be downloaded"):
            return self._outline(version, "manifest.json")

    def open(self, version: str) -> Bundle:
        return self._download(version, whole=True)

    def load(self, version: str) -> Bundle:
        return self._download(version, whole=False)

    def _outline(self, version: str, *names: str) -> Bundle:
        """Return a bundle that has only these small files."""
        found = {name: self._bucket.read(f"versions/{version}/{name}") for name in names}
        folder = TemporaryFolder(version)
        bundle = Bundle(folder.path, url=self._url, folder=folder)
        for name, contents in found.items():
            if contents is None:
                raise bundle.damaged(f"{name} is missing")
            (bundle.path / name).write_bytes(contents.data)
        return bundle

    def _download(self, version: str, *, whole: bool) -> Bundle:
        def fetch(name: str, target: Path) -> None:
            self._bucket.download(f"versions/{version}/{name}", target)

        with _needing_room(f"version {version} can't be downloaded"):
            outline = self._outline(version, "manifest.json", CHECKSUMS_FILE)
            outline.manifest  # noqa: B018 - a newer format may be checked in another way
            return fetched_copy(outline, fetch, whole=whole, at_once=_FILES_AT_ONCE)

    def look(self) -> Storage:
        return _watch(self._url).read()

    def last_seen(self, seconds: float) -> Storage:
        return _watch(self._url).recent(seconds)


@contextmanager
def _needing_room(failure: str) -> Iterator[None]:
    """Not a BundleError, since training takes that for damage and skips its checks."""
    try:
        yield
    except OSError as error:
        raise BucketError(
            f"{failure} to the temporary folder ({error.strerror or error}): point TMPDIR at a "
            "folder with room for it"
        ) from error


def _confirm_locks() -> None:
    """A lock may have expired during an outage, and its next holder's work must not be undone."""
    for lease in _held.get():
        lease.renew()


class _Snapshot(BucketStorage):
    """Answers from memory. While nothing changes, the next one costs two reads."""

    def __init__(self, url: str, earlier: "_Snapshot | None") -> None:
        super().__init__(url)
        live = BucketStorage(url)
        # In this order, since a promotion activates before it ends the experiment.
        self._state = {name: live.read(name) for name in (RUNNING_EXPERIMENT, POINTER)}
        self._listed_at: float = time.monotonic()
        self._past: dict[str, Contents | None] = earlier._past if earlier else {}
        is_recent = earlier and self._listed_at - earlier._listed_at < _RELISTING_SECONDS
        if earlier and is_recent and earlier._state == self._state:
            self._versions: list[str] = earlier._versions
            self._listed_at = earlier._listed_at
            return
        self._versions = live.versions()
        names = [f"{PAST_EXPERIMENTS}/{name}" for name in live.names(PAST_EXPERIMENTS)]
        self._past = {name: self._past.get(name) or live.read(name) for name in names}

    def read(self, name: str, *, large: bool = False) -> Contents | None:
        return self._state[name] if name in self._state else self._past.get(name)

    def names(self, folder: str) -> list[str]:
        return [name.removeprefix(f"{folder}/") for name in self._past]

    def versions(self) -> list[str]:
        return self._versions


@cache
def _watch(url: str) -> Watch[_Snapshot]:
    """One for the whole process, so that requests gain from a worker's polls."""
    return Watch(url, lambda earlier: _Snapshot(url, earlier))
