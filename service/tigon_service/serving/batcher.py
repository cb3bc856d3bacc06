"""The queue in front of the ranker: it takes whatever is waiting, up to a cap."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from time import perf_counter

from tigon_models.ranker import Ranker
from tigon_service.errors import ClientGone, Overloaded
from tigon_service.monitoring.metrics import DASHBOARD_PLACEMENT, Metrics
from tigon_service.serving.questions import Answer, Question, answer_all

# Reading a request and its history takes the loop several turns, each of which could otherwise
# wait for a whole batch.
_TURNS_BETWEEN_BATCHES = 8
_WATCH_SECONDS = 0.1  # only a job that waits so long is watched for its client's leaving


@dataclass(slots=True, eq=False)
class _Job:
    questions: deque[Question]
    until_gone: Callable[[], Awaitable[None]]
    done: asyncio.Future[list[Answer]]
    queued_at: float
    answers: list[Answer] = field(default_factory=list)
    watcher: asyncio.Task[None] | None = None


class Batcher:
    """Runs one batch at a time.

    Handing a batch to a thread costs more than a usual question, so it runs on the event loop. A
    large question, or a slow model's batch, would hold up the loop, and goes to the thread.
    """

    def __init__(
        self,
        current_ranker: Callable[[], Ranker],
        metrics: Metrics,
        executor: Executor,
        *,
        batch_size: int,
        queue_size: int,
    ) -> None:
        self._current_ranker = current_ranker
        self._metrics = metrics
        self._executor = executor
        self._batch_size = batch_size
        self._queue_size = queue_size
        self._queue: deque[_Job] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._is_watching = False

    @property
    def depth(self) -> int:
        return len(self._queue)

    def check_room(self, expected: int = 0) -> None:
        if len(self._queue) + expected >= self._queue_size:
            raise Overloaded("ranking")

    def submit(
        self, questions: Sequence[Question], until_gone: Callable[[], Awaitable[None]]
    ) -> asyncio.Future[list[Answer]]:
        """Queue one request's questions. `until_gone` returns once its client has left."""
        self.check_room()
        loop = asyncio.get_running_loop()
        job = _Job(deque(questions), until_gone, loop.create_future(), perf_counter())
        if not questions:
            job.done.set_result([])
            return job.done
        self._queue.append(job)
        if self._draining is None:
            # It starts after every request that was read in the same turn of the loop.
            self._draining = loop.create_task(self._drain())
        if not self._is_watching:
            self._is_watching = True
            loop.call_later(_WATCH_SECONDS, self._watch)
        return job.done

    async def _drain(self) -> None:
        try:
            while self._queue:
                await self._run_next_batch()
                for _ in range(_TURNS_BETWEEN_BATCHES if self._queue else 0):
                    await asyncio.sleep(0)
        finally:
            self._draining = None

    async def _run_next_batch(self) -> None:
        ranker, (jobs, questions, is_large) = self._current_ranker(), self._take()
        timings = {"queue": perf_counter() - jobs[0].queued_at}
        try:
            if is_large or ranker.is_slow:
                answers = await asyncio.get_running_loop().run_in_executor(
                    self._executor, answer_all, ranker, questions, timings
                )
            else:
                answers = answer_all(ranker, questions, timings)
        except Exception as error:
            for job in jobs:
                self._fail(job, error)
            return
        for job, answer in zip(jobs, answers, strict=True):
            job.answers.append(answer)
        for job in jobs:
            if not job.questions and not job.done.done():
                job.done.set_result(job.answers)
        await asyncio.sleep(0)  # the answers are written in one turn, and are sent at its end
        await asyncio.sleep(0)
        asked = zip(questions, answers, strict=True)
        if real := [answer for it, answer in asked if it.query.placement != DASHBOARD_PLACEMENT]:
            self._metrics.count_batch(real, timings)

    def _take(self) -> tuple[list[_Job], list[Question], bool]:
        """Return the next questions, each one's job, and whether it is one large question."""
        jobs: list[_Job] = []
        questions: list[Question] = []
        queue, is_large = self._queue, False
        while queue and len(questions) < self._batch_size and not is_large:
            job = queue[0]
            if job.questions[0].is_large:
                if questions:
                    break
                is_large = True
            jobs.append(job)
            questions.append(job.questions.popleft())
            if not job.questions:
                queue.popleft()
        if queue and queue[0] is jobs[-1]:
            queue.rotate(-1)  # a long batch request takes turns with the others
        return jobs, questions, is_large

    def _watch(self) -> None:
        """A watcher ends when its job's response is sent."""
        self._is_watching, now = bool(self._queue), perf_counter()
        for job in self._queue:
            if job.watcher is None and now - job.queued_at >= _WATCH_SECONDS:
                job.watcher = asyncio.create_task(self._drop_when_gone(job))
        if self._is_watching:
            asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._watch)

    async def _drop_when_gone(self, job: _Job) -> None:
        await job.until_gone()
        self._fail(job, ClientGone())

    def _fail(self, job: _Job, error: Exception) -> None:
        if job.questions:
            job.questions.clear()
            self._queue.remove(job)
        if not job.done.done():
            job.done.set_exception(error)
