"""From a checked request body to what the ranker or the event store takes."""

import time
from typing import Any

from tigon_models.errors import RequestError
from tigon_models.query import EVENT_COLUMNS, Query
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_service.events.event import Event
from tigon_service.placements.rulebook import Rulebook
from tigon_service.placements.rules import Fields, combine, fields_of
from tigon_service.results.enrolment import Assignment
from tigon_service.serving.questions import Question


def question_of(body: dict[str, Any], rulebook: Rulebook) -> Question:
    """Return what to rank for a body, under the stored rules."""
    similar_to, together_with = body.get("item_id"), body.get("item_ids")
    now = int(time.time()) if (asked := body.get("now")) is None or asked == "unknown" else asked
    fields = fields_of(body)
    if stored := rulebook.fields(body.get("placement"), now, bool(similar_to or together_with)):
        fields = combine(fields, stored)
    query = _query_of(body.get("history") or [], None if asked == "unknown" else now, fields)
    return Question(query, similar_to, together_with)


def treated(
    question: Question, assignment: Assignment, body: dict[str, Any], rulebook: Rulebook
) -> Question:
    """Return what to rank for a user's arm.

    A holdout's list is ranked too, and emptied later, so that both arms refuse the same requests.
    """
    if assignment.treatment == "rules":
        variant = question_of(body, rulebook.for_variant(assignment.experiment))
        variant.query.parses_attributes = question.query.parses_attributes
        return variant
    return question._replace(is_popular=assignment.treatment == "popular")


def _query_of(history: list[dict[str, Any]], now: int | None, fields: Fields) -> Query:
    if sum(map(len, history)) > 2 * len(history):  # more than items and times
        for name in EVENT_COLUMNS.keys() & set().union(*history):
            cells = [event.get(name) for event in history]
            if cells.count(None) < len(cells):
                fields[EVENT_COLUMNS[name]] = cells
    return Query(
        item_ids=[event["item_id"] for event in history],
        timestamps=[event["timestamp"] for event in history],
        now=now,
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
