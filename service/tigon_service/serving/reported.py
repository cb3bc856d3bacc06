"""The lists that a site made itself, such as search results."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from tigon_models.errors import RequestError
from tigon_models.guests import is_guest
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_service.events.feed import EventFeed, Receipt
from tigon_service.events.showing import MICROSECONDS, Showing
from tigon_service.events.stores.shown import Added, Write, add_durably
from tigon_service.results.ids import make_id
from tigon_service.results.ledger import Ledger


def record_lists(lists: Sequence[Mapping[str, Any]], feed: EventFeed, ledger: Ledger) -> Receipt:
    """Store the checked `lists` of `POST /shown`. On return, this process has counted them."""
    stamp, writes, origins, warnings = time.time_ns() // 1000, [], [], []
    for index, each in enumerate(lists):
        if (ahead := each["timestamp"] - stamp // MICROSECONDS) > CLOCK_SKEW:
            raise RequestError(
                f"lists[{index}].timestamp: {ahead} seconds in the future, and clocks may differ "
                f"by {CLOCK_SKEW}; check its zone and the sender's clock"
            )
    for index, each in enumerate(sorted(lists, key=lambda each: each["timestamp"])):
        user_id, timestamp, placement = each["user_id"], each["timestamp"], each.get("placement")
        if is_guest(user_id):
            warnings.append(f"user_id: {user_id!r} stands for no user, so its lists are left out")
        elif each["item_ids"]:
            origins.append(ledger.origin_of_reported(placement, warnings))
            showing = Showing(
                timestamp, each["item_ids"], 0, timestamp, stamp + index, make_id(origins[-1]),
                placement, each.get("context"),
            )  # fmt: skip
            writes.append(Write(user_id, showing))
    feed.check()
    outcomes = add_durably(feed.store.shown, writes)
    for origin, outcome in zip(origins, outcomes, strict=True):
        if outcome is Added.NEW:
            ledger.count(origin)
    if erased := outcomes.count(Added.ERASED):
        warnings.append(f"lists: {erased} are not stored, since their user was erased")
    if Added.NEW in outcomes:
        feed.count_stored()
    new, repeated = outcomes.count(Added.NEW), outcomes.count(Added.REPEATED)
    return Receipt(new, repeated, list(dict.fromkeys(warnings)))
