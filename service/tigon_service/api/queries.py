"""From a checked request body to what the ranker or the event store takes."""

import time
from typing import Any

from tigon_models.errors import RequestError
from tigon_models.query import EVENT_COLUMNS, Boost, Pin, Query, Selection
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_service.events.event import Event


def selection_of(body: dict[str, Any]) -> Selection:
    return Selection(**_selection_fields(body))


def _selection_fields(body: dict[str, Any]) -> dict[str, Any]:
    shares = body.get("new_item_share") or {}
    return {
        "k": body["k"],
        "offset": body["offset"],
        "boost": [Boost(**each) for each in body.get("boost") or ()],
        "pin": [Pin(**each) for each in body.get("pin") or ()],
        "max_per": body.get("max_per") or {},
        "explain": body["explain"],
        "exclude": body.get("exclude") or (),
        "candidates": body.get("candidates"),
        "filter": body.get("filter"),
        "min_new_share": shares.get("min", 0.0),
        "max_new_share": shares.get("max", 1.0),
        "diversity": body["diversity"],
        "include_attributes": body["include_attributes"],
        "placement": body.get("placement"),
    }


def query_of(body: dict[str, Any]) -> Query:
    history, now = body.get("history") or [], body.get("now")
    return Query(
        item_ids=[event["item_id"] for event in history],
        timestamps=[event["timestamp"] for event in history],
        now=int(time.time()) if now is None else None if now == "unknown" else now,
        predict=body.get("predict"),
        mode=body.get("mode"),
        beam=body.get("beam"),
        exclude_seen=body.get("exclude_seen"),
        only_seen=body["only_seen"],
        **_optional_columns(history),
        **_selection_fields(body),
    )


def _optional_columns(history: list[dict[str, Any]]) -> dict[str, Any]:
    if sum(map(len, history)) == 2 * len(history):  # only items and times
        return {}
    columns = {
        column: [event.get(field) for event in history] for field, column in EVENT_COLUMNS.items()
    }
    return {name: cells for name, cells in columns.items() if cells.count(None) < len(cells)}


def events_of(body: dict[str, Any]) -> list[Event]:
    events, now = [Event(**fields) for fields in body["events"]], int(time.time())
    for index, event in enumerate(events):
        if event.timestamp > now + CLOCK_SKEW:  # it would age every other event's count
            raise RequestError(
                f"events[{index}].timestamp: {event.timestamp - now} seconds in the future, and "
                f"clocks may differ by {CLOCK_SKEW}; check its zone and the sender's clock"
            )
    return events
