"""A model directory on a disk. Each change is one rename."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from tigon_models.buckets.client import Contents
from tigon_models.bundle.files import Bundle, flush_to_disk
from tigon_models.bundle.private_copy import private_copy
from tigon_models.bundle.storage.base import Locked, Storage


class DiskStorage(Storage):
    def __init__(self, path: Path) -> None:
        self.location = self._path = path
        self._versions = path / "versions"

    def create(self) -> None:
        self._versions.mkdir(parents=True, exist_ok=True)

    def read(self, name: str, *, large: bool = False) -> Contents | None:
        try:
            with (self._path / name).open("rb") as file:
                return Contents(file.read(), os.fstat(file.fileno()).st_mtime)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def names(self, folder: str) -> list[str]:
        return [path.name for path in (self._path / folder).glob("*")]

    def write(self, name: str, data: bytes) -> None:
        with self.writing(name) as scratch:
            scratch.write_bytes(data)

    @contextmanager
    def writing(self, name: str) -> Iterator[Path]:
        path = self._path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        yield (scratch := path.with_suffix(".new"))
        flush_to_disk(scratch)
        scratch.replace(path)
        flush_to_disk(path.parent)

    def delete(self, name: str) -> None:
        (path := self._path / name).unlink()
        flush_to_disk(path.parent)

    def delete_folder(self, folder: str) -> None:
        shutil.rmtree(self._path / folder, ignore_errors=True)

    @contextmanager
    def lock(self, name: str, *, wait: bool = True) -> Iterator[None]:
        try:
            held = FileLock(self._path / f".{name}.lock").acquire(blocking=wait)
        except Timeout:
            raise Locked from None
        with held:
            yield

    def versions(self) -> list[str]:
        if not self._versions.is_dir():
            return []
        return sorted(path.name for path in self._versions.iterdir() if path.is_dir())

    @contextmanager
    def staging(self) -> Iterator[Path]:
        self.delete_folder(".staging")  # left by a run that was killed
        (scratch := self._path / ".staging").mkdir()
        try:
            yield scratch
        finally:
            self.delete_folder(".staging")

    def add_version(self, version: str, staged: Path) -> bool:
        if (self._versions / version).exists():
            return False
        staged.rename(self._versions / version)
        flush_to_disk(self._versions)
        return True

    def remove_versions(self, versions: Sequence[str]) -> None:
        (trash := self._path / ".trash").mkdir(exist_ok=True)
        for name in versions:
            (self._versions / name).rename(trash / name)
        shutil.rmtree(trash)

    def peek(self, version: str) -> Bundle:
        return Bundle(self._versions / version)

    def open(self, version: str) -> Bundle:
        bundle = self.peek(version)
        bundle.verify()
        return bundle

    def load(self, version: str) -> Bundle:
        return private_copy(self.open(version))
