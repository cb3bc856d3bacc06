"""How requests read the model directory."""

from tigon_models.bundle.storage.base import Storage
from tigon_models.bundle.storage.urls import open_storage
from tigon_service.settings import Settings


def last_seen(settings: Settings) -> Storage:
    """Return the directory as it last was, if it is in a bucket, which may be slow or down."""
    return open_storage(settings.model_dir).last_seen(settings.model_poll_seconds)
