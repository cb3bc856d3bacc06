"""Keeps what was last read from a bucket, for callers that must outlast an outage."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic, TypeVar

from tigon_models.errors import BucketError

logger = logging.getLogger(__name__)

T = TypeVar("T")

PATIENCE_SECONDS = 1.0


class Watch(Generic[T]):
    def __init__(self, url: str, read: Callable[[T | None], T]) -> None:
        """`read` is given what it returned the last time."""
        self._url, self._read = url, read
        self._value: T | None = None
        self._read_at = self._tried_at = 0.0
        self._is_failing = self._is_slow = False
        self._is_reading = threading.Lock()
        self._has_tried = threading.Event()

    def read(self) -> T:
        """Ask the bucket now."""
        with self._is_reading:
            self._start()
            return self._finish()

    def recent(self, seconds: float) -> T:
        """Return the last value, and have it read again in the background if it is `seconds` old.

        Only a caller who finds it far older waits for that: briefly, and only for a sound bucket.
        """
        if self._value is None:
            return self.read()
        now = time.monotonic()
        if now - self._tried_at > seconds and self._is_reading.acquire(blocking=False):
            self._start()
            threading.Thread(target=self._finish_in_background, name="watch", daemon=True).start()
        if now - self._read_at > 3 * seconds and not (self._is_failing or self._is_slow):
            self._has_tried.wait(self._tried_at + PATIENCE_SECONDS - now)
        return self._value

    def _start(self) -> None:
        self._has_tried.clear()
        self._tried_at = time.monotonic()

    def _finish(self) -> T:
        try:
            value = self._read(self._value)
        except BucketError as error:
            if self._value is not None and not self._is_failing:
                logger.error("Going on with what the bucket last held: %s", error)
                self._is_failing = True
            raise
        else:
            if self._is_failing:
                logger.info("%s can be read again", self._url)
            self._value, self._read_at, self._is_failing = value, self._tried_at, False
            return value
        finally:
            self._is_slow = time.monotonic() - self._tried_at > PATIENCE_SECONDS
            self._has_tried.set()

    def _finish_in_background(self) -> None:
        try:
            with suppress(BucketError):  # logged
                self._finish()
        finally:
            self._is_reading.release()
