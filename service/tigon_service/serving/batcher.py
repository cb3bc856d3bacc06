"""The queue in front of the ranker: it batches what has piled up, and never waits for more."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Hashable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field
from time import perf_counter, thread_time

from tigon_models.errors import RequestError
from tigon_models.query import Query, Recommendation, Selection
from tigon_models.ranker import Ranker
from tigon_service.errors import ClientGone, Overloaded
from tigon_service.monitoring.metrics import DASHBOARD_PLACEMENT, Metrics

# A thread hop costs about a tenth of a quick query, so quick work runs on the event loop.
_QUICK_QUERY_SECONDS = 0.005
_LOOP_BUDGET_SECONDS = 0.015
_SLOW_BATCH_SECONDS = 0.05  # other requests wait this long
_KINDS_REMEMBERED = 1024
# Reading a request and its history takes the loop several turns, each of which could otherwise
# wait for a whole batch.
_TURNS_BETWEEN_BATCHES = 8


@dataclass(slots=True)
class Similar:
    item_id: str
    selection: Selection


@dataclass(slots=True)
class Together:
    item_ids: Sequence[str]
    selection: Selection


Question = Query | Similar | Together
Answer = Recommendation | RequestError


@dataclass(slots=True, eq=False)
class _Job:
    questions: deque[Question]
    until_gone: Callable[[], Awaitable[None]]
    done: asyncio.Future[list[Answer]]
    queued_at: float
    answers: list[Answer] = field(default_factory=list)
    watcher: asyncio.Task[None] | None = None


@dataclass(slots=True)
class _Batch:
    jobs: list[_Job]  # each question's
    questions: list[Question]
    kinds: set[Hashable]
    quick: bool


class Batcher:
    """Runs one batch at a time: on the loop if its kinds of query are known to be quick."""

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
        self._in_thread = False
        self._costs: dict[Hashable, float] = {}  # seconds a query, by kind
        self._costed_version = ""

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
        elif self._in_thread:
            self._watch(job)
        return job.done

    async def _drain(self) -> None:
        try:
            while self._queue:
                await self._run_next_batch()
                for _ in range(_TURNS_BETWEEN_BATCHES):
                    await asyncio.sleep(0)
        finally:
            self._draining = None

    async def _run_next_batch(self) -> None:
        ranker = self._current_ranker()
        if ranker.bundle.version != self._costed_version or len(self._costs) > _KINDS_REMEMBERED:
            self._costs, self._costed_version = {}, ranker.bundle.version
        batch = self._take()
        for job in self._queue:
            self._watch(job)
        timings = {"queue": perf_counter() - batch.jobs[0].queued_at}
        try:
            if batch.quick:
                answers, seconds = _answer(ranker, batch.questions, timings)
            else:
                self._in_thread = True
                answers, seconds = await asyncio.get_running_loop().run_in_executor(
                    self._executor, _answer, ranker, batch.questions, timings
                )
        except Exception as error:
            for job in batch.jobs:
                self._fail(job, error)
            return
        finally:
            self._in_thread = False
        for job, answer in zip(batch.jobs, answers, strict=True):
            job.answers.append(answer)
        for job in batch.jobs:
            if not job.questions and not job.done.done():
                job.done.set_result(job.answers)
        await asyncio.sleep(0)  # the answers go out first, and probes get their turn
        cost = seconds / len(answers)
        for kind in batch.kinds:
            self._costs[kind] = (self._costs.get(kind, cost) + cost) / 2
        asked = zip(map(selection_in, batch.questions), answers, strict=True)
        if real := [answer for each, answer in asked if each.placement != DASHBOARD_PLACEMENT]:
            self._metrics.count_batch(real, timings)

    def _take(self) -> _Batch:
        """Take quick questions of any kind, or else questions of one kind, to learn its cost."""
        batch = _Batch([], [], set(), quick=True)
        seconds = 0.0
        # Slower questions gain more from a thread's larger batches, but not one that is alone.
        alone = len(self._queue) == 1 and len(self._queue[0].questions) == 1
        longest = _LOOP_BUDGET_SECONDS if alone else _QUICK_QUERY_SECONDS
        while self._queue and len(batch.questions) < self._batch_size:
            job = self._queue[0]
            kind = _kind(job.questions[0])
            cost = self._costs.get(kind, _SLOW_BATCH_SECONDS)
            quick = cost < longest
            seconds += cost
            if not batch.questions:
                batch.quick = quick
            elif batch.quick:
                if not quick or seconds > _LOOP_BUDGET_SECONDS:
                    break
            elif kind not in batch.kinds or seconds > _SLOW_BATCH_SECONDS:
                break
            batch.jobs.append(job)
            batch.questions.append(job.questions.popleft())
            batch.kinds.add(kind)
            if not job.questions:
                self._queue.popleft()
        if self._queue and self._queue[0] is batch.jobs[-1]:
            self._queue.rotate(-1)  # a long batch request takes turns with the others
        return batch

    def _watch(self, job: _Job) -> None:
        """Only jobs that have to wait pay for a watcher. It ends when the response is sent."""
        if job.watcher is None:
            job.watcher = asyncio.create_task(self._drop_when_gone(job))

    async def _drop_when_gone(self, job: _Job) -> None:
        await job.until_gone()
        self._fail(job, ClientGone())

    def _fail(self, job: _Job, error: Exception) -> None:
        if job.questions:
            job.questions.clear()
            self._queue.remove(job)
        if not job.done.done():
            job.done.set_exception(error)


def selection_in(question: Question) -> Selection:
    return question if isinstance(question, Query) else question.selection


def _kind(question: Question) -> Hashable:
    """Return a key that is shared by questions of about the same cost."""
    network: Hashable = len(question.item_ids) >> 4 if isinstance(question, Together) else None
    if isinstance(question, Query):
        network = question.mode, (question.beam or 0).bit_length(), len(question.item_ids) >> 8
    selection = selection_in(question)
    rules = selection.filter
    return (
        network,
        (selection.offset + selection.k).bit_length(),
        len(repr(selection.boost)) >> 8 if selection.boost else None,
        bool(selection.max_per),
        len(selection.exclude) >> 8,
        None if selection.candidates is None else len(selection.candidates) >> 8,
        # The first filter on an attribute builds its index.
        (hash(tuple(rules)), len(repr(rules)) >> 8) if rules else None,
        selection.diversity > 0,
    )


def _answer(
    ranker: Ranker, questions: list[Question], timings: dict[str, float]
) -> tuple[list[Answer], float]:
    started = thread_time()  # waiting for other threads says nothing about a kind's cost
    queries = [question for question in questions if isinstance(question, Query)]
    ranked = iter(ranker.recommend_many(queries, timings) if queries else ())
    answers = [
        next(ranked) if isinstance(question, Query) else _about_items(ranker, question)
        for question in questions
    ]
    return answers, thread_time() - started


def _about_items(ranker: Ranker, question: Similar | Together) -> Answer:
    try:
        if isinstance(question, Together):
            return ranker.together(question.item_ids, question.selection)
        return ranker.similar(question.item_id, question.selection)
    except RequestError as error:
        return error
