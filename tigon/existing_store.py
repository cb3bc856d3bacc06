"""Tells whether there is a store, without making one."""

from contextlib import closing
from pathlib import Path

from tigon_models.errors import InputError
from tigon_service.connections.urls import locate_store
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings


def require_store(settings: Settings) -> None:
    """Opening a store makes it, so a mistyped path or prefix would pass for an empty one."""
    if isinstance(place := locate_store(settings), Path):
        if place.is_file() and place.stat().st_size:
            return
        name = str(place)
    else:
        from tigon_service.items.stores.redis import RedisStore  # slow to import

        timeout = settings.store_timeout_seconds
        with closing(RedisStore(place, timeout=timeout, log_length=1)) as items:
            if items.exists():
                return
        with closing(open_event_store(settings)) as events:
            if any(each.sequence for each in events.position()) or events.erasures():
                return
        name = items.name
    raise InputError(f"there is no store at {name}; name yours with --store or TIGON_STORE")
