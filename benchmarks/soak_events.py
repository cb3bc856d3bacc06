"""The soak's events: who sends them, and how the store and the counts are checked against them."""

import random
import threading
import time
from contextlib import closing
from pathlib import Path

import httpx
import numpy as np

from tests.support.processes import wait_until
from tests.support.shop import counted, ok
from tigon_models.bundle.files import Bundle
from tigon_models.counts.events import NO_ITEM, WINDOW, CountedEvents, person_tag
from tigon_models.query import Query
from tigon_models.ranker import Ranker
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

USERS, ITEMS = 2_000, 500
EVENTS_A_CALL, CALL_SECONDS = 10, 0.05
RESENT_SHARE = 0.1  # of acknowledged calls, as if their answers had been lost
PATIENCE_SECONDS = 60


class EventLedger:
    """Each event has a second of its own, after the model's log, and that names it."""

    def __init__(self, bundle: Bundle) -> None:
        self.acknowledged: dict[int, float] = {}  # when, by timestamp
        self.refused = 0
        self._bundle = bundle
        self._item_ids = bundle.document("item_ids")[:ITEMS]

    def send(self, client: httpx.Client, done: threading.Event) -> None:
        rng, first = random.Random(0), self._bundle.manifest.trained_on["last_timestamp"] + 1
        while not done.wait(CALL_SECONDS):
            times = [first + len(self.acknowledged) + n for n in range(EVENTS_A_CALL)]
            events = [
                {
                    "user_id": rng.randrange(USERS),
                    "item_id": rng.choice(self._item_ids),
                    "timestamp": at,
                }
                for at in times
            ]
            for _ in range(1 + (rng.random() < RESENT_SHARE)):
                response, refused = insist(client, "POST", "/events", {"events": events})
                response.raise_for_status()
                self.refused += refused
            self.acknowledged |= dict.fromkeys(times, time.monotonic())

    def wait_for_more(self) -> None:
        enough = len(self.acknowledged) + 20 * EVENTS_A_CALL
        wait_until(lambda: len(self.acknowledged) >= enough)

    def audit(self, url: str) -> dict[str, object]:
        """Compare the store with what was acknowledged."""
        with closing(open_event_store(Settings(model_dir=Path(), store=url))) as store:
            self._stored = [event for block in store.scan() for event in block]
        times = {event.timestamp for event in self._stored}
        return {
            "acknowledged_events": len(self.acknowledged),
            "event_calls_refused_and_retried": self.refused,
            "longest_wait_to_record_seconds": round(
                np.diff([*self.acknowledged.values()]).max(), 2
            ),
            "events_stored_twice": len(self._stored) - len(times),
            "events_lost": len(self.acknowledged.keys() - times),
        }

    def miscounts(self, client: httpx.Client) -> int:
        """After `audit`: a worker's events too many or too few, plus its wrong trends."""
        ranker, stored = Ranker(self._bundle), sorted(self._stored, key=lambda e: e.timestamp)
        items = ranker.catalogue.item_indexes.of_ids([event.item_id for event in stored])
        times, zeros = np.array([event.timestamp for event in stored]), np.zeros_like(items)
        earlier = np.full((len(items), WINDOW), NO_ITEM)
        people, views = np.array([person_tag(e.user_id) for e in stored]), zeros.astype(np.int8)
        types = ranker.model.event_types.numbers(None, views)
        ranker.count(CountedEvents(items, times, types, views, people, earlier, zeros > 0))
        asked = {"candidates": self._item_ids, "k": ITEMS}
        expected = ranker.recommend(Query(item_ids=[], timestamps=[], **asked)).items
        served = ok(client.post("/recommend", json={"history": [], **asked}))["items"]
        scores = {item["item_id"]: item["score"] for item in served}
        wrong = sum(abs(scores[item.item_id] - item.score) > 1e-3 for item in expected)
        return abs(counted(client) - len(stored)) + wrong


def insist(
    client: httpx.Client, method: str, path: str, body: object
) -> tuple[httpx.Response, int]:
    """Retry through 503s and killed workers. Return the answer, and how many tries failed."""
    deadline, failed = time.monotonic() + PATIENCE_SECONDS, 0
    while True:
        is_last = time.monotonic() > deadline
        try:
            response = client.request(method, path, json=body)
            if response.status_code != 503 or is_last:
                return response, failed
        except httpx.TransportError:
            if is_last:
                raise
        failed += 1
        time.sleep(0.2)
