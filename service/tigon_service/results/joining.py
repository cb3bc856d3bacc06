"""Finds the list that led to an event which quotes none."""

from collections import defaultdict
from collections.abc import Sequence

from tigon_models.guests import is_guest
from tigon_models.kinds import Kind
from tigon_models.shown import CLICK_WINDOW
from tigon_models.timestamps import DAY
from tigon_service.events.event import Event
from tigon_service.events.recorder import Recorder
from tigon_service.events.showing import Showing

# How long after a list an event of each kind is credited to it.
WINDOWS: dict[int, int] = {Kind.VIEW: CLICK_WINDOW, Kind.INTENT: DAY, Kind.PURCHASE: 7 * DAY}


def lists_of(events: Sequence[Event], kinds: Sequence[int], recorder: Recorder) -> dict[int, str]:
    """Return, by an event's position, the ID of the newest list that showed its user its item."""
    windows, item_ids = {}, defaultdict(set)
    for position, (event, kind) in enumerate(zip(events, kinds, strict=True)):
        if event.user_id and not event.recommendation_id and kind in WINDOWS:
            windows[position] = event.user_id, WINDOWS[kind]
            item_ids[event.user_id].add(event.item_id)
    showing_of: dict[tuple[str, str], list[Showing]] = defaultdict(list)
    if user_ids := [user_id for user_id in item_ids if not is_guest(user_id)]:
        for user_id, lists in recorder.read(user_ids, item_ids).items():
            for showing in lists.showings:
                # An impression that quotes no list may well be of one that Tigon served.
                if showing.recommendation_id:
                    for item_id in item_ids[user_id].intersection(showing.item_ids):
                        showing_of[user_id, item_id].append(showing)
    found = {}
    for position, (user_id, window) in windows.items() if showing_of else ():
        event = events[position]
        times = [
            (shown_at, showing.stamp, showing.recommendation_id or "")
            for showing in showing_of.get((user_id, event.item_id), ())
            for shown_at in (showing.timestamp, showing.last_shown)
            if 0 <= event.timestamp - shown_at <= window
        ]
        if times:
            found[position] = max(times)[2]
    return found
