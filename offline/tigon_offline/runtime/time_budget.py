"""Shares `--max-minutes` between the stages of a run."""

import math
import time
from collections.abc import Callable

from tigon_offline.runtime.progress import Advance

SETTLING_SECONDS = 5.0  # of work, before its pace is taken as known


class OutOfTime(Exception):
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds  # what the whole stage would take


class TimeBudget:
    """Counts a resumed run's earlier time too."""

    def __init__(self, minutes: float | None, started: float | None = None) -> None:
        self._seconds = None if minutes is None else minutes * 60
        self._started = started or time.monotonic()

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._started

    def resume_at(self, elapsed: float) -> None:
        self._started = time.monotonic() - elapsed

    def share_of_rest(self, share: float, *, reserve: float = 0.0) -> float | None:
        """Return a share of the seconds left beyond a reserve, or None if there is no budget."""
        if self._seconds is None:
            return None
        left = max(self._seconds - self.elapsed, 0.0)
        return share * max(left - reserve, left / 2)

    def alarm(self, share: float) -> Callable[[], bool]:
        """Return a test of whether a share of the time now left has passed."""
        seconds = self.share_of_rest(share)
        due = math.inf if seconds is None else time.monotonic() + seconds
        return lambda: time.monotonic() >= due


def forecasting(advance: Advance, on_forecast: Callable[[float], None], settling: float) -> Advance:
    """After `settling` seconds, tell `on_forecast` at each advance how long the rest will take."""
    first: tuple[float, float] | None = None

    def watched(fraction: float, detail: str = "") -> None:
        nonlocal first
        advance(fraction, detail)
        # The first piece of work pays for warming up, and a resumed run doesn't start at zero.
        since, done = first = first or (time.monotonic(), fraction)
        if (elapsed := time.monotonic() - since) >= settling and done < fraction < 1:
            on_forecast(elapsed * (1 - fraction) / (fraction - done))

    return watched


def within(seconds: float | None, advance: Advance) -> Advance:
    """Raise OutOfTime from `advance` when a stage's pace shows that it won't finish in time."""
    if seconds is None:
        return advance
    started = time.monotonic()

    def check(left: float) -> None:
        if (total := time.monotonic() - started + left) > seconds:
            raise OutOfTime(total)

    return forecasting(advance, check, min(SETTLING_SECONDS, seconds / 4))
