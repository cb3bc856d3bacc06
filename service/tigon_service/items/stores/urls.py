"""From a store's URL to the item store."""

from pathlib import Path

from tigon_service.connections.urls import locate_store
from tigon_service.items.stores.base import Collection, Store
from tigon_service.items.stores.sqlite import SqliteStore
from tigon_service.settings import Settings


def open_store(settings: Settings, collection: Collection = "items") -> Store:
    place = locate_store(settings)
    timeout, log_length = settings.store_timeout_seconds, settings.store_log_length
    if isinstance(place, Path):
        return SqliteStore(place, collection, timeout=timeout, log_length=log_length)
    from tigon_service.items.stores.redis import RedisStore  # slow to import

    return RedisStore(place, collection, timeout=timeout, log_length=log_length)
