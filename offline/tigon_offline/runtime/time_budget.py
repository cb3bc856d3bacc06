"""Shares `--max-minutes` between the stages of a run."""

import math
import time
from collections.abc import Callable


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
