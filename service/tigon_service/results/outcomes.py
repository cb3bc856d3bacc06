"""What an experiment's users did, worked out from their stored events."""

import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter

from tigon_models.bundle.experiment import Experiment
from tigon_models.kinds import EventKinds, Kind
from tigon_models.timestamps import DAY
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.participants import AT_ONCE, Change, Outcome, Participant, carry
from tigon_service.results.ids import parse_id
from tigon_service.results.returns import kind_of, order_of, taken_back
from tigon_service.results.tables import OWN_PLACEMENTS

RETURN_DAYS = 30  # after an experiment's end, for which returns and late events still count

_time_of = attrgetter("timestamp")


def joining(
    experiment: Experiment, arm: int, since: int, stored: StoredHistory, kinds: EventKinds
) -> Participant:
    """Return a new participant, given their history at their first request."""
    details = stored.event_types, stored.quantities, stored.values, stored.order_ids, stored.ratings
    rows = zip(
        stored.item_ids,
        stored.timestamps,
        *(each or repeat(None) for each in details),
        strict=False,
    )
    events = [
        Event(item_id, timestamp, None, name, quantity, value, order_id, rating=rating)
        for item_id, timestamp, name, quantity, value, order_id, rating in rows
        if timestamp <= since
    ]
    skipped = len(events) - bisect_left(events, since, key=_time_of)
    earlier = outcome_of(events, kinds)
    return Participant(experiment.id, _start_of(experiment), arm, since, skipped, earlier)


def outcome_of(
    events: Sequence[Event], kinds: EventKinds, start: int = 0, stop: int | None = None
) -> Outcome:
    """Sum up `events[start:stop]` of one user's events, oldest first.

    A return counts against the period of its purchase, whenever it comes.
    """
    period, clicks = range(len(events))[start:stop], 0
    trades, bought = defaultdict(list), {}
    for position, event in enumerate(events):
        kind = kind_of(event, kinds)
        if kind in (Kind.PURCHASE, Kind.RETURN):
            trades[event.item_id].append((position, event))
        if position in period and not _is_from_the_dashboard(event):
            clicks += kind is Kind.VIEW
            if kind is Kind.PURCHASE:
                bought[id(event)] = event
    kept = dict.fromkeys(bought, 1.0)
    value, returns = sum(line.value or 0.0 for line in bought.values()), 0
    for history in trades.values():
        for position, line, share in taken_back(history, kinds):
            if id(line) in kept and not _is_from_the_dashboard(events[position]):
                kept[id(line)] -= share
                value -= abs(events[position].value or share * (line.value or 0))
                returns += 1
    orders = len({order_of(line) for key, line in bought.items() if kept[key] > 1e-9})
    return Outcome(int(orders > 0), orders, round(float(value), 6), clicks, returns)


def settle(store: EventStore, experiment: Experiment, kinds: EventKinds, seconds: float) -> bool:
    """Bring the marked participants up to date, and return whether there was time for all.

    Any number of processes may do so at once.
    """
    began, deadline = time.time(), time.monotonic() + seconds
    if began > (experiment.stopped_at or began) + RETURN_DAYS * DAY:
        return True
    participants = store.participants
    while marked := participants.marked(AT_ONCE):
        if any(each.participant.started_at > _start_of(experiment) for each in marked):
            break  # this process has yet to learn of a newer experiment
        events = defaultdict[str | None, list[Event]](list)
        for event in store.events_under([each.user_id for each in marked]):
            events[event.user_id].append(event)
        changes = []
        for user_id, old, mark, account_id in marked:
            if account_id is None:
                changes.append(
                    Change(user_id, old, _updated(old, events[user_id], experiment, kinds), mark)
                )
            else:  # they logged in before their first request was stored
                carry(participants, user_id, account_id)
        conflicts = participants.replace(changes)
        is_whole = not conflicts and len(changes) == len(marked)
        if is_whole and min(each.mark for each in marked) > began * 1e6:
            break  # under traffic there are always new marks
        if time.monotonic() > deadline:
            return False
    return True


def _updated(
    participant: Participant, events: Sequence[Event], experiment: Experiment, kinds: EventKinds
) -> Participant:
    if participant.experiment != experiment.id:
        return participant
    start = min(
        bisect_left(events, participant.since, key=_time_of) + participant.skipped,
        bisect_right(events, participant.since, key=_time_of),
    )
    end = experiment.stopped_at
    stop = None if end is None else bisect_right(events, end, key=_time_of)
    return participant._replace(outcome=outcome_of(events, kinds, start, stop))


def _start_of(experiment: Experiment) -> int:
    return round(experiment.started_at * 1e6)


def _is_from_the_dashboard(event: Event) -> bool:
    origin = parse_id(event.recommendation_id) if event.recommendation_id else None
    return origin is not None and origin.placement in OWN_PLACEMENTS
