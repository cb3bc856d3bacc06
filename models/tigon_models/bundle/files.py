"""A bundle: one trained version, as a folder of checksummed files and no pickle."""

import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.bundle.manifest import Manifest, modes_of
from tigon_models.bundle.migrations import MIGRATIONS
from tigon_models.errors import BundleError
from tigon_models.temporary import TemporaryFolder

FORMAT = 3
CHECKSUMS_FILE = "SHA256SUMS"
EARLIER_FOLDER = "before-catch-up"  # a bundle within the bundle, which shares its text encoder


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Bundle:
    """Reads a bundle. Arrays are memory-mapped, so workers share them."""

    def __init__(
        self,
        path: Path,
        *,
        mapped: bool = True,
        url: str | None = None,
        folder: TemporaryFolder | None = None,
    ) -> None:
        """A copy keeps its temporary `folder` alive. A download has its model directory's `url`."""
        self.path = path
        self.url = url
        self._mapped = mapped
        self.root = path.parent if path.name == EARLIER_FOLDER else path
        self.version = self.root.name
        self._origin = f"{url}/versions/{self.version}" if url else path
        self._folder = folder

    @property
    def directory(self) -> str:
        """The path or URL of the model directory that the bundle is from."""
        return self.url or str(self.root.parent.resolve().parent)

    def before_catch_up(self) -> "Bundle | None":
        """Return the model as the gate saw it, before it learned the validation events."""
        path = self.path / EARLIER_FOLDER
        return Bundle(path, url=self.url, folder=self._folder) if path.is_dir() else None

    def document(self, name: str) -> Any:
        return json.loads((self.path / f"{name}.json").read_bytes())

    def array(self, name: str) -> NDArray[Any]:
        values = self._migrated[name] if name in self._migrated else self._stored(name)
        values.flags.writeable = False
        return values

    def arrays(self, group: str) -> dict[str, NDArray[Any]]:
        names = [path.stem for path in (self.path / "arrays" / group).glob("*.npy")]
        names += [path.name for path in map(Path, self._migrated) if path.parent == Path(group)]
        return {name: self.array(f"{group}/{name}") for name in names}

    def _stored(self, name: str) -> NDArray[Any]:
        path = self.path / "arrays" / f"{name}.npy"
        return np.asarray(np.load(path, mmap_mode="r" if self._mapped else None))

    @cached_property
    def _migrated(self) -> dict[str, NDArray[Any]]:
        """The arrays that the bundle's format lacks."""
        values = self.document("manifest")
        arrays: dict[str, NDArray[Any]] = {}
        for found in range(values.pop("format"), FORMAT):
            arrays |= MIGRATIONS[found].arrays(values, self._stored)
            values = MIGRATIONS[found].manifest(values)
        return arrays

    @cached_property
    def manifest(self) -> Manifest:
        try:
            values = self.document("manifest")
            found = values.pop("format")
            while found in MIGRATIONS:
                values, found = MIGRATIONS[found].manifest(values), found + 1
            if found != FORMAT:
                raise BundleError(
                    f"{self._origin} has bundle format {found}, and this release reads {FORMAT}: "
                    "upgrade Tigon"
                )
            return Manifest.from_json(values)
        except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise self.damaged(f"manifest.json can't be read ({error})") from error

    def verify(self) -> None:
        """Raise BundleError unless every file is as it was written."""
        self.manifest  # noqa: B018 - a newer format may be checked in another way
        try:
            for name, checksum in self.checksums().items():
                if file_checksum(self.path / name) != checksum:
                    raise self.damaged(f"{name} doesn't match its checksum")
        except OSError as error:
            raise self.damaged(f"{Path(error.filename).name}: {error.strerror}") from error

    def checksums(self) -> dict[str, str]:
        """Return what each file's checksum should be, by its path in the bundle."""
        try:
            *lines, seal = (self.path / CHECKSUMS_FILE).read_text("utf-8").splitlines(keepends=True)
            if seal != _seal_line(lines):
                raise ValueError("it is incomplete or was changed")
            pairs = (line.rstrip("\n").split("  ", 1) for line in lines)
            checksums = {name: checksum for checksum, name in pairs}
            if any(name.startswith("/") or ".." in name.split("/") for name in checksums):
                raise ValueError("it names a file outside the bundle")
            return checksums
        except OSError as error:
            raise self.damaged(f"{CHECKSUMS_FILE}: {error.strerror}") from error
        except ValueError as error:
            raise self.damaged(f"{CHECKSUMS_FILE} can't be used: {error}") from error

    def damaged(self, cause: str) -> BundleError:
        return BundleError(
            f"bundle {self._origin} is damaged: {cause}; restore it, roll back or train again"
        )

    def describe(self) -> dict[str, Any]:
        manifest = self.manifest
        return {
            "version": self.version,
            "recipe": manifest.recipe,
            "created_at": manifest.created_at,
            "encoder": manifest.embedding.name,
            "text_columns": list(manifest.embedding.text_columns),
            "warm_items": manifest.warm_count,
            "code_sizes": list(manifest.dimensions.code_sizes),
            "history": manifest.dimensions.history,
            "gap_edges": list(manifest.gaps.edges) if manifest.network.gap_tokens else [],
            "uses_now": manifest.network.request_time,
            "event_types": list(manifest.events.types),
            "event_kinds": {
                name: manifest.events.kinds.of_type(name).label for name in manifest.events.types
            },
            "ties": manifest.events.ties,
            "modes": list(modes_of(manifest.network)),
            "ranks_cold_items": manifest.network.dense_head,
            "defaults": asdict(manifest.defaults),
            "trained_on": manifest.trained_on,
            "metrics": manifest.metrics,
        }


def _seal_line(lines: list[str]) -> str:
    """A last line that vouches for the others, so that a cut-off list can't pass."""
    return f"# {hashlib.sha256(''.join(lines).encode()).hexdigest()}\n"


class BundleWriter:
    def __init__(self, path: Path) -> None:
        self.path = path

    def document(self, name: str, value: object) -> None:
        (self.path / f"{name}.json").write_text(json.dumps(value), "utf-8")

    def array(self, name: str, values: NDArray[Any]) -> None:
        path = self.path / "arrays" / f"{name}.npy"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # a ranker may have the old one mapped
        np.save(path, np.ascontiguousarray(values) if values.ndim else values, allow_pickle=False)

    def arrays(self, group: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, values in arrays.items():
            self.array(f"{group}/{name}", np.asarray(values))

    def manifest(self, manifest: Manifest) -> None:
        self.document("manifest", {"format": FORMAT, **asdict(manifest)})

    def remove(self) -> None:
        shutil.rmtree(self.path)

    def seal(self) -> None:
        """Write the checksums, and put every file on the disk."""
        checksums = self.path / CHECKSUMS_FILE
        files = sorted(p for p in self.path.rglob("*") if p.is_file() and p != checksums)
        lines = [f"{file_checksum(p)}  {p.relative_to(self.path).as_posix()}\n" for p in files]
        checksums.write_text("".join([*lines, _seal_line(lines)]), "utf-8")
        for path in [*self.path.rglob("*"), self.path]:
            flush_to_disk(path)
