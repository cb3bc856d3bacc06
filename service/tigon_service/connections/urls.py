"""Where the settings say that the store is."""

import os
import re
from pathlib import Path

from tigon_models.errors import InputError
from tigon_service.settings import Settings


def locate_store_if_any(settings: Settings) -> Path | str | None:
    """Return None where no store is named, and the model directory has no disk to put one on."""
    return (
        locate_store(settings) if settings.store or isinstance(settings.model_dir, Path) else None
    )


def may_have_store(settings: Settings) -> bool:
    """Tell whether there is a store to read. Opening an absent SQLite file would make it."""
    place = locate_store_if_any(settings)
    return place.exists() if isinstance(place, Path) else place is not None


def locate_store(settings: Settings) -> Path | str:
    """Return a SQLite file's path, or a Redis URL."""
    if not settings.store and not isinstance(settings.model_dir, Path):
        raise InputError(
            f"{settings.model_dir} is in a bucket, which can't hold items and events: name their "
            "store with --store or TIGON_STORE, as redis://HOST or, on one machine, sqlite:///PATH"
        )
    # Beside the directory, which may itself be read-only. Links are not followed, so pointing one
    # at another directory keeps the store.
    url = settings.store or f"{os.path.abspath(settings.model_dir)}.store.sqlite"  # noqa: PTH100
    scheme, separator, rest = url.partition("://")
    if not separator or scheme == "sqlite":
        return Path(rest if separator else url).expanduser()
    if scheme == "unix" or re.fullmatch(r"rediss?(\+cluster|\+sentinel)?", scheme):
        return url
    raise InputError(
        f"store: {scheme}:// is unknown; use redis://, rediss://, redis+cluster://, "
        "redis+sentinel:// or sqlite://"
    )
