"""How commands open a store."""

from contextlib import closing
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tigon_service.events.stores.base import EventStore
    from tigon_service.placements.store import Placements
    from tigon_service.settings import Settings


def store_settings(model_dir: str, url: str | None, *, create: bool = False) -> "Settings":
    """Unless the command fills a store, an absent one is an error: it must not pass for empty."""
    from tigon.existing_store import require_store
    from tigon_models.bundle.directory import ModelDirectory
    from tigon_service.settings import read_settings

    settings = read_settings(model_dir=model_dir, store=url)
    if settings.store is None:
        ModelDirectory(model_dir).current()  # before a mistyped path gets a store
    if not create:
        require_store(settings)
    return settings


def event_store(model_dir: str, url: str | None, *, create: bool = False) -> "closing[EventStore]":
    from tigon_service.events.stores.urls import open_event_store

    return closing(open_event_store(store_settings(model_dir, url, create=create)))


def placement_store(model_dir: str, url: str | None) -> "closing[Placements]":
    from tigon_service.placements.store import Placements

    return closing(Placements(store_settings(model_dir, url, create=True)))
