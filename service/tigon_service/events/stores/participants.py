"""An experiment's users, each with their arm and with what they have done since they joined it.

A participant's outcome is worked out from their stored events, so retries, returns and merges need
no rules of their own. A change to those events marks the participant, until someone settles them.
Every change of a participant changes the experiment's sums in the same write.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import orjson

from tigon_service.errors import StoreError
from tigon_service.events.event import Membership
from tigon_service.events.stores.appending import user_hashes
from tigon_service.events.stores.tallies import BUCKETS, Increment

MAX_PARTICIPANTS = 5_000_000
AT_ONCE = 200  # a write blocks the store
_TRIES = 8


class Outcome(NamedTuple):
    """What a user did in some period. The first three are net of returns."""

    buyers: int = 0  # 1 if they kept an order
    orders: int = 0
    value: float = 0.0
    clicks: int = 0
    returns: int = 0


class Participant(NamedTuple):
    experiment: str
    started_at: int  # the experiment's, in Unix microseconds: a store keeps only the newest one's
    arm: int  # 0 for the control, 1 for the variant
    since: int  # the time of their first request
    skipped: int  # how many events of that second were stored before the request
    # As known at that request. What a later login reveals may depend on the arm.
    earlier: Outcome = Outcome()
    outcome: Outcome = Outcome()

    def encode(self) -> str:
        return orjson.dumps(self, tuple).decode()

    @classmethod
    def decode(cls, text: str | bytes) -> Self:
        *fields, earlier, outcome = orjson.loads(text)
        return cls._make((*fields, Outcome(*earlier), Outcome(*outcome)))


class Marked(NamedTuple):
    """A participant whose events have changed."""

    user_id: str
    participant: Participant
    mark: int  # another one after each change
    merged_into: str | None


class Change(NamedTuple):
    user_id: str
    old: Participant | None
    new: Participant | None
    settles: int | None = None  # the mark that `new` is up to date with; without one it is marked

    def increments(self) -> list[Increment]:
        old, new, sums = self.old, self.new, dict[tuple[str, str], float]()
        if old and new and old.experiment != new.experiment:
            old = None
        bucket = user_hashes(self.user_id)[0] % BUCKETS
        for sign, each in ((-1, old), (1, new)):
            if each is not None:
                table, cell = outcomes_table(each.experiment), each.arm * BUCKETS + bucket
                for name, amount in zip(SUMS, (1, *each.outcome, *each.earlier), strict=True):
                    key = table, f"{cell}\t{name}"
                    sums[key] = sums.get(key, 0) + sign * amount
        return [Increment(*key, amount) for key, amount in sums.items() if amount]


SUMS = ("users", *Outcome._fields, *(f"earlier_{name}" for name in Outcome._fields))


class Participants(Protocol):
    """They last for the events' retention after the last change, or until a newer experiment."""

    def get(self, user_ids: Sequence[str]) -> list[Participant | None]: ...

    def replace(self, changes: Sequence[Change], limit: int | None = None) -> list[Change]:
        """Make each change whose `old` is still stored, and return the others.

        One is dropped if it is of an older experiment, from before its user's erasure, adds a
        participant past the limit, or settles one that is settled already.
        """

    def mark(self, user_id: str) -> None:
        """Note that a user's events have changed, if they take part."""

    def marked(self, limit: int) -> list[Marked]: ...

    def scan(self) -> Iterator[tuple[str, Participant]]: ...


def outcomes_table(experiment: str) -> str:
    """Its fields are a cell and one of SUMS."""
    return f"outcomes:{experiment}"


def membership(account_id: str, participant: Participant | None) -> Membership:
    if participant is None:
        return Membership(account_id)
    return Membership(account_id, participant.experiment, participant.arm)


def enrol(
    participants: Participants, joining: Mapping[str, Participant], limit: int | None = None
) -> None:
    """Add participants. Of two for one user, that of the earlier request stays."""
    every_id = list(joining)
    for start in range(0, len(every_id), AT_ONCE):
        user_ids = every_id[start : start + AT_ONCE]
        for _ in range(_TRIES):
            changes = [
                Change(user_id, old, joining[user_id])
                for user_id, old in zip(user_ids, participants.get(user_ids), strict=True)
                if old is None or _precedence(joining[user_id]) < _precedence(old)
            ]
            if not (user_ids := [each.user_id for each in participants.replace(changes, limit)]):
                break
        else:
            raise _contended()


def remove(participants: Participants, user_id: str, until: int | None = None) -> None:
    """Take a user out of the experiment, unless they joined it after a time."""
    for _ in range(_TRIES):
        (old,) = participants.get([user_id])
        if old is None or (until is not None and old.since > until):
            return
        if not participants.replace([Change(user_id, old, None)]):
            return
    raise _contended()


def carry(participants: Participants, visitor_id: str, account_id: str) -> None:
    """Make two IDs one participant, in the arm of their first request.

    The rule never looks at the arms, so logins take no more users from one than from the other.
    """
    (visitor,) = participants.get([visitor_id])
    if visitor is not None:
        enrol(participants, {account_id: visitor})
        remove(participants, visitor_id)
    participants.mark(account_id)


def _precedence(participant: Participant) -> tuple[int, int]:
    return -participant.started_at, participant.since


def _contended() -> StoreError:
    return StoreError("a user's place in the experiment kept changing; retry")
