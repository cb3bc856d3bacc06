"""Where the settings say that the store is."""

import os
import re
from pathlib import Path

from tigon_models.errors import InputError
from tigon_service.settings import Settings


def default_store_path(model_dir: Path) -> Path:
    """Return the SQLite file beside a model directory, which may itself be read-only."""
    # Links are not followed, so pointing one at another directory keeps the store.
    return Path(f"{os.path.abspath(model_dir)}.store.sqlite")  # noqa: PTH100


def locate_store(settings: Settings) -> Path | str:
    """Return a SQLite file's path, or a Redis URL."""
    url = settings.store or str(default_store_path(settings.model_dir))
    scheme, separator, rest = url.partition("://")
    if not separator or scheme == "sqlite":
        return Path(rest if separator else url).expanduser()
    if scheme == "unix" or re.fullmatch(r"rediss?(\+cluster|\+sentinel)?", scheme):
        return url
    raise InputError(
        f"store: {scheme}:// is unknown; use redis://, rediss://, redis+cluster://, "
        "redis+sentinel:// or sqlite://"
    )
