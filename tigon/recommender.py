"""`tigon.Recommender`: the service's answers, inside your own process."""

import logging
import math
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import TypeAdapter, ValidationError

from tigon.extras import naming_missing_extras
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.engines.base import DeviceName, EngineName
from tigon_models.errors import InputError, RequestError
from tigon_models.query import EVENT_COLUMNS, Query, Recommendation, Selection
from tigon_models.ranker import Ranker
from tigon_service.api.answers import show_event
from tigon_service.api.bodies import first_errors
from tigon_service.api.queries import events_of, query_of, selection_of
from tigon_service.api.schemas import build_schemas
from tigon_service.connections.urls import default_store_path
from tigon_service.errors import StoreError
from tigon_service.events.feed import EventFeed, Receipt
from tigon_service.events.joining import join_history
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.stores.urls import open_store
from tigon_service.results.ledger import FLUSH_SECONDS, Ledger
from tigon_service.results.placements import DAYS, Results, read_results
from tigon_service.results.report import LIFT, Report, read_report
from tigon_service.settings import RequestLimits, Settings, read_settings

logger = logging.getLogger("tigon")


class Recommender:
    """Takes the fields of `POST /recommend`, `/similar` and `/together` as keyword arguments."""

    def __init__(
        self, ranker: Ranker, settings: Settings | None = None, follow: bool = True
    ) -> None:
        self.ranker = ranker
        self._schemas = build_schemas(RequestLimits())
        self._settings = settings
        self._follows = follow
        self._ledger = Ledger(settings or Settings.model_construct(model_dir=Path()))
        self._store_lists: Callable[[], object] = lambda: None
        self._feed: EventFeed | None = None
        self._opening = threading.Lock()
        self._closing, self._has_recorded = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        weakref.finalize(self, self._closing.set)

    @classmethod
    def load(
        cls,
        directory: str | PathLike[str],
        *,
        version: str | None = None,
        store: str | None = None,
        engine: EngineName = "auto",
        device: DeviceName = "auto",
        threads: int = 1,
        follow: bool = True,
    ) -> Self:
        """Load a version, by default the current one, with the store's items as they are now.

        The store is the one that `tigon serve` would use: `store`, TIGON_STORE, or the SQLite
        file beside the directory, if there is one. A thread keeps the counts in step with its
        events; without `follow`, only `record` moves them.
        """
        settings = read_settings(
            model_dir=Path(directory), store=store, engine=engine, device=device
        )
        bundle = ModelDirectory(directory).load(version, settings.event_kinds)
        with naming_missing_extras():
            ranker = Ranker(
                bundle,
                engine=engine,
                device=device,
                threads=threads,
                max_cold_age=settings.max_cold_age,
            )
        recommender = cls(ranker, settings, follow)
        if settings.store or default_store_path(settings.model_dir).exists():
            with closing(open_store(settings)) as opened:
                records = opened.snapshot().decoded()
            ranker.catalogue.apply(ranker.catalogue.prepare(records))
            recommender.feed.check()
        return recommender

    @property
    def has_store(self) -> bool:
        return self._feed is not None

    @property
    def feed(self) -> EventFeed:
        """The store's events. A SQLite file that isn't there yet is made on first use."""
        with self._opening:
            if self._settings is None:
                raise InputError("store: this Recommender has none; use Recommender.load")
            if self._feed is None:
                feed = EventFeed(open_event_store(self._settings), self._settings)
                with feed.switching_to(self.ranker):
                    self._feed = feed
                # It runs once: at `close`, or when this object or the program ends.
                flush = partial(self._ledger.try_flush, feed.store.tallies)
                self._store_lists = weakref.finalize(self, flush)
                if self._follows:
                    seconds = self._settings.store_poll_seconds
                    arguments = feed, flush, seconds, self._closing, self._has_recorded
                    self._thread = threading.Thread(target=_follow, args=arguments, daemon=True)
                    self._thread.start()
            elif self._feed.failure and not self._follows:
                self._feed.poll()
            return self._feed

    def close(self) -> None:
        """Stop following the store, and let go of it."""
        self._closing.set()
        if self._thread is not None:
            self._thread.join()
        if self._feed is not None:
            self._store_lists()
            self._feed.store.close()
        self._feed = self._settings = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def version(self) -> str:
        return self.ranker.bundle.version

    def recommend(
        self, history: Any = None, k: int = 10, *, user_id: str | int | None = None, **fields: Any
    ) -> Recommendation:
        """Rank the next items for a history, a stored user, or both joined.

        The history is (item_id, timestamp) pairs, mappings with those keys, or a data frame with
        those columns. The last two may also have `event_type`, `quantity`, `value` and `order_id`.
        A timestamp may also be a `datetime` or a `date`.
        """
        if user_id is None:
            query = self.query(history, k=k, **fields)
            return self.served(self.ranker.recommend(query), query)
        user_id, stored = self._user(user_id), None
        query = self.query([] if history is None else history, k=k, **fields)
        with suppress(StoreError):  # the answer warns of it
            (stored,) = self.feed.histories([user_id])
        warnings = join_history(query, stored)
        answer = self.ranker.recommend(query)
        answer.warnings += warnings
        return self.served(answer, query)

    def served(self, answer: Recommendation, selection: Selection) -> Recommendation:
        """Give a list that came from `ranker` its ID, and count it for its placement."""
        self._ledger.serve(answer, selection.placement)
        return answer

    def query(self, history: Any, **fields: Any) -> Query:
        """Check a request as the service does."""
        if hasattr(history, "columns"):
            history = self._frame_events(history)
        elif isinstance(history, Iterable):
            history = list(map(_event, history))
        return query_of(_checked(self._schemas.recommend, {"history": history, **fields}))

    def _frame_events(self, frame: Any) -> list[Any]:
        """A frame may have any other columns, so an optional one that doesn't fit is left out."""
        events = _rows(frame, (*_EVENT, *EVENT_COLUMNS))
        for name in EVENT_COLUMNS.keys() & (events[0] if events else ()):
            probe = [{"item_id": 0, "timestamp": 0, name: event[name]} for event in events]
            try:
                _checked(self._schemas.recommend, {"history": probe})
            except RequestError as error:
                logger.warning("the frame's column %r is left out: %s", name, error)
                for event in events:
                    del event[name]
        return events

    def similar(self, item_id: str | int, k: int = 10, **fields: Any) -> Recommendation:
        """Rank the items nearest to one item."""
        body = _checked(self._schemas.similar, {"item_id": _plain(item_id), "k": k, **fields})
        selection = selection_of(body)
        return self.served(self.ranker.similar(body["item_id"], selection), selection)

    def together(self, item_ids: Iterable[str | int], k: int = 10, **fields: Any) -> Recommendation:
        """Rank what is bought with a product or a cart."""
        cart = item_ids
        if isinstance(cart, Iterable) and not isinstance(cart, str):
            cart = list(map(_plain, cart))
        body = _checked(self._schemas.together, {"item_ids": cart, "k": k, **fields})
        selection = selection_of(body)
        return self.served(self.ranker.together(body["item_ids"], selection), selection)

    def record(self, events: Any) -> Receipt:
        """Store and count mappings, or a data frame's rows, with the fields of `POST /events`."""
        if hasattr(events, "columns"):
            events = _rows(events, (*_EVENT, *_OPTIONAL))
        elif isinstance(events, Iterable):
            events = list(map(_event, events))
        checked = events_of(_checked(self._schemas.events, {"events": events}))
        self._has_recorded.set()
        return self._ledger.record(self.feed, checked)

    def results(self, days: int = DAYS) -> Results:
        """Return what the last days' lists earned, as `GET /results` does."""
        self._ledger.flush(tallies := self.feed.store.tallies)
        return read_results(tallies, days)

    def experiment_report(self, lift: float = LIFT) -> Report:
        """Return the report on the directory's running or last experiment."""
        tallies = self.feed.store.tallies
        assert self._settings is not None  # or there would be no feed
        return read_report(tallies, self._settings.model_dir, lift)

    def merge_user(self, user_id: str | int, visitor_id: str | int) -> int:
        """Move a visitor's events to the account that they logged in to, and return how many."""
        account, visitor = self._user(user_id), self._user(visitor_id)
        return self.feed.store.merge(account, visitor)

    def user_events(self, user_id: str | int) -> list[dict[str, Any]]:
        """Return a user's stored events, oldest first."""
        user_id = self._user(user_id)
        return list(map(show_event, self.feed.store.events_of(user_id)))

    def erase_user(self, user_id: str | int) -> int:
        """Erase a user from the store, and return how many events they had."""
        user_id = self._user(user_id)
        return self.feed.store.erase(user_id)

    def _user(self, user_id: str | int) -> str:
        return str(_checked(self._schemas.user, {"user_id": _plain(user_id)})["user_id"])


