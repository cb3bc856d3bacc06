"""Prometheus metrics. Only `placement` takes its values from requests, and they are bounded."""

import os
import threading
from collections import Counter as Tally
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.metrics_core import Metric
from prometheus_client.multiprocess import MultiProcessCollector

from tigon_models.query import Recommendation
from tigon_service.errors import StoreState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Fine around a millisecond, where the quantiles that matter lie.
_MILLISECONDS = (0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8, 1, 1.25, 1.5, 2, 3, 5, 7.5, 10, 15, 25)
_BUCKETS = (*(round(ms / 1000, 6) for ms in _MILLISECONDS), 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)
_EARNINGS = "tigon_credited_value"
_MODEL_INFO = "tigon_model_info"
# The dashboard marks its own requests, so that trying things there doesn't pass for real traffic.
DASHBOARD_HEADER, DASHBOARD_PLACEMENT = b"x-tigon-dashboard", "tigon-dashboard"

DropReason = Literal["headers", "header_size", "body", "unread", "connections", "buffers"]


class Metrics:
    """One worker's metrics. With several workers, `render` sums them through shared files."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, registry=registry)

        def highest(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, registry=registry, multiprocess_mode="livemax")

        def total(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(name, text, labels, registry=registry, multiprocess_mode="livesum")

        def seconds(name: str, text: str, *labels: str) -> Histogram:
            return Histogram(name, text, labels, registry=registry, buckets=_BUCKETS)

        # Looking up labels costs more than an update, so the hot ones are cached.
        self._latency = cache(
            seconds("tigon_request_duration_seconds", "Time to answer", "route", "method").labels
        )
        self._requests = cache(
            counter("tigon_requests", "Requests answered", "route", "method", "status").labels
        )
        self.stage = cache(
            seconds("tigon_stage_duration_seconds", "Time in one stage", "stage").labels
        )
        self._results = cache(counter("tigon_results", "Items recommended", "source").labels)
        self._errors = counter("tigon_errors", "Requests refused or failed", "route", "code")
        self._fallbacks = counter("tigon_fallbacks", "Lists made of popular items")
        self._unknown_items = counter("tigon_unknown_items", "History items that were skipped")
        self._batch_size = Histogram(
            "tigon_batch_size",
            "Queries ranked together",
            registry=registry,
            buckets=(1, 2, 4, 8, 16, 32, 64, 128, 256),
        )
        self.events = cache(counter("tigon_events", "Events received", "outcome").labels)
        self.left_out_events = counter(
            "tigon_left_out_events", "Events that a limit or an erasure left out", "reason"
        )
        self.left_out_lists = counter(
            "tigon_left_out_lists", "Lists that were served, and had no room to wait for the store"
        )
        self.unknown_item_events = counter(
            "tigon_unknown_item_events", "Events received for items that the catalogue lacks"
        )
        self.missing_histories = counter(
            "tigon_missing_histories", "Lists made without their user's stored history"
        )
        by_list = "placement", "version"
        self.lists = cache(counter("tigon_lists", "Lists served", *by_list).labels)
        self.credited_events = cache(
            counter("tigon_credited_events", "Events credited to a list", *by_list, "kind").labels
        )
        self.credited_value = cache(counter(_EARNINGS, "Their value", *by_list, "kind").labels)
        self.uncredited_events = counter(
            "tigon_uncredited_events", "Events whose recommendation_id is malformed or foreign"
        )
        self.counts_lag = highest("tigon_counts_lag_seconds", "Age of the stalest worker's counts")
        self.model_loads = counter("tigon_model_loads", "New versions tried", "outcome")
        self.resyncs = counter("tigon_store_resyncs", "Times a worker read it all again", "reason")
        self._store_state = highest("tigon_store_state", "1 if a worker finds it so", "state")
        self.stream_gaps = counter("tigon_stream_gaps", "Times a worker missed events", "reason")
        self.dropped_connections = counter(
            "tigon_dropped_connections", "Connections closed at a limit", "reason"
        )
        self.workers = total("tigon_workers", "Workers running")
        self.queue_depth = total("tigon_queue_depth", "Requests waiting to be ranked")
        self.items = highest("tigon_items", "Items in the catalogue")
        self.cold_items = highest("tigon_cold_items", "Items in the cold set")
        self.replica_lag = highest("tigon_replica_lag_seconds", "Age of the stalest replica")
        self.directory_lag = highest(
            "tigon_model_directory_lag_seconds", "How overdue the stalest worker's poll is"
        )
        self.model_age = highest("tigon_model_age_seconds", "Age of the oldest model being served")
        self._models = total(_MODEL_INFO, "Workers serving a version", "version", "recipe")
        self._shown: set[tuple[str, str]] = set()
        self._model_lock = threading.Lock()
        # A series that starts at zero lets `increase` see its first event.
        for outcome in ("loaded", "refused"):
            self.model_loads.labels(outcome)
        for outcome in ("recorded", "duplicate"):
            self.events(outcome)
        for reason in ("trimmed", "lost"):
            self.resyncs.labels(reason)
            self.stream_gaps.labels(reason)
        for reason in get_args(DropReason):
            self.dropped_connections.labels(reason)

    def count_request(
        self, route: str, method: str, status: int, seconds: float, error_code: str | None
    ) -> None:
        self._latency(route, method).observe(seconds)
        self._requests(route, method, status).inc()
        if error_code is not None:
            self._errors.labels(route, error_code).inc()

    def count_batch(self, answers: Iterable[object], timings: Mapping[str, float]) -> None:
        size = 0
        sources: Tally[str] = Tally()
        for answer in answers:
            size += 1
            if isinstance(answer, Recommendation):
                sources.update([item.source for item in answer.items])
                if answer.fallback:
                    self._fallbacks.inc()
                if answer.unknown_items:
                    self._unknown_items.inc(len(answer.unknown_items))
        self._batch_size.observe(size)
        for source, count in sources.items():
            self._results(source).inc(count)
        for stage, seconds in timings.items():
            self.stage(stage).observe(seconds)

    def show_store(self, state: StoreState) -> None:
        for each in get_args(StoreState):
            self._store_state.labels(each).set(each == state)

    def show_models(self, served: set[tuple[str, str]]) -> None:
        """`served` has each version with its recipe."""
        with self._model_lock:
            for labels in self._shown | served:
                self._models.labels(*labels).set(labels in served)
            self._shown = served

    def collect(self) -> Iterator[Metric]:
        """Yield every metric, over all workers."""
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)
        for metric in registry.collect():
            # Shared files can't forget a series, so retired versions are left out here.
            metric.samples = [
                sample
                for sample in metric.samples
                if not sample.name.endswith("_created")
                and (sample.value or sample.name != _MODEL_INFO)
            ]
            yield metric

    def render(self, with_earnings: bool = True) -> bytes:
        shown = [each for each in self.collect() if with_earnings or each.name != _EARNINGS]
        return generate_latest(_Collected(shown))


@dataclass
class _Collected:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics
