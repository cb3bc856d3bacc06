"""A model directory: bundles under `versions/`, and a file that names the current one."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from tigon_models.bundle.files import Bundle, BundleWriter, flush_to_disk
from tigon_models.bundle.private_copy import private_copy
from tigon_models.errors import BundleError
from tigon_models.kinds import EventKinds, normal_name

FORMAT = 1
VERSION_PATTERN = "%Y%m%d-%H%M%S"


class ModelDirectory:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        self._versions = self.path / "versions"
        self._pointer = self.path / "current.json"

    def versions(self) -> list[str]:
        """Every complete version, oldest first."""
        if not self._versions.is_dir():
            return []
        return sorted(path.name for path in self._versions.iterdir() if path.is_dir())

    def has_current(self) -> bool:
        return self._pointer.exists()

    def current(self) -> str:
        return self._activations()[-1]

    def previous(self) -> str | None:
        """Return the version that a rollback would make current."""
        earlier = self._activations()[:-1] if self.has_current() else []
        return next(filter(self.versions().__contains__, reversed(earlier)), None)

    def current_since(self) -> float:
        return self._pointer.stat().st_mtime

    def open(self, version: str | None = None) -> Bundle:
        """Return a version, by default the current one, once its checksums hold."""
        version = version or self.current()
        if version not in (versions := self.versions()):
            known = ", ".join(versions[-5:]) or "none"
            raise BundleError(f"{self.path} has no version {version}; its newest are: {known}")
        bundle = Bundle(self._versions / version)
        bundle.verify()
        return bundle

    def open_if_whole(self) -> Bundle | None:
        """Return the current version, unless there is none or it is damaged."""
        try:
            return self.open()
        except BundleError:
            return None

    def load(
        self, version: str | None = None, event_kinds: Mapping[str, str] | None = None
    ) -> Bundle:
        """Like `open`, for serving: what happens to the directory later doesn't affect it.

        `event_kinds` names the kinds of event types, over the version's own.
        """
        bundle = private_copy(self.open(version))
        events = bundle.manifest.events
        events = replace(events, kinds=_with_names(events.kinds, event_kinds or {}))
        bundle.manifest = replace(bundle.manifest, events=events)
        return bundle

    def event_kinds(self, names: Mapping[str, str]) -> EventKinds:
        """Return how the current version, if there is one, reads events with these names added."""
        if not self.has_current():
            return EventKinds(names=names)
        return _with_names(self.peek(self.current()).manifest.events.kinds, names)

    def peek(self, version: str) -> Bundle:
        """Return a version unverified, to read its manifest."""
        return Bundle(self._versions / version)

    def activate(self, version: str) -> None:
        self.open(version)
        with self.lock("current"):
            if version not in self.versions():
                raise BundleError(f"version {version} has just been pruned from {self.path}")
            try:
                earlier = [name for name in self._activations() if name != version]
            except BundleError:  # activating is the remedy for a missing or damaged pointer
                earlier = []
            self._write_activations([*earlier, version])

    def rollback(self) -> str:
        """Make current the version that was current before, and return it."""
        self.current()
        with self.lock("current"):
            kept = self.versions()
            earlier = [name for name in self._activations()[:-1] if name in kept]
            if not earlier:
                raise BundleError(f"{self.path} has no earlier current version to roll back to")
            self.open(earlier[-1])
            self._write_activations(earlier)
        return earlier[-1]

    def remove(self, versions: Iterable[str]) -> list[str]:
        """Remove these versions, but for the current one, and return those that went."""
        trash = self.path / ".trash"
        with self.lock("current"):
            activations = self._activations() if self.has_current() else []
            removed = [name for name in versions if name not in activations[-1:]]
            if removed and activations:
                self._write_activations([name for name in activations if name not in removed])
            trash.mkdir(exist_ok=True)
            for name in removed:  # in one rename, so that no half of a version is ever listed
                (self._versions / name).rename(trash / name)
            shutil.rmtree(trash)
        return removed

    @contextmanager
    def training_lock(self) -> Iterator[None]:
        """Keep a second run out, since it would overwrite the first one's checkpoints."""
        self._versions.mkdir(parents=True, exist_ok=True)
        try:
            held = self.lock("training").acquire(blocking=False)
        except Timeout:
            raise BundleError(f"another run is training into {self.path}: wait for it") from None
        with held:
            yield

    @contextmanager
    def staging(self) -> Iterator[BundleWriter]:
        """Give the holder of the training lock a scratch folder, removed unless it is published."""
        scratch = self.path / ".staging"
        shutil.rmtree(scratch, ignore_errors=True)  # left by a run that was killed
        scratch.mkdir()
        try:
            yield BundleWriter(scratch)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def publish(self, staged: BundleWriter) -> str:
        """Turn a staged bundle into the newest version, in one rename, and return its name."""
        staged.seal()
        moment = datetime.now(UTC)
        with suppress(IndexError, ValueError):  # it sorts last even if the clock went back
            newest = datetime.strptime(self.versions()[-1], VERSION_PATTERN)
            moment = max(moment, newest.replace(tzinfo=UTC))
        while (self._versions / (version := moment.strftime(VERSION_PATTERN))).exists():
            moment += timedelta(seconds=1)
        staged.path.rename(self._versions / version)
        flush_to_disk(self._versions)
        return version

    def lock(self, name: str) -> FileLock:
        """The system releases it if its holder dies."""
        return FileLock(self.path / f".{name}.lock")

    def _activations(self) -> list[str]:
        """The versions that have been current, the present one last."""
        try:
            pointer = json.loads(self._pointer.read_bytes())
            if pointer["format"] != FORMAT:
                raise BundleError(f"{self._pointer} has format {pointer['format']}: upgrade Tigon")
            return [*map(str, pointer["earlier"]), str(pointer["version"])]
        except (FileNotFoundError, NotADirectoryError):
            remedy = "`tigon models activate`" if self.versions() else "`tigon train --out`"
            raise BundleError(f"{self.path} holds no current model: run {remedy} on it") from None
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(
                f"{self._pointer} is damaged ({error}): run `tigon models activate`"
            ) from error

    def _write_activations(self, versions: list[str]) -> None:
        pointer = {"format": FORMAT, "version": versions[-1], "earlier": versions[:-1]}
        scratch = self._pointer.with_suffix(".new")
        scratch.write_text(json.dumps(pointer) + "\n", "utf-8")
        flush_to_disk(scratch)
        scratch.replace(self._pointer)
        flush_to_disk(self.path)


def _with_names(kinds: EventKinds, names: Mapping[str, str]) -> EventKinds:
    named = set(map(normal_name, names))
    kept = {name: kind for name, kind in kinds.names.items() if normal_name(name) not in named}
    return replace(kinds, names=kept | dict(names))
