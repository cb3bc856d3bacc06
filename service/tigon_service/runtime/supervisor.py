"""Runs several workers on one socket, and replaces any that dies.

uvicorn's own supervisor leaves workers running when it is killed, keeps dead workers' gauges,
and stops the healthy workers if a replacement can't start while the store is down.
"""

import logging
import multiprocessing
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess

from prometheus_client.multiprocess import mark_process_dead

from tigon_models.errors import TigonError
from tigon_service.monitoring.logs import configure_logging
from tigon_service.settings import Settings

logger = logging.getLogger(__name__)

_READY = b"ready"
_MISSING = b"No module named "
_RESTART_SECONDS = 0.5
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def supervise(settings: Settings, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    workers: dict[Connection, BaseProcess] = {}  # by the pipe that closes when one dies

    def start(*, replacement: bool) -> None:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_work, args=(settings, listener, theirs, replacement))
        process.start()
        theirs.close()
        workers[ours] = process

    with tempfile.TemporaryDirectory(prefix="tigon-metrics-") as metrics_folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = metrics_folder
        for stop in _STOP_SIGNALS:
            signal.signal(stop, signal.default_int_handler)
        try:
            for _ in range(settings.workers):
                start(replacement=False)
            for pipe in workers:
                if (report := _report(pipe)) != _READY:
                    raise _as_error(report)
            on_ready()
            while True:
                ready = wait(list(workers))
                for pipe in [pipe for pipe in workers if pipe in ready]:
                    if (report := _report(pipe)) != _READY:
                        _bury(workers.pop(pipe), report)
                        time.sleep(_RESTART_SECONDS)
                        start(replacement=True)
        except KeyboardInterrupt:
            pass
        finally:
            for stop in _STOP_SIGNALS:
                signal.signal(stop, signal.SIG_IGN)
            listener.close()
            for process in workers.values():
                process.terminate()
            for process in workers.values():
                process.join()
            del os.environ["PROMETHEUS_MULTIPROC_DIR"]


def _report(pipe: Connection) -> bytes:
    try:
        return pipe.recv_bytes()
    except (EOFError, ConnectionError):
        return b"a worker ended unexpectedly; see the log, and check that memory suffices"


def _as_error(report: bytes) -> Exception:
    """A missing module stays one, so that the command can name the extra that has it."""
    if report.startswith(_MISSING):
        return ModuleNotFoundError(report.decode(), name=report.removeprefix(_MISSING).decode())
    return TigonError(report.decode())


def _bury(process: BaseProcess, report: bytes) -> None:
    process.join()
    mark_process_dead(process.pid)
    logger.error(
        "Replacing worker %s (exit status %s): %s", process.pid, process.exitcode, report.decode()
    )


def _work(settings: Settings, listener: socket.socket, pipe: Connection, replacement: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the supervisor passes Ctrl-C on as SIGTERM
    configure_logging(settings.log_level)
    threading.Thread(target=_stop_with_supervisor, args=(pipe,), daemon=True).start()
    try:
        from tigon_service.runtime.process import run_worker  # the supervisor itself stays small

        run_worker(settings, listener, lambda: pipe.send_bytes(_READY), wait_for_store=replacement)
    except ModuleNotFoundError as error:
        pipe.send_bytes(_MISSING + str(error.name).encode())
    except TigonError as error:
        pipe.send_bytes(str(error).encode(errors="replace"))


def _stop_with_supervisor(pipe: Connection) -> None:
    pipe.poll(None)  # nothing is ever sent this way, so it returns when the other end closes
    os.kill(os.getpid(), signal.SIGTERM)