_EVENT = ("item_id", "timestamp")
_OPTIONAL = (*EVENT_COLUMNS, "user_id", "recommendation_id")


def _follow(
    feed: EventFeed,
    flush: Callable[[], None],
    seconds: float,
    closing: threading.Event,
    has_recorded: threading.Event,
) -> None:
    flushed_at = time.monotonic()
    while not closing.wait(seconds):
        feed.poll()
        if feed.failure is None and time.monotonic() - flushed_at >= FLUSH_SECONDS:
            flush()
            flushed_at = time.monotonic()
        if has_recorded.is_set():  # a mere reader mustn't expire events by its own settings
            feed.keep_house()


def _rows(frame: Any, wanted: Iterable[str]) -> list[Any]:
    names = list(frame.columns)
    columns = {name: frame[name].to_list() for name in wanted if names.count(name) == 1}
    return [
        _event({name: cells[row] for name, cells in columns.items()}) for row in range(len(frame))
    ]


def _event(row: Any) -> Any:
    if isinstance(row, tuple | list) and len(row) == len(_EVENT):
        row = dict(zip(_EVENT, row, strict=True))
    if not isinstance(row, Mapping):
        return row
    return {name: (_cell if name in _OPTIONAL else _plain)(value) for name, value in row.items()}


def _cell(value: Any) -> Any:
    """Undo what a gap does to a pandas column: NaN or NA in it, and floats for its integers."""
    if isinstance(value := _plain(value), float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return None if type(value).__name__ == "NAType" else value


def _plain(value: Any) -> Any:
    """Unwrap a NumPy scalar."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]")
    return value.item() if isinstance(value, np.generic) else value


def _checked(schema: TypeAdapter[Any], body: dict[str, Any]) -> Any:
    try:
        return schema.validate_python(body)
    except ValidationError as error:
        raise first_errors(error) from None
