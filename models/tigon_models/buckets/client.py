"""The objects under an `s3://` URL. No other module knows the library."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tigon_models.buckets.errors import cause_of, check_variables, error_code
from tigon_models.buckets.urls import split_url
from tigon_models.errors import BucketError

if TYPE_CHECKING:
    from obstore import PutMode
    from obstore.store import S3Store

_CALL_TIMEOUT = timedelta(seconds=10)
_STALL_TIMEOUT = timedelta(seconds=60)  # a file of any size may take as long as it keeps moving
_IDLE_CONNECTIONS = 16


class Contents(NamedTuple):
    data: bytes
    modified: float
    etag: str = ""


class Listed(NamedTuple):
    name: str  # below the folder that was listed
    size: int
    etag: str


class Bucket:
    """Names are relative to the URL. Every failure is a BucketError."""

    def __init__(self, url: str) -> None:
        self.url = url
        self._bucket, self._prefix = split_url(url)

    def read(self, name: str, *, large: bool = False) -> Contents | None:
        with suppress(FileNotFoundError), self._using("read", name, large=large) as store:
            found = store.get(self._key(name))
            modified, etag = found.meta["last_modified"].timestamp(), found.meta["e_tag"]
            return Contents(bytes(found.bytes()), modified, etag or "")
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._using("write", name) as store:
            store.put(self._key(name), data)

    def write_if(self, name: str, data: bytes, expected: Contents | None) -> bool:
        """Write only if the object is still as it was read, or still absent."""
        from obstore.exceptions import AlreadyExistsError, PreconditionError

        mode: PutMode = {"e_tag": expected.etag} if expected else "create"
        # MinIO drops a connection after it refuses a write, and the library never sends a
        # conditional write twice. So each one has a connection of its own.
        with (
            self._using("write", name, pooled=False) as store,
            suppress(AlreadyExistsError, PreconditionError),
        ):
            store.put(self._key(name), data, mode=mode)
            return True
        return False

    def upload(self, name: str, source: Path) -> None:
        with source.open("rb") as file, self._using("write", name, large=True) as store:
            store.put(self._key(name), file, max_concurrency=2)

    def download(self, name: str, target: Path, *, etag: str | None = None) -> None:
        """Raise FileNotFoundError if it is absent. With `etag`, it must not have been replaced."""
        with target.open("wb") as file, self._using("read", name, large=True) as store:
            found = store.get(self._key(name), options={"if_match": etag} if etag else {})
            file.writelines(found.stream(2**20))

    def find(self, name: str) -> Listed | None:
        """The answer to HEAD names no cause, so the bucket and the keys must be known to work."""
        with self._using("read", name) as store, suppress(FileNotFoundError):
            found = store.head(self._key(name))
            return Listed(name, found["size"], found["e_tag"] or "")
        return None

    def files(self, folder: str) -> list[Listed]:
        """Return the files in a folder, at any depth."""
        key = self._key(folder)
        with self._using("list", folder) as store:
            found = store.list(key).collect()
        start = len(key) + bool(key)
        listed = [Listed(each["path"][start:], each["size"], each["e_tag"] or "") for each in found]
        # S3's console makes an empty object for each folder.
        folders = {"", *(each.name.rpartition("/")[0] for each in listed)}
        return [each for each in listed if each.name not in folders]

    def folders(self, folder: str) -> list[str]:
        with self._using("list", folder) as store:
            found = store.list_with_delimiter(self._key(folder))
        return [path.rpartition("/")[2] for path in found["common_prefixes"]]

    def delete(self, names: Sequence[str]) -> None:
        if names:
            with self._using("delete", names[0]) as store:
                store.delete(list(map(self._key, names)))

    def _key(self, name: str) -> str:
        return "/".join(filter(None, (self._prefix, name)))

    @contextmanager
    def _using(
        self, verb: str, name: str, *, large: bool = False, pooled: bool = True
    ) -> Iterator["S3Store"]:
        from obstore.exceptions import BaseError

        if _first_process() != os.getpid():  # its threads are gone, and its sockets are shared
            raise BucketError(
                "this process was forked from one that had used a bucket: fork before that, or "
                "start it with multiprocessing's `spawn`"
            )
        url = f"{self.url}/{name}".rstrip("/")
        variables = frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))
        try:
            yield _connect(self._bucket, large, pooled, variables)
        except (BaseError, FileNotFoundError, ValueError) as error:
            if isinstance(error, FileNotFoundError) and error_code(error) == "NoSuchKey":
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
            raise BucketError(f"can't {verb} {url}: {cause_of(error)}") from None


@cache
def _first_process() -> int:
    return os.getpid()


@cache
def _connect(bucket: str, large: bool, pooled: bool, variables: object) -> "S3Store":
    """The library reads the AWS_… variables itself, so a change of them makes a new client."""
    from obstore.store import S3Store

    check_variables()
    return S3Store(
        bucket,
        client_options={
            "allow_http": True,  # only where AWS_ENDPOINT_URL says so
            "timeout": timedelta(days=1) if large else _CALL_TIMEOUT,
            "read_timeout": _STALL_TIMEOUT,
            "pool_max_idle_per_host": str(_IDLE_CONNECTIONS if pooled else 0),
        },
        retry_config={
            "max_retries": 5 if large else 2,
            "retry_timeout": 2 * _STALL_TIMEOUT if large else _CALL_TIMEOUT,
        },
    )
