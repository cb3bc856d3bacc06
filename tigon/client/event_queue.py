"""Events that wait to be sent together. None is dropped without an error that holds it."""

import atexit
import logging
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from tigon.client.transport import ServiceError
from tigon_models.errors import TigonError

logger = logging.getLogger("tigon")

Event = dict[str, Any]

_BATCH = 500
_INVALID = 413, 422


class EventsNotSent(TigonError):
    def __init__(self, events: Sequence[Event], cause: object) -> None:
        super().__init__(f"{len(events)} events were not stored: {cause}")
        self.events = list(events)


class EventQueue:
    """Thread-safe. A thread sends the events, and keeps them through an outage."""

    def __init__(self, send: Callable[[list[Event]], object], seconds: float, limit: int) -> None:
        self._send, self._seconds, self._limit = send, seconds, limit
        self._waiting: deque[Event] = deque()
        self._refused: list[tuple[Event, ServiceError]] = []
        self._adding, self._sending = threading.Lock(), threading.RLock()
        self._closed = threading.Event()
        self._thread: threading.Thread | None = None

    def add(self, event: Event) -> None:
        with self._adding:
            if self._closed.is_set():
                raise EventsNotSent([event], "the client is closed")
            if len(self._waiting) + len(self._refused) >= self._limit:
                raise EventsNotSent([event], f"{self._limit} others are unsent; `flush` says why")
            self._waiting.append(event)
            if self._thread is None:
                atexit.register(self._close_at_exit)
            if self._thread is None or not self._thread.is_alive():  # as after a fork
                self._thread = threading.Thread(target=self._run, name="tigon-events", daemon=True)
                self._thread.start()

    def flush(self) -> None:
        """Invalid events leave with the error. After any other failure, the events keep waiting."""
        with self._sending:
            failure = self._drain()
            refused, self._refused = self._refused, []
            with self._adding:
                unsent = [*(event for event, _ in refused), *(self._waiting if failure else ())]
        if unsent:
            raise EventsNotSent(unsent, failure or refused[0][1]) from failure

    def close(self) -> None:
        with self._adding:
            self._closed.set()
        atexit.unregister(self._close_at_exit)
        with self._sending:
            try:
                self.flush()
            finally:
                self._waiting.clear()

    def _close_at_exit(self) -> None:
        try:
            self.close()
        except EventsNotSent as error:
            logger.error("The program ends, and %s", error)

    def _run(self) -> None:
        was_failing = False
        while not self._closed.wait(self._seconds):
            if (failure := self._drain()) and not was_failing:
                logger.warning("Events wait to be sent again: %s", failure)
            was_failing = failure is not None

    def _drain(self) -> ServiceError | None:
        """Send what is waiting now. One invalid event refuses its batch, so that is halved."""
        with self._sending:
            left, size = len(self._waiting), _BATCH
            while left:
                with self._adding:
                    batch = list(islice(self._waiting, min(size, left)))
                try:
                    self._send(batch)
                    size = min(2 * size, _BATCH)
                except ServiceError as error:
                    if error.status not in _INVALID:
                        return error
                    if size := len(batch) // 2:
                        continue
                    logger.error("An event was refused: %s", error)
                    self._refused.append((batch[0], error))
                    size = 1
                with self._adding:
                    for _ in batch:
                        self._waiting.popleft()
                left -= len(batch)
        return None
