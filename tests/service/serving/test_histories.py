"""Reading stored histories, from a stand-in store that hangs where the test says."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from tigon_service.events.event import StoredHistory
from tigon_service.monitoring.metrics import Metrics
from tigon_service.serving import histories

USERS = [f"u{number}" for number in range(64)]


class Store:
    failure = None

    def __init__(self, slow):
        self.slow, self.asked, self.released = set(slow), set(), threading.Event()

    def histories(self, user_ids, asks):
        self.asked.update(user_ids)
        if self.slow.intersection(user_ids):
            assert self.released.wait(30)
        return [StoredHistory([user_id], [0]) for user_id in user_ids]


class Reader(histories.HistoryReader):
    """Its wait ends once the store has answered, or at once if the store never will."""

    async def _read(self, asked):
        self._hangs = not self._feed.slow.isdisjoint(user_id for (user_id, _), _ in asked)
        return await super()._read(asked)

    def _watch(self, in_time):
        if self._hangs:
            in_time.set_result(False)


def read(store):
    async def read_all():
        with ThreadPoolExecutor(histories.READER_THREADS) as executor:
            found = await asyncio.gather(*map(Reader(store, Metrics(), executor, 1).read, USERS))
            store.released.set()
        return {user: it.item_ids[0] for user, it in zip(USERS, found, strict=True) if it}

    return asyncio.run(read_all())


def test_a_slow_history_costs_only_its_own_user():
    slow = ["u0", "u1", "u2", "u9", "u40", "u63"]
    assert read(Store(slow)) == {user: user for user in USERS if user not in slow}


def test_nobody_waits_for_a_store_that_hangs():
    assert read(store := Store(USERS)) == {}
    assert len(store.asked) == histories.USERS_AT_ONCE
