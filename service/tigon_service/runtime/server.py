"""Starts the service: one process, or several under a supervisor."""

import logging
import os
import socket
from collections.abc import Callable

from tigon_models.errors import InputError
from tigon_service.monitoring.logs import configure_logging
from tigon_service.settings import DEFAULT_PORT, Settings, is_service_link

logger = logging.getLogger(__name__)


def serve(settings: Settings, on_ready: Callable[[str], None] | None = None) -> None:
    """Serve until SIGTERM or SIGINT. `on_ready` gets the URL once every worker answers."""
    settings.check_exposure()
    configure_logging(settings.log_level)
    if settings.port == DEFAULT_PORT and is_service_link(link := os.environ.get("TIGON_PORT")):
        logger.warning(
            "Ignoring TIGON_PORT=%s, which Kubernetes sets for a Service named tigon, and using "
            "the default port %d",
            link,
            DEFAULT_PORT,
        )
    # Read when the libraries load, which is why the imports below come late.
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[variable] = str(settings.threads)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    os.environ.pop("PROMETHEUS_MULTIPROC_DIR", None)  # the supervisor makes a clean one

    with _bind(settings.host, settings.port) as listener:
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        url = f"http://{host}:{listener.getsockname()[1]}"

        def announce() -> None:
            logger.info("Ready at %s", url, extra={"fields": {"url": url}})
            if on_ready is not None:
                on_ready(url)

        if settings.workers == 1:
            from tigon_service.runtime.process import run_worker

            run_worker(settings, listener, announce)
        else:
            from tigon_service.runtime.supervisor import supervise

            supervise(settings, listener, announce)


def _bind(host: str, port: int) -> socket.socket:
    """Claim the port before the model loads. Connections are refused until a worker listens."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.socket(family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"can't listen on {host}:{port} ({error.strerror}); choose another --host or --port"
        ) from None
    return listener
