"""Opens the storage that a path or a URL names."""

from os import PathLike
from pathlib import Path

from tigon_models.buckets.urls import locate
from tigon_models.bundle.storage.base import Storage
from tigon_models.bundle.storage.bucket import BucketStorage
from tigon_models.bundle.storage.disk import DiskStorage

Directory = str | PathLike[str] | Storage


def open_storage(directory: Directory) -> Storage:
    if isinstance(directory, Storage):
        return directory
    location = locate(directory)
    return DiskStorage(location) if isinstance(location, Path) else BucketStorage(location)
