"""Writes the lists that one process serves to the store, in batches, off the requests' way.

A request leaves a token in the store as it reads its user's history, and the list's write removes
it. So whoever needs a list that another process has just served can tell, and wait for it.
"""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count

from tigon_service.errors import StoreError
from tigon_service.events.showing import Showing, StoredLists
from tigon_service.events.stores.shown import ShownLists, Write

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 0.1
MAX_WAITING_ITEMS = 200_000  # while the store is down; later lists are left out
_RETRY_SECONDS = 1.0
_POLL_SECONDS = 0.01
_IDLE_FLUSHES = 50  # after which the thread ends
_NUMBER_BITS = 28  # of a token; the others name its process


class Recorder:
    """Thread-safe. `token`, `waiting` and `note` never wait for the store."""

    def __init__(self, store: ShownLists, patience: float) -> None:
        self.on_left_out: Callable[[int], None] = lambda lists: None
        self._store, self._patience = store, patience
        self._process, self._numbers = 1 + secrets.randbits(24), count()
        self._noting, self._flushing = threading.Lock(), threading.Lock()
        self._new: list[Write] = []
        self._failed: list[Write] = []
        self._failed_at = -math.inf
        self._by_user: dict[str, list[Showing]] = {}
        self._size = 0
        self._thread: threading.Thread | None = None
        self._stopping = threading.Event()

    def token(self) -> int:
        return self._process << _NUMBER_BITS | next(self._numbers) % (1 << _NUMBER_BITS)

    def waiting(self, user_id: str) -> Sequence[Showing]:
        """Return the lists that the store may lack. Ask before the store is read."""
        return tuple(self._by_user.get(user_id, ()))

    def note(self, write: Write) -> None:
        with self._noting:
            if self._size + _size(write) > MAX_WAITING_ITEMS:
                self.on_left_out(write.showing is not None)
                return
            self._size += _size(write)
            self._new.append(write)
            if write.showing is not None:
                self._by_user.setdefault(write.user_id, []).append(write.showing)
            # Started here, so that a forked process gets its own.
            if self._thread is None or not self._thread.is_alive():
                self._thread = threading.Thread(target=self._run, name="shown", daemon=True)
                self._thread.start()

    def flush(self, *, retry: bool = True) -> None:
        """Store what waits. What the store doesn't take waits on."""
        with self._flushing:
            with self._noting:
                writes, self._new = self._new, []
            if not (writes or (retry and self._failed)):
                return
            was_failing = bool(self._failed)
            if retry:
                writes, self._failed = self._failed + writes, []
            outcomes, done = self._add(writes), []
            for write, outcome in zip(writes, outcomes, strict=True):
                if not isinstance(outcome, StoreError):
                    done.append(write)
                    continue
                if not (was_failing or self._failed):
                    logger.warning("Shown lists wait for the store: %s", outcome)
                if retry or not self._failed:
                    self._failed_at = time.monotonic()
                self._failed.append(write)
            self._forget(done)

    def is_awaited(self, lists: StoredLists) -> bool:
        """Whether another process has a list of this user's that the store lacks."""
        return any(token >> _NUMBER_BITS != self._process for token in lists.pending)

    def settled(
        self,
        found: Mapping[str, StoredLists],
        item_ids: Mapping[str, Collection[str]] | None = None,
    ) -> dict[str, StoredLists]:
        """Return users' lists with those that were pending when they were `found`.

        A token that a dead process left behind costs the wait until its deadline.
        """
        lists = dict(found)
        awaited = {user_id: set(each.pending) for user_id, each in found.items() if each.pending}
        if any(token >> _NUMBER_BITS == self._process for it in awaited.values() for token in it):
            self.flush(retry=False)
        deadline = time.monotonic() + self._patience
        while awaited:
            user_ids = list(awaited)
            for user_id, now in zip(user_ids, self._store.of(user_ids, item_ids), strict=True):
                lists[user_id] = now._replace(newest=found[user_id].newest)
                left = StoredLists(pending=list(awaited[user_id].intersection(now.pending)))
                if not self.is_awaited(left) or time.monotonic() > deadline:
                    del awaited[user_id]
            time.sleep(_POLL_SECONDS * bool(awaited))
        return lists

    def read(
        self, user_ids: Sequence[str], item_ids: Mapping[str, Collection[str]] | None = None
    ) -> dict[str, StoredLists]:
        """Return users' lists, with all that any process has served by now."""
        found = dict(zip(user_ids, self._store.of(user_ids, item_ids), strict=True))
        return self.settled(found, item_ids)

    def close(self) -> None:
        self._stopping.set()

    def _add(self, writes: Sequence[Write]) -> Sequence[object]:
        try:
            return self._store.add(writes, durably=False)
        except StoreError as error:
            return [error] * len(writes)
        except Exception:  # they would block all that follow
            logger.exception("Some shown lists can't be stored, and are left out")
            self.on_left_out(sum(write.showing is not None for write in writes))
            return [None] * len(writes)

    def _forget(self, stored: Iterable[Write]) -> None:
        with self._noting:
            for write in stored:
                self._size -= _size(write)
                if write.showing is not None:
                    self._by_user[write.user_id].remove(write.showing)
                    if not self._by_user[write.user_id]:
                        del self._by_user[write.user_id]

    def _run(self) -> None:
        idle = 0
        while not self._stopping.wait(FLUSH_SECONDS):
            with self._noting:
                idle = 0 if self._size else idle + 1
                if idle > _IDLE_FLUSHES:
                    self._thread = None
                    return
            self.flush(retry=time.monotonic() - self._failed_at > _RETRY_SECONDS)


def _size(write: Write) -> int:
    """In items. A list's other fields take about as much room as ten."""
    return 10 + (len(write.showing.item_ids) if write.showing else 0)
