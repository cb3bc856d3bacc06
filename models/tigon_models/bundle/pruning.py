"""Bounds the room that a model directory takes."""

import re
from os import PathLike

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import ending_experiment, model_experiment
from tigon_models.errors import BundleError, InputError


def check_keep(keep: int) -> None:
    if keep < 1:
        raise InputError(f"--keep {keep}: keep at least 1 version")


def prune_versions(path: str | PathLike[str], keep: int) -> list[str]:
    """Keep the newest versions, the current one and those under test. Return the others' names.

    Unless only one is to be kept, the version that a rollback goes to stays too.
    """
    check_keep(keep)
    directory = ModelDirectory(path)
    if not _own_versions(directory):
        directory.current()  # raises, and says what is missing
    with directory.lock("experiment"), ending_experiment(directory):
        running = model_experiment(path)
        spared = {running.control, running.variant} if running else set()
        # Refused versions are newer than it, and must not cost the way back.
        if keep > 1 and (previous := directory.previous()):
            spared.add(previous)
        older = _own_versions(directory)[:-keep]
        return directory.remove(name for name in older if name not in spared)


def _own_versions(directory: ModelDirectory) -> list[str]:
    """In a shared bucket, or under a mistyped path, `versions/` may hold somebody else's files."""

    def is_own(name: str) -> bool:
        try:
            return bool(re.fullmatch(r"\d{8}-\d{6}", name) or directory.peek(name).manifest)
        except BundleError:
            return False

    return list(filter(is_own, directory.versions()))
