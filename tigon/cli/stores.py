"""What `tigon items` and `tigon events` share."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from tigon_models.errors import InputError

if TYPE_CHECKING:
    from tigon_service.events.stores.base import EventStore
    from tigon_service.settings import Settings


def store_settings(model_dir: Path, url: str | None) -> "Settings":
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_service.settings import read_settings

    settings = read_settings(model_dir=model_dir, store=url)
    if settings.store is None:
        ModelDirectory(model_dir).current()  # before a mistyped path gets a store
    return settings


def event_store(model_dir: Path, url: str | None) -> "closing[EventStore]":
    from tigon_service.events.stores.urls import open_event_store

    return closing(open_event_store(store_settings(model_dir, url)))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a draft to write, so that a failed export leaves the last good one whole."""
    draft = path.with_name(f".partial-{path.name}")
    try:
        yield draft
        draft.replace(path)
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror or error}") from None
    finally:
        draft.unlink(missing_ok=True)
