"""Tigon: train a recommender on a log, evaluate it, and ask it for lists."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tigon.client.calls import Client
    from tigon.client.event_queue import EventsNotSent
    from tigon.client.transport import ServiceError
    from tigon.evaluation import evaluate
    from tigon.recommender import Recommender
    from tigon.training import train
    from tigon_models.errors import TigonError

__all__ = [
    "Client",
    "EventsNotSent",
    "Recommender",
    "ServiceError",
    "TigonError",
    "evaluate",
    "train",
]

# Imported on first use, so that `tigon --help` is instant and serving needs no torch.
_HOMES = {
    "Client": "tigon.client.calls",
    "EventsNotSent": "tigon.client.event_queue",
    "ServiceError": "tigon.client.transport",
    "Recommender": "tigon.recommender",
    "TigonError": "tigon_models.errors",
    "evaluate": "tigon.evaluation",
    "train": "tigon.training",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tigon' has no attribute {name!r}")
    from tigon.extras import naming_missing_extras

    with naming_missing_extras():
        return getattr(import_module(_HOMES[name]), name)
