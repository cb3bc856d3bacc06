"""Allows each caller so many calls a minute."""

import math
import time
from collections import OrderedDict
from collections.abc import Callable

from tigon_models.timestamps import MINUTE
from tigon_service.errors import RateLimited

MAX_CALLERS = 100_000  # beyond them, the one that has been quiet longest is forgotten


class RateLimit:
    """A bucket for each caller, which holds a minute's calls. For the event loop only."""

    def __init__(
        self, per_minute: int, setting: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._per_minute, self._setting, self._clock = per_minute, setting, clock
        self._full_at: OrderedDict[str, float] = OrderedDict()

    def spend(self, caller: str, calls: int = 1) -> None:
        now = self._clock()
        refill = max(self._full_at.get(caller, now) - now, 0) + calls * MINUTE / self._per_minute
        if (wait := round(refill - MINUTE, 6)) > 0:
            message = f"over {self._per_minute} a minute; slow down, or raise {self._setting}"
            raise RateLimited(message, math.ceil(wait))
        self._full_at[caller] = now + refill
        self._full_at.move_to_end(caller)
        if len(self._full_at) > MAX_CALLERS:
            self._full_at.popitem(last=False)
