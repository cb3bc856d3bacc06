"""How commands write files that hold a shop's data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tigon_models.buckets.urls import is_url
from tigon_models.bundle.files import flush_to_disk
from tigon_models.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, so that a failed export leaves the last good one whole.

    Only its owner can read the draft, or the file that it becomes.
    """
    if is_url(path):
        raise InputError("an export or a list is written to a local file, and not to a URL")
    if path.is_fifo() or path.is_char_device():
        yield path
        return
    target = path.resolve()
    try:
        with TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            yield (draft := Path(folder, path.name))
            draft.chmod(0o600)
            flush_to_disk(draft)
            draft.replace(target)
        flush_to_disk(target.parent)
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror or error}") from None


def refuse_overwriting(flag: str, path: Path, *inputs: object) -> None:
    """Refuse to write over a file that the command reads. An input may be a list of them."""
    for given in inputs:
        for source in given if isinstance(given, list | tuple) else [given]:
            if isinstance(source, str | os.PathLike) and Path(source).resolve() == path.resolve():
                raise InputError(f"{flag} {path}: this would overwrite the command's own input")
