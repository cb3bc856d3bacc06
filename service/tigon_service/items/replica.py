"""One process's copy of a store, and the way to write through it."""

import logging
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Literal

from tigon_models.catalogue.items import ItemRecord
from tigon_service.errors import StoreError, WritesRefused
from tigon_service.items.stores.base import (
    Delta,
    HistoryLost,
    LogTrimmed,
    Store,
    StoreSnapshot,
    Write,
    fold,
)
from tigon_service.items.stores.encoding import decode, encode, is_withdrawn, pack, revision, unpack

logger = logging.getLogger(__name__)

ResyncReason = Literal["trimmed", "lost"]
# From the current records of some items to their new ones. None is no record; an item that is
# left out stays as it is.
Edit = Callable[[dict[str, ItemRecord | None]], Mapping[str, ItemRecord | None]]

_WRITES_PER_COMMIT = 1_000
_SLICE = 250  # of a backlog. Ranking waits while a slice is applied
_BETWEEN_SLICES_SECONDS = 0.001  # a lock goes to whoever asks first, not to who waited
_ATTEMPTS = 50


class Replica:
    """Holds every record, so that it outlasts an outage and can refill a store that lost some."""

    def __init__(self, store: Store, *, at_once: int = _WRITES_PER_COMMIT) -> None:
        """Up to `at_once` changes that are found together take effect together."""
        self.store = store
        self._at_once = at_once
        self._backlog: dict[str, bytes | None] = {}  # read from the store, and not yet in `records`
        # Called under `lock`, before `records` changes.
        self.on_change: Callable[[Mapping[str, bytes | None]], None] = lambda changes: None
        self.on_resync: Callable[[ResyncReason], None] = lambda reason: None
        self.lock = threading.Lock()
        self.synced_at = time.monotonic()
        self.failure: StoreError | None = None
        self._failed_at = 0.0
        snapshot = self._snapshot()
        self.records, self.position = snapshot.records, snapshot.position

    @property
    def lag(self) -> float:
        """Seconds since this copy was last known to be complete."""
        return time.monotonic() - self.synced_at

    def read(self, item_ids: Iterable[str]) -> dict[str, ItemRecord | None]:
        return _decoded({item_id: self.records.get(item_id) for item_id in item_ids})

    def sync(self) -> None:
        """Catch up with the store. A backlog is taken in slices, between which writers get in."""
        while not self._step(time.monotonic(), (), _SLICE):
            time.sleep(_BETWEEN_SLICES_SECONDS)

    def _step(self, asked_at: float, item_ids: Sequence[str], others: int) -> bool:
        """Bring some items up to date, and `others` of the backlog. Return whether none is left.

        If the store has failed since `asked_at`, raise that failure: callers that queued up
        behind a frozen store then wait for one timeout in all, not for one each.
        """
        self._raise_failure_since(asked_at)  # the next poll may hold the lock for a timeout
        with self.lock:
            self._raise_failure_since(asked_at)
            started, backlog = time.monotonic(), self._backlog
            with self._noting_failure():
                delta = self._fetch()
                backlog.update(delta.records)
                self.position = delta.position
                due = [*item_ids, *self._most_urgent(delta), *islice(reversed(backlog), others)]
                if changes := {key: backlog[key] for key in due if key in backlog}:
                    self.on_change(changes)
                    fold(self.records, changes)
            for key in changes:
                del backlog[key]
            if not backlog:
                backlog.clear()  # frees its table
                self.synced_at = started
            if self.failure is not None:
                logger.info("The store at %s answers again", self.store.name)
                self.failure = None
            return not backlog

    def _most_urgent(self, delta: Delta) -> Iterable[str]:
        if len(delta.records) <= self._at_once:
            return delta.records
        withdrawn = (key for key, new in delta.records.items() if new and is_withdrawn(new))
        return islice(withdrawn, self._at_once)

    def update(
        self,
        item_ids: Sequence[str],
        edit: Edit,
        *,
        asked_at: float | None = None,
        keep_time: bool = False,
    ) -> None:
        """Read, edit and write items atomically. On return, this copy has the write.

        `edit` runs under no lock, and runs again if another writer changed one of the items.
        `keep_time` is for housekeeping, which shouldn't make an item look freshly edited.
        """
        for attempt in range(_ATTEMPTS):
            self._step(time.monotonic() if asked_at is None else asked_at, item_ids, 0)
            with self.lock:
                epoch = self.position.epoch
                seen = {item_id: self.records.get(item_id) for item_id in item_ids}
            edited = edit(_decoded(seen))
            if not edited:
                return
            now = 0 if keep_time else time.time_ns()
            writes = [_write(key, seen[key], record, now) for key, record in edited.items()]
            with self._noting_failure(unless=WritesRefused):
                committed = self.store.commit(epoch, writes)
            if committed:
                self._step(time.monotonic(), item_ids, 0)
                # A failover between the commit and this read would lose it unnoticed.
                if all(revision(self.records.get(key)) >= revision(new) for key, _, new in writes):
                    return
            time.sleep(random.uniform(0, 0.001 * attempt))
        raise StoreError("other writers keep changing these items; retry")

    def update_in_parts(
        self, item_ids: Sequence[str], edit: Edit, *, keep_time: bool = False
    ) -> None:
        """Update any number of items, in commits that are small enough not to hold up a store."""
        for start in range(0, len(item_ids), _WRITES_PER_COMMIT):
            self.update(item_ids[start : start + _WRITES_PER_COMMIT], edit, keep_time=keep_time)

    def _raise_failure_since(self, moment: float) -> None:
        if (failure := self.failure) is not None and self._failed_at > moment:
            raise StoreError(str(failure))

    def _snapshot(self) -> StoreSnapshot:
        snapshot = self.store.snapshot()
        for key, encoded in snapshot.records.items():  # in place, so that each frees its room
            snapshot.records[key] = pack(encoded)
        return snapshot

    def _fetch(self) -> Delta:
        try:
            delta = self.store.changes(self.position)
            return Delta(delta.position, {k: new and pack(new) for k, new in delta.records.items()})
        except LogTrimmed:
            logger.warning("The store's log was trimmed past this worker; reading all items again")
            self.on_resync("trimmed")
            return self._resync("trimmed")
        except HistoryLost:
            self._report_loss()
            return self._resync("lost")

    def _report_loss(self) -> None:
        logger.error(
            "The store at %s has lost writes: it came back empty or older. Restoring them "
            "from this worker's replica; check the store's persistence",
            self.store.name,
        )
        self.on_resync("lost")

    def _resync(self, reason: ResyncReason) -> Delta:
        known, is_reported = dict(self.records), False
        fold(known, self._backlog)
        for _ in range(_ATTEMPTS):
            snapshot = self._snapshot()
            stored = snapshot.records
            # A missing record that is no later than a pruned one may have gone on purpose.
            pruned = snapshot.pruned if reason == "trimmed" else 0
            newer = [
                Write(key, stored.get(key), unpack(mine))
                for key, mine in known.items()
                if revision(mine) > (revision(stored[key]) if key in stored else pruned)
            ]
            if not newer:
                return Delta(snapshot.position, difference(known, stored))
            if reason == "trimmed" and not is_reported:
                is_reported = True
                self._report_loss()
            # A refused commit means that another worker is restoring too: look again.
            for start in range(0, len(newer), _WRITES_PER_COMMIT):
                self.store.commit(
                    snapshot.position.epoch, newer[start : start + _WRITES_PER_COMMIT]
                )
        raise StoreError(f"the store at {self.store.name} keeps refusing restored items; retry")

    @contextmanager
    def _noting_failure(self, unless: type[StoreError] | tuple[()] = ()) -> Iterator[None]:
        try:
            yield
        except unless:
            raise
        except StoreError as error:
            if self.failure is None:
                logger.error("Answering from the replica and refusing changes: %s", error)
            self.failure, self._failed_at = error, time.monotonic()
            raise


def _write(item_id: str, old: bytes | None, record: ItemRecord | None, now: int) -> Write:
    encoded = None if record is None else encode(record, max(now, revision(old) + 1))
    return Write(item_id, old, encoded)


def _decoded(records: Mapping[str, bytes | None]) -> dict[str, ItemRecord | None]:
    return {key: decode(key, encoded) if encoded else None for key, encoded in records.items()}


def difference(old: Mapping[str, bytes], new: Mapping[str, bytes]) -> dict[str, bytes | None]:
    """Return the changes that turn `old` into `new`."""
    changes: dict[str, bytes | None] = dict.fromkeys(old.keys() - new.keys())
    return changes | {key: encoded for key, encoded in new.items() if old.get(key) != encoded}
