"""A model directory: bundles under `versions/`, and a file that names the current one."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from tigon_models.bundle.files import Bundle, BundleWriter
from tigon_models.bundle.storage.base import POINTER, Locked
from tigon_models.bundle.storage.urls import Directory, open_storage
from tigon_models.errors import BundleError
from tigon_models.kinds import EventKinds, normal_name

FORMAT = 1
VERSION_PATTERN = "%Y%m%d-%H%M%S"


class ModelDirectory:
    def __init__(self, directory: Directory) -> None:
        self.storage = open_storage(directory)
        self.path = self.storage.location

    def versions(self) -> list[str]:
        """Every complete version, oldest first."""
        return self.storage.versions()

    def has_current(self) -> bool:
        return self.storage.read(POINTER) is not None

    def current(self) -> str:
        return self._activations()[-1]

    def previous(self) -> str | None:
        """Return the version that a rollback would make current."""
        earlier = self._activations()[:-1] if self.has_current() else []
        return next(filter(self.versions().__contains__, reversed(earlier)), None)

    def current_since(self) -> float:
        pointer = self.storage.read(POINTER)
        return pointer.modified if pointer else 0.0

    def open(self, version: str | None = None) -> Bundle:
        """Return a version, by default the current one, once its checksums hold.

        Its files may be a download, which lasts only as long as the bundle does.
        """
        return self.storage.open(self._existing(version))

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
        bundle = self.storage.load(self._existing(version))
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
        return self.storage.peek(version)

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
        with self.lock("current"):
            activations = self._activations() if self.has_current() else []
            removed = [name for name in versions if name not in activations[-1:]]
            if removed and activations:
                self._write_activations([name for name in activations if name not in removed])
            self.storage.remove_versions(removed)
        return removed

    @contextmanager
    def training_lock(self) -> Iterator[None]:
        """Keep a second run out, since it would overwrite the first one's checkpoints."""
        self.storage.create()
        with ExitStack() as held:
            try:
                held.enter_context(self.storage.lock("training", wait=False))
            except Locked:
                message = f"another run is training into {self.path}: wait for it"
                raise BundleError(message) from None
            yield

    @contextmanager
    def staging(self) -> Iterator[BundleWriter]:
        """Give the holder of the training lock a scratch folder, removed unless it is published."""
        with self.storage.staging() as scratch:
            yield BundleWriter(scratch)

    def publish(self, staged: BundleWriter) -> str:
        """Turn a staged bundle into the newest version, all at once, and return its name."""
        staged.seal()
        moment = datetime.now(UTC)
        with suppress(IndexError, ValueError):  # it sorts last even if the clock went back
            newest = datetime.strptime(self.versions()[-1], VERSION_PATTERN)
            moment = max(moment, newest.replace(tzinfo=UTC))
        while not self.storage.add_version(version := f"{moment:{VERSION_PATTERN}}", staged.path):
            moment += timedelta(seconds=1)
        return version

    def lock(self, name: str) -> AbstractContextManager[None]:
        return self.storage.lock(name)

    def _existing(self, version: str | None) -> str:
        version = version or self.current()
        if version not in (versions := self.versions()):
            known = ", ".join(versions[-5:]) or "none"
            raise BundleError(f"{self.path} has no version {version}; its newest are: {known}")
        return version

    def _activations(self) -> list[str]:
        """The versions that have been current, the present one last."""
        name = f"{self.path}/{POINTER}"
        try:
            if (found := self.storage.read(POINTER)) is not None:
                pointer = json.loads(found.data)
                if pointer["format"] != FORMAT:
                    raise BundleError(f"{name} has format {pointer['format']}: upgrade Tigon")
                return [*map(str, pointer["earlier"]), str(pointer["version"])]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise BundleError(
                f"{name} is damaged ({error}): run `tigon models activate`"
            ) from error
        remedy = "`tigon models activate`" if self.versions() else "`tigon train --out`"
        raise BundleError(f"{self.path} holds no current model: run {remedy} on it")

    def _write_activations(self, versions: list[str]) -> None:
        pointer = {"format": FORMAT, "version": versions[-1], "earlier": versions[:-1]}
        self.storage.write(POINTER, f"{json.dumps(pointer)}\n".encode())


def _with_names(kinds: EventKinds, names: Mapping[str, str]) -> EventKinds:
    named = set(map(normal_name, names))
    kept = {name: kind for name, kind in kinds.names.items() if normal_name(name) not in named}
    return replace(kinds, names=kept | dict(names))
