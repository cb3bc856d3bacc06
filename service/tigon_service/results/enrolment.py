"""Which arm a request is in, and the users who wait to be stored as participants."""

import threading
import time
from typing import NamedTuple

from tigon_models.bundle.experiment import Experiment
from tigon_models.guests import is_guest
from tigon_models.kinds import EventKinds
from tigon_models.query import Query
from tigon_service.events.event import Membership, StoredHistory
from tigon_service.events.stores.participants import (
    MAX_PARTICIPANTS,
    Participant,
    Participants,
    enrol,
)
from tigon_service.results.outcomes import joining
from tigon_service.results.tables import OWN_PLACEMENTS

MAX_WAITING_USERS = 200_000  # while the store is down; later ones join when they come back


class Assignment(NamedTuple):
    experiment: Experiment
    arm: int  # 0 for the control, 1 for the variant
    user_id: str  # the account's, after a login
    is_counted: bool  # not if no customer sees the list
    asked_at: int
    newcomer: StoredHistory | None  # their history, unless they are known to take part already

    @property
    def treatment(self) -> str | None:
        """The experiment's kind, for a user of its variant."""
        return self.experiment.kind if self.arm else None


def assign(
    experiment: Experiment, user_id: str, query: Query, stored: StoredHistory | None
) -> Assignment | None:
    """Return None for a request that is outside the experiment."""
    if experiment.placement not in (None, query.placement) or is_guest(user_id):
        return None
    stored = stored or StoredHistory()
    account_id, joined, arm = stored.membership or Membership(user_id)
    if is_new := joined != experiment.id:
        arm = int(experiment.in_variant(account_id))
    is_counted = query.shown and query.placement not in OWN_PLACEMENTS
    now = int(time.time())
    asked_at = now if query.now is None else min(query.now, now)
    return Assignment(experiment, arm, account_id, is_counted, asked_at, stored if is_new else None)


class Newcomers:
    """Thread-safe. `add` never waits for the store."""

    def __init__(self) -> None:
        self._asked: dict[tuple[str, str], Assignment] = {}
        self._unsent: dict[str, Participant] = {}
        self._adding, self._storing = threading.Lock(), threading.RLock()

    def add(self, assignment: Assignment) -> None:
        with self._adding:
            if len(self._asked) + len(self._unsent) < MAX_WAITING_USERS:
                self._asked.setdefault((assignment.experiment.id, assignment.user_id), assignment)

    def summarise(self, kinds: EventKinds) -> None:
        """Keep what is needed of the newcomers' histories, and let go of those."""
        with self._storing:
            with self._adding:
                asked, self._asked = self._asked, {}
            for experiment, arm, user_id, _, since, history in asked.values():
                waiting = self._unsent.get(user_id)
                if waiting is None or waiting.experiment != experiment.id:
                    stored = history or StoredHistory()
                    self._unsent[user_id] = joining(experiment, arm, since, stored, kinds)

    def store(self, participants: Participants, kinds: EventKinds) -> None:
        """After a StoreError, the next call loses none."""
        with self._storing:
            self.summarise(kinds)
            enrol(participants, self._unsent, MAX_PARTICIPANTS)
            self._unsent = {}
