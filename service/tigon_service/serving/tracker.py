"""A process's events and served lists: what a worker and `tigon.Recommender` both do with them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from tigon_models.bundle.experiment import last_experiment
from tigon_models.errors import BundleError
from tigon_models.event_warnings import event_warnings
from tigon_models.ranker import Ranker
from tigon_service.connections.model_directory import last_seen
from tigon_service.errors import StoreError
from tigon_service.events.event import Event
from tigon_service.events.feed import EventFeed, Receipt
from tigon_service.events.showing import Showing
from tigon_service.events.stores.tallies import Tallies
from tigon_service.results.ledger import FLUSH_SECONDS, Ledger
from tigon_service.results.outcomes import settle
from tigon_service.results.report import Report, read_report
from tigon_service.serving.background import Step
from tigon_service.serving.reported import record_lists
from tigon_service.settings import Settings

_SETTLING = 0.5, 2.0  # at most so many seconds, with so many between


class Tracker:
    """Thread-safe. Its calls wait for the store, so they are not for an event loop."""

    def __init__(self, feed: EventFeed, ledger: Ledger, *, keeps_house: bool) -> None:
        """Without `keeps_house`, it expires no events by its own settings until it has recorded."""
        self.feed = feed
        self._ledger = ledger
        self._keeps_house = keeps_house

    def steps(self, settings: Settings) -> list[Step]:
        """Return what keeps this process and the store in step."""

        def settle_participants() -> None:
            with suppress(StoreError, BundleError):  # the feed and the model's poll log them
                if self.feed.failure is None and (last := last_experiment(last_seen(settings))):
                    settle(self.feed.store, last, self.feed.kinds, _SETTLING[0])

        return [
            (self.feed.poll, settings.store_poll_seconds),
            (self._keep_house, min(settings.snapshot_seconds, 1)),
            (self.store_lists, FLUSH_SECONDS),
            (settle_participants, _SETTLING[1]),
        ]

    def record(self, events: Sequence[Event], ranker: Ranker) -> Receipt:
        self._keeps_house = True
        receipt = self._ledger.record(self.feed, events)
        types, ratings = (it.event_type for it in events), (it.rating for it in events)
        receipt.warnings += event_warnings(types, ratings, ranker.bundle.manifest.events)
        return receipt

    def record_lists(self, lists: Sequence[Mapping[str, Any]]) -> Receipt:
        self._keeps_house = True
        return record_lists(lists, self.feed, self._ledger)

    def lists_of(self, user_id: str) -> Sequence[Showing]:
        return self.feed.recorder.read([user_id])[user_id].showings

    def tallies(self) -> Tallies:
        """Return the store's results, once it has this process's lists."""
        self._ledger.flush(self.feed.store.tallies)
        return self.feed.store.tallies

    def report(self, settings: Settings, lift: float) -> Report:
        self.tallies()
        self._store_newcomers()
        return read_report(self.feed.store, last_seen(settings), self.feed.kinds, lift)

    def merge(self, user_id: str, visitor_id: str) -> int:
        with suppress(StoreError):  # another newcomer's node may be down
            self._store_newcomers()  # so that the account's very next list is of the visitor's arm
        self.lists_of(visitor_id)  # those on their way must move too, before a purchase needs them
        return self.feed.store.merge(user_id, visitor_id)

    def erase(self, user_id: str) -> int:
        """Erase a user, even from a store that is too full to take this process's lists."""
        self.store_lists()  # or they would name the user again afterwards
        return self.feed.store.erase(user_id)

    def store_lists(self) -> None:
        if self.feed.failure is None:
            self.feed.recorder.flush()
            self._ledger.try_flush(self.feed.store.tallies)
            with suppress(StoreError):  # they wait for the next call
                self._store_newcomers()

    def close(self) -> None:
        self.feed.recorder.close()
        self.store_lists()
        self.feed.store.close()

    def _store_newcomers(self) -> None:
        self._ledger.newcomers.store(self.feed.store.participants, self.feed.kinds)

    def _keep_house(self) -> None:
        if self._keeps_house:
            self.feed.keep_house()
