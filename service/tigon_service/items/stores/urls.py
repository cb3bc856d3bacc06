"""From a store's URL to the store."""

import os
from pathlib import Path

from tigon_models.errors import InputError
from tigon_service.items.stores.base import Store
from tigon_service.items.stores.sqlite import SqliteStore
from tigon_service.settings import Settings


def default_store_path(model_dir: Path) -> Path:
    """Return the SQLite file beside a model directory, which may itself be read-only."""
    # Links are not followed, so pointing one at another directory keeps the store.
    return Path(f"{os.path.abspath(model_dir)}.store.sqlite")  # noqa: PTH100


def open_store(settings: Settings) -> Store:
    """Open `settings.store`: redis://…, rediss://…, unix://…, sqlite:///PATH or a plain path."""
    url = settings.store or str(default_store_path(settings.model_dir))
    timeout, log_length = settings.store_timeout_seconds, settings.store_log_length
    scheme, separator, rest = url.partition("://")
    if not separator or scheme == "sqlite":
        path = Path(rest if separator else url).expanduser()
        return SqliteStore(path, timeout=timeout, log_length=log_length)
    if scheme in ("redis", "rediss", "unix"):
        from tigon_service.items.stores.redis import RedisStore  # slow to import

        return RedisStore(url, timeout=timeout, log_length=log_length)
    raise InputError(f"store: {scheme}:// is unknown; use redis://, rediss:// or sqlite://")
