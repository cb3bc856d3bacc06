"""`tigon train --every`: one run each interval, among all who share a model directory."""

import multiprocessing
import os
import re
import signal
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import typer

from tigon.cli.errors import exiting_on_errors
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.errors import InputError
from tigon_models.timestamps import DAY, HOUR, MINUTE
from tigon_offline.runtime.cores import usable_cores

NICENESS = 10  # a tenth of a contested core, so that a run on a busy machine still ends
_UNITS = {"s": 1, "m": MINUTE, "h": HOUR, "d": DAY}
_LAST_RUN = ".last-scheduled-run"  # an empty file, dated when the last finished run began


def parse_interval(text: str) -> float:
    found = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhd])", text.strip().lower())
    if not found or (seconds := float(found[1]) * _UNITS[found[2]]) < 1:
        raise InputError(f"--every {text}: give a second or more, such as 30m, 1h or 7d")
    return seconds


def run_on_schedule(run: Callable[[], int], model_dir: Path, seconds: float) -> NoReturn:
    """Go on until SIGTERM or Ctrl-C. `run` is pickled, and returns an exit status."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    model_dir.mkdir(parents=True, exist_ok=True)
    while True:
        time.sleep(run_if_due(run, model_dir, seconds))


def run_if_due(run: Callable[[], int], model_dir: Path, seconds: float) -> float:
    """Return the seconds until the next run. Waits while another scheduler has one going."""
    last_run = model_dir / _LAST_RUN
    with ModelDirectory(model_dir).lock("schedule").acquire(poll_interval=1):
        started = last_run.stat().st_mtime if last_run.exists() else -seconds
        # A date far ahead means that a clock was wrong, which must not stop the schedule.
        if abs(time.time() - started) >= seconds:
            started = time.time()
            _say("A run starts.")
            status = _in_own_process(run)
            last_run.touch()
            os.utime(last_run, (started, started))
            ended = f"on signal {-status}" if status < 0 else f"with status {status}"
            _say(f"The run ended {ended}.")
    return max(started + seconds - time.time(), 0)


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
