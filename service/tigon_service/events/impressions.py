"""Stores a user's `impression` events as shown lists, so that they push no event out."""

import time
from collections import defaultdict
from collections.abc import Sequence

from tigon_models.counts.visits import Ties
from tigon_models.guests import is_guest
from tigon_models.kinds import EventKinds, Kind
from tigon_models.shown import MAX_SHOWN_ITEMS
from tigon_service.events.event import Event
from tigon_service.events.showing import Showing
from tigon_service.events.stores.appending import context_json
from tigon_service.events.stores.base import Appended, EventStore
from tigon_service.events.stores.shown import Added, Write, add_durably
from tigon_service.events.stores.tallies import Credits


def append_events(
    store: EventStore,
    events: Sequence[Event],
    ties: Ties,
    credits: Credits | None,
    kinds: EventKinds,
) -> Appended:
    """Like `EventStore.append`. A user's impressions of one second are a list, in their order."""
    types = {event.event_type for event in events}
    names = {name for name in types if name and kinds.of_type(name) == Kind.IMPRESSION}
    if not names:
        return store.append(events, ties, credits, kinds)
    groups: dict[object, list[int]] = defaultdict(list)
    others = []
    for place, event in enumerate(events):
        if event.event_type in names and event.user_id and not is_guest(event.user_id):
            key = event.user_id, event.timestamp, event.recommendation_id, context_json(event)
            groups[key].append(place)
        else:
            others.append(place)
    pages = [
        (places[offset : offset + MAX_SHOWN_ITEMS], offset)
        for places in groups.values()
        for offset in range(0, len(places), MAX_SHOWN_ITEMS)
    ]
    writes, stamp = [], time.time_ns() // 1000
    for number, (places, offset) in enumerate(pages):
        first, item_ids = events[places[0]], [events[place].item_id for place in places]
        showing = Showing(
            first.timestamp, item_ids, offset, first.timestamp, stamp + number,
            first.recommendation_id, context=first.context,
        )  # fmt: skip
        writes.append(Write(first.user_id or "", showing))
    new = Appended([False] * len(events))
    for (places, _), outcome in zip(pages, add_durably(store.shown, writes), strict=True):
        new.erased += len(places) * (outcome is Added.ERASED)
        for place in places:
            new[place] = outcome is Added.NEW
    if others:
        earned = {
            n: credits[place] for n, place in enumerate(others) if credits and place in credits
        }
        appended = store.append([events[place] for place in others], ties, earned, kinds)
        new.erased += appended.erased
        new.dropped, new.uncounted = appended.dropped, appended.uncounted
        for place, is_new in zip(others, appended, strict=True):
            new[place] = is_new
    return new
