"""Stored histories for the event loop, which must never wait for the store itself."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial
from time import perf_counter

from tigon_service.errors import StoreError
from tigon_service.events.event import StoredHistory
from tigon_service.events.feed import EventFeed
from tigon_service.events.showing import Ask
from tigon_service.monitoring.metrics import Metrics

USERS_AT_ONCE = 16
READER_THREADS = 3 * USERS_AT_ONCE  # all but one are for reads that are overdue
_NEWEST_LISTS = Ask()

_Asked = tuple[tuple[str, Ask], asyncio.Future[StoredHistory | None]]
_Outcome = Sequence[StoredHistory | None] | Exception


class HistoryReader:
    """Reads the users that piled up, a few at a time.

    If a read is overdue, its users are read again one by one, so that a slow history costs only
    its own user. Once many reads in a row are overdue, the store hangs, and nobody waits for it.
    """

    def __init__(
        self, feed: EventFeed, metrics: Metrics, executor: Executor, timeout: float
    ) -> None:
        self._feed = feed
        self._metrics = metrics
        self._executor = executor
        self._timeout = timeout
        self._queue: deque[_Asked] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._overdue = 0  # reads, since one last ended

    def read(self, user_id: str, ask: Ask = _NEWEST_LISTS) -> asyncio.Future[StoredHistory | None]:
        """The result is None if the store couldn't supply the history."""
        loop = asyncio.get_running_loop()
        asked = (user_id, ask), loop.create_future()
        if self._is_down():
            self._give_up([asked])
        else:
            self._queue.append(asked)
            self._draining = self._draining or loop.create_task(self._drain())
        return asked[1]

    def _is_down(self) -> bool:
        return self._overdue > USERS_AT_ONCE or self._feed.failure is not None

    async def _drain(self) -> None:
        try:
            while self._queue:
                asked = [self._queue.popleft() for _ in range(min(len(self._queue), USERS_AT_ONCE))]
                if not self._is_down() and not await self._read(asked) and len(asked) > 1:
                    await asyncio.gather(*(self._read([each]) for each in asked))
                self._give_up(asked)
        finally:
            self._draining = None

    async def _read(self, asked: list[_Asked]) -> bool:
        """Return whether the store answered in time. A late answer still serves who waits."""
        loop = asyncio.get_running_loop()
        in_time: asyncio.Future[bool] = loop.create_future()
        started = perf_counter()

        def finish(outcome: _Outcome) -> None:
            self._overdue = 0
            self._deliver(asked, outcome)
            self._metrics.stage("history").observe(perf_counter() - started)
            if not in_time.done():
                in_time.set_result(True)

        def fetch() -> None:
            try:
                user_ids, asks = zip(*(wanted for wanted, _ in asked), strict=True)
                report = partial(finish, self._feed.histories(user_ids, asks))
            except Exception as error:
                report = partial(finish, error)
            loop.call_soon_threadsafe(report)

        self._executor.submit(fetch)
        self._watch(in_time)
        is_in_time = await in_time
        self._overdue += not is_in_time
        return is_in_time

    def _watch(self, in_time: asyncio.Future[bool], halves: int = 2) -> None:
        """Wait in two halves, so that a pause of this whole process isn't blamed on the store."""
        if in_time.done():
            return
        if halves:
            in_time.get_loop().call_later(self._timeout / 2, self._watch, in_time, halves - 1)
        else:
            in_time.set_result(False)

    def _deliver(self, asked: list[_Asked], outcome: _Outcome) -> None:
        if isinstance(outcome, StoreError):
            self._give_up(asked)
        for place, (_, future) in enumerate(asked):
            if future.done():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            elif outcome[place] is None:
                self._give_up([asked[place]])
            else:
                future.set_result(outcome[place])

    def _give_up(self, asked: list[_Asked]) -> None:
        for _, future in asked:
            if not future.done():
                future.set_result(None)
                self._metrics.missing_histories.inc()
