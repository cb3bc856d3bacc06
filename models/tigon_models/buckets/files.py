"""The files that an `s3://` URL names: one file, those in a folder, or those that match a glob."""

import re
import weakref
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from tigon_models.buckets.client import Bucket
from tigon_models.buckets.urls import split_url
from tigon_models.errors import InputError
from tigon_models.temporary import TemporaryFolder

_FILES_AT_ONCE = 8


@dataclass(frozen=True)
class RemoteFile:
    bucket: str
    key: str
    size: int
    etag: str  # changes with the contents
    below: str  # its path in the folder that was named or matched; empty if it was itself

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    def download(self, target: Path) -> None:
        """Fail if the file has been replaced since it was listed."""
        if not self.size:  # it may stand for an empty folder, and then can't be read by this name
            target.write_bytes(b"")
        else:
            Bucket(f"s3://{self.bucket}").download(self.key, target, etag=self.etag)


class Downloads:
    """Local copies, which last as long as this object."""

    def __init__(self, files: Sequence[RemoteFile]) -> None:
        try:
            self._folder = folder = TemporaryFolder("input")
            # Apart, since two may have one name.
            self.paths = {file: folder.path / str(n) / file.name for n, file in enumerate(files)}
            for path in self.paths.values():
                path.parent.mkdir()
            with ThreadPoolExecutor(_FILES_AT_ONCE) as pool:
                list(pool.map(RemoteFile.download, self.paths, self.paths.values()))
        except FileNotFoundError as error:
            raise InputError(f"{error.filename}: no such file or folder") from None
        except OSError as error:
            raise InputError(
                f"{files[0]} can't be downloaded to the temporary folder ({error.strerror}): "
                f"point TMPDIR at a folder with room for {sum(each.size for each in files):,} bytes"
            ) from None


_downloads: weakref.WeakValueDictionary[object, Downloads] = weakref.WeakValueDictionary()


def download(files: Sequence[RemoteFile]) -> Downloads:
    """A command that reads its log twice downloads it once."""
    found = _downloads[tuple(files)] = _downloads.get(tuple(files)) or Downloads(files)
    return found


def remote_files(url: str) -> list[RemoteFile]:
    """As on a disk, an exact name wins over a glob, and wildcards pass over hidden names."""
    name, key = split_url(url)
    bucket, steps = Bucket(f"s3://{name}"), key.split("/") if key else []

    def found(folder: Sequence[str], pattern: Sequence[str]) -> list[RemoteFile]:
        files = []
        for each in bucket.files("/".join(folder)):
            path = each.name.split("/")
            if (depth := _matched(pattern, path)) is not None:
                whole, below = "/".join([*folder, *path]), "/".join(path[depth:])
                files.append(RemoteFile(name, whole, each.size, each.etag, below))
        return files

    if files := found(steps, []):
        return files
    if key and (file := bucket.find(key)):
        return [RemoteFile(name, key, file.size, file.etag, "")]
    wild = next((at for at, step in enumerate(steps) if re.search(r"[*?[]", step)), None)
    if wild is not None and (files := found(steps[:wild], steps[wild:])):
        return files
    raise InputError(f"{url}: no such file or folder")


def _matched(pattern: Sequence[str], path: Sequence[str]) -> int | None:
    """Return how many of a path's first steps the pattern matches, if it does."""
    if not pattern:
        return 0
    if pattern[0] == "**" and (depth := _matched(pattern[1:], path)) is not None:
        return depth
    if not path or not fnmatchcase(path[0], pattern[0]):
        return None
    if path[0].startswith((".", "_", "~$")) and pattern[0][0] != path[0][0]:
        return None
    depth = _matched(pattern if pattern[0] == "**" else pattern[1:], path[1:])
    return None if depth is None else depth + 1
