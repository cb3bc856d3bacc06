"""The life of one serving process: load, serve on a socket, drain."""

import gc
import logging
import signal
import socket
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import uvicorn
from tenacity import RetryCallState, Retrying, retry_if_exception_type, retry_never, wait_fixed

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import BucketError
from tigon_service.api.app import create_app
from tigon_service.errors import StoreError
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.replica import Replica
from tigon_service.items.stores.urls import open_store
from tigon_service.runtime.clients import Client, Clients
from tigon_service.serving.worker import Worker
from tigon_service.settings import Settings

logger = logging.getLogger(__name__)

# Ranking lets go of the GIL dozens of times. By default it could wait 5 ms to get it back from
# a background thread, each time.
_SWITCH_SECONDS = 0.0001
# By default the collector walks the requests in flight again and again, and frees nothing.
_OBJECTS_PER_COLLECTION = 20_000
_STORE_RETRY_SECONDS = 1.0


def run_worker(
    settings: Settings,
    listener: socket.socket,
    on_ready: Callable[[], None],
    *,
    wait_for_store: bool = False,
) -> None:
    """Serve until SIGTERM or SIGINT, then finish the requests in flight."""
    # First, or a mistyped path would get a store.
    _retrying(BucketError, "bucket", wait_for_store)(ModelDirectory(settings.model_dir).current)
    gc.freeze()  # full collections then skip the libraries' objects, and take a millisecond
    worker = Worker(settings, _replicate(settings, wait_for_store), open_event_store(settings))
    worker.feed.warn_of_missing_users()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    sys.setswitchinterval(_SWITCH_SECONDS)
    clients = Clients(settings, worker.metrics)

    def started() -> None:
        clients.watch()
        listener.listen(socket.SOMAXCONN)  # uvicorn accepts a moment later
        on_ready()

    protocol: Any = partial(Client, clients)
    server = uvicorn.Server(
        uvicorn.Config(
            create_app(worker, started),
            http=protocol,
            lifespan="on",
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=settings.keep_alive_seconds,
            timeout_graceful_shutdown=settings.drain_seconds,
        )
    )
    # uvicorn raises the signal again once it has drained; a clean stop should exit with 0.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, server.handle_exit)
    server.run([listener])


def _replicate(settings: Settings, wait: bool) -> Replica:
    """No worker serves without the store's items: it would recommend deleted ones."""

    def replicate() -> Replica:
        store = open_store(settings)
        store.check_durable()
        return Replica(store, at_once=settings.max_items)

    return _retrying(StoreError, "store", wait)(replicate)


def _retrying(error: type[Exception], what: str, wait: bool) -> Retrying:
    def log(state: RetryCallState) -> None:
        assert state.outcome is not None
        logger.error("Waiting for the %s before serving: %s", what, state.outcome.exception())

    return Retrying(
        retry=retry_if_exception_type(error) if wait else retry_never,
        wait=wait_fixed(_STORE_RETRY_SECONDS),
        before_sleep=log,
    )
