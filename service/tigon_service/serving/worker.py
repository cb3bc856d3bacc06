"""One serving process: its replica, events, model and queues, and the threads that feed them."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TypeVar

from threadpoolctl import threadpool_limits

from tigon_models.catalogue.item_indexes import NO_ROW
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import BucketError, BundleError
from tigon_models.ranker import Ranker
from tigon_service.errors import Overloaded, StoreError, StoreState, WritesRefused
from tigon_service.events.event import Event
from tigon_service.events.feed import EventFeed, Receipt
from tigon_service.events.showing import StoredLists
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.tallies import Tallies
from tigon_service.items.editing import Editor, Records
from tigon_service.items.replica import Replica
from tigon_service.monitoring.metrics import Metrics
from tigon_service.placements.store import Placements
from tigon_service.results.ledger import Ledger
from tigon_service.results.report import Report
from tigon_service.serving.arms import Arms
from tigon_service.serving.background import Background
from tigon_service.serving.batcher import Batcher
from tigon_service.serving.histories import READER_THREADS, HistoryReader
from tigon_service.serving.tracker import Tracker
from tigon_service.serving.versions import LiveModel
from tigon_service.serving.writability import PROBE_SECONDS, Writability
from tigon_service.settings import Settings

T = TypeVar("T")

_GAUGE_SECONDS = 0.2
_WRITER_THREADS = 2
_PAGING_THREADS = 32  # they only wait


class Worker:
    def __init__(self, settings: Settings, replica: Replica, events: EventStore) -> None:
        self.settings = settings
        self.metrics = Metrics()
        self.replica = replica
        replica.on_resync = lambda reason: self.metrics.resyncs.labels(reason).inc()
        self.placements = Placements(settings)
        self.feed = EventFeed(events, settings)
        self.feed.on_gap = lambda reason: self.metrics.stream_gaps.labels(reason).inc()
        self.feed.on_left_out = lambda why, n: self.metrics.left_out_events.labels(why).inc(n)
        self.feed.recorder.on_left_out = self.metrics.left_out_lists.inc
        self._writability = Writability(replica.store.check_writable, events.check_writable)
        self.model = LiveModel(settings, replica, self.feed, self.metrics)
        self._limit_threads()
        self.histories = HistoryReader(
            self.feed,
            self.metrics,
            ThreadPoolExecutor(READER_THREADS, "history"),
            settings.history_timeout_seconds,
        )
        self.ledger = Ledger(settings, self.metrics)
        self._tracker = Tracker(self.feed, self.ledger, keeps_house=True)
        batcher = partial(
            Batcher,
            metrics=self.metrics,
            executor=self._executor("rank", 1),
            batch_size=settings.batch_size,
            queue_size=settings.queue_size,
        )
        self.arms = Arms(self.model, self.ledger, batcher)
        # Apart, so that hiding an item never waits for a long import to be embedded.
        self._registering = self._executor("register", _WRITER_THREADS)
        self._editing = self._executor("edit", _WRITER_THREADS)
        self._recording = self._executor("events", _WRITER_THREADS)
        self._directing = self._executor("directory", _WRITER_THREADS)
        self._paging = ThreadPoolExecutor(_PAGING_THREADS, "page")
        self._writes_waiting: Counter[ThreadPoolExecutor] = Counter()

    @property
    def ranker(self) -> Ranker:
        return self.model.ranker

    @property
    def store_state(self) -> StoreState:
        failure = self.replica.failure or self.feed.failure
        if failure is None:
            return self._writability.state
        return failure.state if isinstance(failure, WritesRefused) else "unavailable"

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Follow the store and the model directory for as long as the server is up."""
        self._sync()  # loading the model took a while
        self.placements.sync()
        self.feed.poll()
        self._writability.probe()
        self.refresh_gauges()
        steps = [
            *self._tracker.steps(self.settings),
            (self._writability.probe, PROBE_SECONDS),
            (self._sync, self.settings.store_poll_seconds),
            (self.placements.sync, self.settings.store_poll_seconds),
            (self._swap_if_outdated, self.settings.model_poll_seconds),
            # A scrape reaches one worker, which reads what the others last wrote.
            (self.refresh_gauges, _GAUGE_SECONDS),
        ]
        background = Background(steps, self._limit_threads)
        try:
            yield
        finally:
            background.stop()
            self._tracker.close()
            self.replica.store.close()
            self.placements.close()

    async def write(
        self,
        item_ids: Sequence[str],
        edit: Callable[[Editor, Records], Mapping[str, ItemRecord]],
        *,
        registers: bool = False,
    ) -> None:
        """Commit an edit, off the event loop. On return, this worker's ranker has it."""
        asked_at = time.monotonic()

        def commit() -> None:
            started = time.perf_counter()
            editor = Editor(self.ranker, max_item_bytes=self.settings.max_item_bytes)
            self.replica.update(item_ids, lambda stored: edit(editor, stored), asked_at=asked_at)
            if editor.embedding_seconds:
                self.metrics.stage("embed").observe(editor.embedding_seconds)
            storing = time.perf_counter() - started - editor.embedding_seconds
            self.metrics.stage("store").observe(storing)

        await self._queue(self._registering if registers else self._editing, commit)

    async def edit(self, work: Callable[[], T]) -> T:
        """Change a placement, off the event loop."""
        return await self._queue(self._editing, work)

    async def with_directory(self, work: Callable[[], T]) -> T:
        """Use the model directory, in threads that nothing else needs if its bucket hangs."""

        def checked() -> T:
            self.model.check()
            return work()

        self.model.check()
        return await self._queue(self._directing, checked)

    async def record(self, events: Sequence[Event]) -> Receipt:
        """Store events. On return, this worker's ranker has counted them."""

        def record() -> Receipt:
            started, metrics = time.perf_counter(), self.metrics
            receipt = self._tracker.record(events, self.ranker)
            rows = self.ranker.catalogue.rows_of([event.item_id for event in events])
            metrics.unknown_item_events.inc(int((rows == NO_ROW).sum()))
            metrics.events("recorded").inc(receipt.recorded)
            metrics.events("duplicate").inc(receipt.duplicates)
            metrics.stage("record").observe(time.perf_counter() - started)
            return receipt

        return await self._queue_for_events(record)

    async def with_events(self, work: Callable[[EventStore], T]) -> T:
        """Use the event store, off the event loop."""
        return await self._queue_for_events(lambda: work(self.feed.store))

    async def with_tracker(self, work: Callable[[Tracker], T]) -> T:
        return await self._queue_for_events(lambda: work(self._tracker))

    async def settled(self, user_id: str, lists: StoredLists) -> StoredLists:
        """Return a user's lists with the page that another worker has just served."""
        with suppress(StoreError, Overloaded):  # the page is then ranked without it
            wait = partial(self.feed.recorder.settled, {user_id: lists})
            lists = (await self._queue(self._paging, wait))[user_id]
        return lists

    async def with_results(self, work: Callable[[Tallies], T]) -> T:
        return await self._queue_for_events(lambda: work(self._tracker.tallies()))

    async def report(self, lift: float) -> Report:
        return await self._queue_for_events(lambda: self._tracker.report(self.settings, lift))

    async def merge(self, user_id: str, visitor_id: str) -> int:
        return await self._queue_for_events(lambda: self._tracker.merge(user_id, visitor_id))

    async def erase(self, user_id: str) -> int:
        return await self._queue_for_events(lambda: self._tracker.erase(user_id))

    async def _queue_for_events(self, work: Callable[[], T]) -> T:
        def checked() -> T:
            self.feed.check()  # calls that queued up behind a hung store share one timeout
            return work()

        self.feed.check()
        return await self._queue(self._recording, checked)

    async def _queue(self, executor: ThreadPoolExecutor, work: Callable[[], T]) -> T:
        if self._writes_waiting[executor] >= self.settings.queue_size:
            raise Overloaded("write")
        self._writes_waiting[executor] += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(executor, work)
        except WritesRefused as error:
            self._writability.note(error)
            raise
        finally:
            self._writes_waiting[executor] -= 1

    def refresh_gauges(self) -> None:
        """Not for the event loop: counting cold items waits for a ranking in progress."""
        metrics, ranker = self.metrics, self.ranker
        manifest = ranker.bundle.manifest
        metrics.workers.set(1)
        metrics.queue_depth.set(self.arms.depth)
        metrics.items.set(ranker.catalogue.item_count)
        metrics.cold_items.set(ranker.catalogue.cold_count)
        metrics.replica_lag.set(self.replica.lag)
        metrics.show_store(self.store_state)
        metrics.counts_lag.set(self.feed.lag)
        metrics.directory_lag.set(self.model.lag)
        metrics.model_age.set(time.time() - manifest.created_at)
        bundles = [each.bundle for each in self.model.served.rankers]
        metrics.show_models({(bundle.version, bundle.manifest.recipe) for bundle in bundles})

    def _sync(self) -> None:
        with suppress(StoreError):  # the replica logs it, and its lag shows it
            self.replica.sync()

    def _swap_if_outdated(self) -> None:
        with suppress(BundleError, BucketError):  # logged, and shown in the metrics
            if self.model.is_outdated():
                self.model.reload()

    def _executor(self, name: str, threads: int) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(threads, name, initializer=self._limit_threads)

    def _limit_threads(self) -> None:
        """BLAS and OpenMP take every core by default, and OpenMP's limit is per thread."""
        threadpool_limits(self.settings.threads)
