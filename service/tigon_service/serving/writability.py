"""Whether the store takes writes, which polling it for changes doesn't show."""

import logging
import math
import time
from collections.abc import Callable

from tigon_service.errors import StoreError, StoreState, WritesRefused

logger = logging.getLogger(__name__)

PROBE_SECONDS = 1.0
# A store that is nearly full takes a probe, but not the next real write.
_REMEMBERED_SECONDS = 2.0


class Writability:
    def __init__(self, *checks: Callable[[], None]) -> None:
        self.state: StoreState = "ok"
        self._checks = checks
        self._refused_at = -math.inf

    def probe(self) -> None:
        try:
            for check in self._checks:
                check()
        except WritesRefused as error:
            self.note(error)
        except StoreError:
            pass  # the replica and the feed report an outage
        else:
            if self.state != "ok" and time.monotonic() - self._refused_at > _REMEMBERED_SECONDS:
                logger.info("The store takes writes again")
                self.state = "ok"

    def note(self, error: WritesRefused) -> None:
        if error.state != self.state:
            logger.error("Refusing changes and events: %s", error)
        self.state, self._refused_at = error.state, time.monotonic()
