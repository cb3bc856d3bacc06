"""Stored histories for the event loop, which must never wait for the store itself."""

import asyncio
from collections import deque
from concurrent.futures import Executor
from time import perf_counter

from tigon_service.errors import StoreError
from tigon_service.events.event import StoredHistory
from tigon_service.events.feed import EventFeed
from tigon_service.monitoring.metrics import Metrics

_USERS_AT_ONCE = 16  # so that even the longest histories are read within the timeout

_Asked = tuple[str, asyncio.Future[StoredHistory | None]]


class HistoryReader:
    """Has one read in flight, for the users that piled up. While it is overdue, nobody waits."""

    def __init__(
        self, feed: EventFeed, metrics: Metrics, executor: Executor, timeout: float
    ) -> None:
        self._feed = feed
        self._metrics = metrics
        self._executor = executor
        self._timeout = timeout
        self._queue: deque[_Asked] = deque()
        self._in_flight: list[_Asked] = []
        self._overdue = False

    def read(self, user_id: str) -> asyncio.Future[StoredHistory | None]:
        """The result is None if the store couldn't supply the history."""
        asked = user_id, asyncio.get_running_loop().create_future()
        if self._overdue or self._feed.failure:
            self._give_up([asked])
        else:
            self._queue.append(asked)
            if not self._in_flight:
                self._start()
        return asked[1]

    def _start(self) -> None:
        loop, count = asyncio.get_running_loop(), min(len(self._queue), _USERS_AT_ONCE)
        self._in_flight = [self._queue.popleft() for _ in range(count)]
        self._timer = loop.call_later(self._timeout / 2, self._wait_again)
        self._started = perf_counter()
        self._executor.submit(self._fetch, loop, [user_id for user_id, _ in self._in_flight])

    def _fetch(self, loop: asyncio.AbstractEventLoop, user_ids: list[str]) -> None:
        outcome: list[StoredHistory] | Exception
        try:
            outcome = self._feed.histories(user_ids)
        except Exception as error:
            outcome = error
        loop.call_soon_threadsafe(self._finish, outcome)

    def _finish(self, outcome: list[StoredHistory] | Exception) -> None:
        self._timer.cancel()
        asked, self._in_flight, self._overdue = self._in_flight, [], False
        if isinstance(outcome, StoreError):
            self._give_up(asked)
        for place, (_, future) in enumerate(asked):
            if future.done():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome[place])
        self._metrics.stage("history").observe(perf_counter() - self._started)
        if self._queue:
            self._start()

    def _wait_again(self) -> None:
        """Two waits, so that a pause of this whole process isn't blamed on the store."""
        self._timer = asyncio.get_running_loop().call_later(self._timeout / 2, self._time_out)

    def _time_out(self) -> None:
        self._overdue = True
        self._give_up([*self._in_flight, *self._queue])
        self._queue.clear()

    def _give_up(self, asked: list[_Asked]) -> None:
        for _, future in asked:
            if not future.done():
                future.set_result(None)
                self._metrics.missing_histories.inc()
