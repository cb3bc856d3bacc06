"""Bounds the disk that a model directory takes."""

from os import PathLike

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.experiment import ending_experiment, read_experiment
from tigon_models.errors import InputError


def check_keep(keep: int) -> None:
    if keep < 1:
        raise InputError(f"--keep {keep}: keep at least 1 version")


def prune_versions(path: str | PathLike[str], keep: int) -> list[str]:
    """Keep the newest versions, the current one and those under test. Return the others' names."""
    check_keep(keep)
    directory = ModelDirectory(path)
    if not directory.versions():
        directory.current()  # raises, and says what is missing
    with directory.lock("experiment"), ending_experiment(directory):
        running = read_experiment(path)
        tested = (running.control, running.variant) if running else ()
        return directory.remove(name for name in directory.versions()[:-keep] if name not in tested)
