"""From a checked request body to what the ranker or the event store takes."""

import time
from typing import Any

from tigon_models.errors import RequestError
from tigon_models.query import EVENT_COLUMNS, Boost, Pin, Query
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_service.events.event import Event
from tigon_service.results.enrolment import Assignment
from tigon_service.serving.questions import Question

# The fields that a query doesn't take as they are.
_TRANSLATED = frozenset(
    {"history", "user_id", "item_id", "item_ids", "now", "boost", "pin", "new_item_share"}
)


def question_of(body: dict[str, Any]) -> Question:
    return Question(query_of(body), body.get("item_id"), body.get("item_ids"))


def treated(question: Question, assignment: Assignment) -> Question:
    """Return what to rank for a user's arm.

    A holdout's list is ranked too, and emptied later, so that both arms refuse the same requests.
    """
    return question._replace(is_popular=assignment.treatment == "popular")


def query_of(body: dict[str, Any]) -> Query:
    """A null is a field that wasn't given. The items of `/similar` and `/together` are left out."""
    fields = {name: it for name, it in body.items() if it is not None and name not in _TRANSLATED}
    if boosts := body.get("boost"):
        fields["boost"] = [Boost(**each) for each in boosts]
    if pins := body.get("pin"):
        fields["pin"] = [Pin(**each) for each in pins]
    if shares := body.get("new_item_share"):
        fields |= {f"{end}_new_share": it for end, it in shares.items() if it is not None}
    history, now = body.get("history") or [], body.get("now")
    if sum(map(len, history)) > 2 * len(history):  # more than items and times
        for name in EVENT_COLUMNS.keys() & set().union(*history):
            cells = [event.get(name) for event in history]
            if cells.count(None) < len(cells):
                fields[EVENT_COLUMNS[name]] = cells
    return Query(
        item_ids=[event["item_id"] for event in history],
        timestamps=[event["timestamp"] for event in history],
        now=int(time.time()) if now is None else None if now == "unknown" else now,
        **fields,
    )


def events_of(body: dict[str, Any]) -> list[Event]:
    events, now = [Event(**fields) for fields in body["events"]], int(time.time())
    for index, event in enumerate(events):
        if event.timestamp > now + CLOCK_SKEW:  # it would age every other event's count
            raise RequestError(
                f"events[{index}].timestamp: {event.timestamp - now} seconds in the future, and "
                f"clocks may differ by {CLOCK_SKEW}; check its zone and the sender's clock"
            )
    return events
