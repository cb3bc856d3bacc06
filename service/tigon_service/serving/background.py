"""Threads that each repeat one step, until they are stopped."""

import logging
import threading
from collections.abc import Callable, Iterable

logger = logging.getLogger(__name__)

Step = tuple[Callable[[], object], float]  # with the seconds between two runs

_STOPPING_SECONDS = 5  # a step that takes longer, such as a swap, is abandoned


class Background:
    def __init__(self, steps: Iterable[Step], prepare: Callable[[], object] = lambda: None) -> None:
        """`prepare` runs first in each thread."""
        self.stopping = threading.Event()
        self._prepare = prepare
        self._threads = [
            threading.Thread(target=self._repeat, args=step, name=step[0].__name__, daemon=True)
            for step in steps
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self.stopping.set()
        for thread in self._threads:
            thread.join(_STOPPING_SECONDS)

    def _repeat(self, step: Callable[[], object], seconds: float) -> None:
        self._prepare()
        while not self.stopping.wait(seconds):
            try:
                step()
            except Exception:
                logger.exception("A background step failed, and will be tried again")
