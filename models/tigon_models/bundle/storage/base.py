"""What a model directory needs of the place that holds it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from tigon_models.buckets.client import Contents
from tigon_models.buckets.urls import Location
from tigon_models.bundle.files import Bundle

POINTER, RUNNING_EXPERIMENT, PAST_EXPERIMENTS = "current.json", "experiment.json", "experiments"


class Locked(Exception):
    """Another process holds the lock."""


class Storage(ABC):
    """Names are paths in the directory. No reader ever sees half a file, or half a version."""

    location: Location

    @abstractmethod
    def create(self) -> None:
        """Make sure that the directory can be used."""

    @abstractmethod
    def read(self, name: str, *, large: bool = False) -> Contents | None: ...

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Return the names of a folder's files."""

    @abstractmethod
    def write(self, name: str, data: bytes) -> None: ...

    @abstractmethod
    def writing(self, name: str) -> AbstractContextManager[Path]:
        """Give a local path for a large file, which is stored when the block ends."""

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def delete_folder(self, folder: str) -> None: ...

    @abstractmethod
    def lock(self, name: str, *, wait: bool = True) -> AbstractContextManager[None]:
        """Without `wait`, raise Locked if it is held. It doesn't outlast a holder that dies."""

    @abstractmethod
    def versions(self) -> list[str]:
        """Every complete version, oldest first."""

    @abstractmethod
    def staging(self) -> AbstractContextManager[Path]:
        """Give the holder of the training lock a local folder, removed when the block ends."""

    @abstractmethod
    def add_version(self, version: str, staged: Path) -> bool:
        """Publish a sealed bundle, unless the name is taken."""

    @abstractmethod
    def remove_versions(self, versions: Sequence[str]) -> None: ...

    @abstractmethod
    def peek(self, version: str) -> Bundle:
        """Return a version unverified, to read its manifest."""

    @abstractmethod
    def open(self, version: str) -> Bundle:
        """Return a version, once its checksums hold."""

    @abstractmethod
    def load(self, version: str) -> Bundle:
        """Like `open`, for serving: what happens to the directory later doesn't affect it."""

    def look(self) -> "Storage":
        """Return the directory as it is now, to read its small files and list its versions."""
        return self

    def last_seen(self, seconds: float) -> "Storage":
        """Like `look`, for a request, which must outlast an outage. It may be `seconds` old."""
        return self
