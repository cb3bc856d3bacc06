"""From a store's URL to the event store."""

from pathlib import Path

from tigon_service.connections.urls import locate_store
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.sqlite import SqliteEventStore
from tigon_service.settings import Settings


def open_event_store(settings: Settings) -> EventStore:
    """Events share the items' SQLite file or Redis. Redis is not contacted until it is needed."""
    place = locate_store(settings)
    if isinstance(place, Path):
        return SqliteEventStore(place, settings)
    from tigon_service.events.stores.redis import RedisEventStore  # slow to import

    return RedisEventStore(place, settings)
