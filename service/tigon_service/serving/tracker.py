"""A process's events and served lists: what a worker and `tigon.Recommender` both do with them."""

from collections.abc import Sequence

from tigon_models.event_warnings import event_warnings
from tigon_models.ranker import Ranker
from tigon_service.events.event import Event
from tigon_service.events.feed import EventFeed, Receipt
from tigon_service.events.stores.tallies import Tallies
from tigon_service.results.ledger import FLUSH_SECONDS, Ledger
from tigon_service.serving.background import Step
from tigon_service.settings import Settings


class Tracker:
    """Thread-safe. Its calls wait for the store, so they are not for an event loop."""

    def __init__(self, feed: EventFeed, ledger: Ledger, *, keeps_house: bool) -> None:
        """Without `keeps_house`, it expires no events by its own settings until it has recorded."""
        self.feed = feed
        self._ledger = ledger
        self._keeps_house = keeps_house

    def steps(self, settings: Settings) -> list[Step]:
        """Return what keeps this process and the store in step."""
        return [
            (self.feed.poll, settings.store_poll_seconds),
            (self._keep_house, min(settings.snapshot_seconds, 1)),
            (self.store_lists, FLUSH_SECONDS),
        ]

    def record(self, events: Sequence[Event], ranker: Ranker) -> Receipt:
        self._keeps_house = True
        receipt = self._ledger.record(self.feed, events)
        types, ratings = (it.event_type for it in events), (it.rating for it in events)
        receipt.warnings += event_warnings(types, ratings, ranker.bundle.manifest.events)
        return receipt

    def tallies(self) -> Tallies:
        """Return the store's results, once it has this process's lists."""
        self._ledger.flush(self.feed.store.tallies)
        return self.feed.store.tallies

    def erase(self, user_id: str) -> int:
        """Erase a user, even from a store that is too full to take this process's lists."""
        self.store_lists()  # or they would name the user again afterwards
        return self.feed.store.erase(user_id)

    def store_lists(self) -> None:
        if self.feed.failure is None:
            self._ledger.try_flush(self.feed.store.tallies)

    def close(self) -> None:
        self.store_lists()
        self.feed.store.close()

    def _keep_house(self) -> None:
        if self._keeps_house:
            self.feed.keep_house()
