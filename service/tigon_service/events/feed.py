"""One process's way to the events: it records them, reads histories, and has them counted."""

import logging
import math
import secrets
import shlex
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from tigon_models.guests import is_guest
from tigon_models.kinds import EventKinds
from tigon_models.ranker import Ranker
from tigon_service.errors import StoreError
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.follower import Follower
from tigon_service.events.impressions import append_events
from tigon_service.events.recorder import Recorder
from tigon_service.events.showing import Ask
from tigon_service.events.snapshots import MARKS_NAME, Mark, encode_marks
from tigon_service.events.stores.base import Appended, EventStore
from tigon_service.events.stores.tallies import Credits
from tigon_service.settings import Settings

logger = logging.getLogger(__name__)

_POLL_BUDGET_SECONDS = 0.4  # a backlog then leaves some time to ranking
_COUNTING_SECONDS = 5.0  # how long a call waits for a backlog before its own events
_SNAPSHOT_EVENTS = 50_000  # as many new ones bring a snapshot forward
_EXPIRY_SECONDS = 60
_NOT_COUNTED_YET = "events: stored, but the counts are behind, and will have them later"


@dataclass(slots=True)
class Receipt:
    recorded: int
    duplicates: int
    warnings: list[str]


class EventFeed:
    """Thread-safe. Once a read has failed, calls fail at once, until a poll gets through."""

    def __init__(self, store: EventStore, settings: Settings) -> None:
        self.store = store
        self.recorder = Recorder(store.shown, settings.shown_patience)
        self.failure: StoreError | None = None
        self.reads_memberships = False  # while an experiment runs
        self.on_gap: Callable[[str], None] = lambda reason: None
        self.on_left_out: Callable[[str, int], None] = lambda reason, events: None
        self._settings = settings
        self._holder = secrets.token_hex(6)
        self._counting = threading.Lock()
        self._followers: list[Follower] = []  # the current version's first
        self._marks: list[Mark] = []
        self._complete_at = time.monotonic()
        self._caught_up_at = self._complete_at  # with the partitions that are up
        self._saved_at: dict[Follower, float] = {}
        self._expired_at = -math.inf

    @property
    def lag(self) -> float:
        """Seconds since the counts were last known to be complete."""
        return time.monotonic() - self._complete_at

    @property
    def counted(self) -> int:
        return self._followers[0].counted

    @property
    def kinds(self) -> EventKinds:
        """How the current version reads events."""
        return self._followers[0].ranker.bundle.manifest.events.kinds

    @contextmanager
    def switching_to(self, *rankers: Ranker) -> Iterator[None]:
        """Count for these rankers from now on. Within the block, no event can pass them by."""
        kept = {follower.ranker: follower for follower in self._followers}
        followers = [kept.get(ranker) or self._follow(ranker) for ranker in rankers]
        with self._counting:
            with suppress(StoreError), self._reading():
                for follower in followers:
                    follower.catch_up(_POLL_BUDGET_SECONDS)
            yield
            self._saved_at = dict.fromkeys(followers, time.monotonic())
            self._followers = followers

    def _follow(self, ranker: Ranker) -> Follower:
        follower = Follower(self.store, ranker, max_waiting=self._settings.max_waiting_events)
        follower.marks, follower.on_gap = self._marks, self.on_gap
        follower.on_left_out = self.on_left_out
        # A swap goes on without the store, and polls do the rest.
        with suppress(StoreError), self._reading():
            follower.catch_up()
        follower.is_serving = True
        return follower

    def check(self) -> None:
        if (failure := self.failure) is not None:
            raise StoreError(str(failure))

    def poll(self) -> None:
        with self._counting:
            self._catch_up(_POLL_BUDGET_SECONDS)

    def record(self, events: Sequence[Event]) -> Receipt:
        """On return, the events are durable, and this process has counted them."""
        return self.acknowledge(events, self.append(events))

    def append(self, events: Sequence[Event], credits: Credits | None = None) -> Appended:
        """Store events, and return for each whether it was new."""
        if not events:
            return Appended()
        self.check()
        ties = self._followers[0].ranker.bundle.manifest.events.ties
        appended = append_events(self.store, events, ties, credits, self.kinds)
        self.on_left_out("erased", appended.erased)
        self.on_left_out("user_limit", appended.dropped)
        self.on_left_out("hourly_repeats", appended.uncounted)
        return appended

    def acknowledge(self, events: Sequence[Event], appended: Appended) -> Receipt:
        """Count events that were just appended."""
        if not events:
            return Receipt(0, 0, [])
        warnings = _loss_warnings(events, appended)
        # Duplicates too: another worker may have stored them just now.
        if not self._count_up_to(time.monotonic()):
            warnings.append(_NOT_COUNTED_YET)
        return Receipt(sum(appended), appended.duplicates, warnings)

    def count_stored(self) -> None:
        """Count what the store has by now, unless a backlog takes too long."""
        self._count_up_to(time.monotonic())

    def histories(
        self, user_ids: Sequence[str], asks: Sequence[Ask] = ()
    ) -> list[StoredHistory | None]:
        """A history is None while the Cluster's node that holds it is down."""
        with self._reading():
            return self.store.histories(user_ids, self.reads_memberships, asks)

    def warn_of_missing_users(self) -> None:
        """Say so if the store lacks most of the users that the model was trained on."""
        trained = self._followers[0].ranker.bundle.manifest.trained_on["users"]
        with suppress(StoreError):
            if (stored := self.store.count_histories()) < trained / 2:
                logger.warning(
                    "The store has %d histories, and the model's log had %d users. Asked for by "
                    "user_id, the others get popular items. To add them, run with this same "
                    "store:  tigon events import %s LOG",
                    stored,
                    trained,
                    shlex.quote(str(self._settings.model_dir)),
                )

    def keep_house(self) -> None:
        """Save a snapshot, and free expired events, where either is due."""
        now, saved_at, interval = time.monotonic(), self._saved_at, self._settings.snapshot_seconds
        if self.failure is not None:
            return
        try:
            for follower in saved_at:
                new = follower.sequence - follower.saved_sequence
                if new >= _SNAPSHOT_EVENTS or (new and now - saved_at[follower] >= interval):
                    follower.saved_sequence, saved_at[follower] = follower.sequence, now
                    if self.store.lease(follower.name, self._holder, 2 * interval):
                        self.save_snapshot(follower)
            if now - self._expired_at >= _EXPIRY_SECONDS:
                self._expired_at, before = now, self.store.expired
                while self.store.expire():
                    if time.monotonic() - now > _POLL_BUDGET_SECONDS:
                        self._expired_at = -math.inf  # the next call goes on
                        break
                self.on_left_out("retention", self.store.expired - before)
        except StoreError as error:
            logger.warning("A snapshot or an expiry is put off: %s", error)

    def save_snapshot(self, follower: Follower | None = None) -> None:
        """Save a follower's counts, by default the current version's."""
        with self._counting:
            follower = follower or self._followers[0]
            if not follower.sequence:
                return
            snapshot, marks = follower.snapshot(), follower.marks
        self.store.save_blob(follower.name, snapshot.encode())
        earlier = [mark for mark in marks if mark.sequence < snapshot.mark.sequence]
        self.store.save_blob(MARKS_NAME, encode_marks([*earlier, snapshot.mark]))

    def _count_up_to(self, moment: float) -> bool:
        """Count what was stored by a moment, unless another thread has. Return whether it is."""
        if not self._counting.acquire(timeout=_COUNTING_SECONDS):
            return False
        try:
            if self._caught_up_at < moment and self.failure is None:
                self._catch_up(moment + _COUNTING_SECONDS - time.monotonic())
            return self._caught_up_at >= moment
        finally:
            self._counting.release()

    def _catch_up(self, seconds: float) -> None:
        started = time.monotonic()
        try:
            share = seconds / len(self._followers)
            ended = [follower.catch_up(share) for follower in self._followers]
            if all(ended):
                self._caught_up_at = started
                if not any(follower.unreachable for follower in self._followers):
                    self._complete_at = started
        except StoreError as error:
            self._note(error)
            return
        self._marks = self._followers[0].marks
        if self.failure is not None:
            logger.info("The events at %s can be read again", self.store.name)
            self.failure = None

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self.check()
        try:
            yield
        except StoreError as error:
            self._note(error)
            raise

    def _note(self, error: StoreError) -> None:
        if self.failure is None:
            logger.error("Answering without stored histories, and refusing events: %s", error)
        self.failure = error


def _loss_warnings(events: Sequence[Event], appended: Appended) -> list[str]:
    warnings = []
    user_ids = {event.user_id for event in events}
    if placeholders := sorted(each for each in user_ids if each and is_guest(each)):
        warnings.append(
            f"user_id: {placeholders[0]!r} stands for no user, so its events are kept as guests'"
        )
    if appended.erased:
        warnings.append(f"events: {appended.erased} are not stored, since their user was erased")
    if appended.dropped:
        warnings.append(
            f"events: a history is full, so its oldest events were dropped ({appended.dropped}); "
            "TIGON_MAX_USER_EVENTS is the limit"
        )
    return warnings
