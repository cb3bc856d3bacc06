"""`tigon train --every`: one run each interval, among all who share a model directory."""

import multiprocessing
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from os import PathLike
from typing import NoReturn

import typer

from tigon.cli.errors import exiting_on_errors
from tigon_models.bundle.storage.base import Storage
from tigon_models.bundle.storage.urls import open_storage
from tigon_models.errors import BucketError, BundleError, InputError
from tigon_models.timestamps import DAY, HOUR, MINUTE
from tigon_offline.runtime.cores import usable_cores

NICENESS = 10  # a tenth of a contested core, so that a run on a busy machine still ends
_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
_LAST_RUN = ".last-scheduled-run"  # the Unix time at which the last finished run began
_RETRY_SECONDS = 30


def parse_interval(text: str) -> float:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", text.strip().lower())
    if not found or (seconds := float(found[1]) * _UNITS[found[2]]) < 1:
        raise InputError(f"--every {text}: give a second or more, such as 30m, 1h or 7d")
    return seconds


def run_on_schedule(
    run: Callable[[], int], model_dir: str | PathLike[str], seconds: float
) -> NoReturn:
    """Go on until SIGTERM or Ctrl-C. `run` is pickled, and returns an exit status."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    open_storage(model_dir).create()
    while True:
        try:
            wait = run_if_due(run, model_dir, seconds)
        except (BucketError, BundleError) as error:
            wait = min(seconds, _RETRY_SECONDS)
            _say(f"The schedule tries again in {wait:.0f} s: {error}.")
        time.sleep(wait)


def run_if_due(run: Callable[[], int], model_dir: str | PathLike[str], seconds: float) -> float:
    """Return the seconds until the next run. Waits while another scheduler has one going."""
    storage = open_storage(model_dir)
    with storage.lock("schedule"):
        started = _last_start(storage)
        # A date far ahead means that a clock was wrong, which must not stop the schedule.
        if started is None or abs(time.time() - started) >= seconds:
            started = time.time()
            _say("A run starts.")
            status = _in_own_process(run)
            ended = f"on signal {-status}" if status < 0 else f"with status {status}"
            _say(f"The run ended {ended}.")
            storage.write(_LAST_RUN, f"{started}\n".encode())
    return max(started + seconds - time.time(), 0)


def _last_start(storage: Storage) -> float | None:
    if (found := storage.read(_LAST_RUN)) is None:
        return None
    try:
        return float(found.data)
    except ValueError:  # earlier releases left the file empty, and set its date
        return found.modified


def _in_own_process(run: Callable[[], int]) -> int:
    """Its memory is then given back, and its crash ends no schedule."""
    process = multiprocessing.get_context("spawn").Process(target=_at_low_priority, args=[run])
    process.start()
    try:
        process.join()
    finally:
        process.terminate()
        process.join()
    return process.exitcode or 0


def _at_low_priority(run: Callable[[], int]) -> None:
    os.nice(NICENESS)
    # All of a run's threads wait for the one that a worker has pushed aside, so leave it room.
    os.environ.setdefault("OMP_NUM_THREADS", str(max(usable_cores() // 2, 1)))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the scheduler gets Ctrl-C too, and ends this
    with exiting_on_errors():
        sys.exit(run())


def _say(message: str) -> None:
    typer.echo(f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} {message}", err=True)
