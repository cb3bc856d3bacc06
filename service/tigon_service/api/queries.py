"""From a checked request body to what the ranker takes."""

import time
from typing import Any

from tigon_models.query import EVENT_COLUMNS, Query, Selection


def selection_of(body: dict[str, Any]) -> Selection:
    return Selection(**_selection_fields(body))


def _selection_fields(body: dict[str, Any]) -> dict[str, Any]:
    shares = body.get("new_item_share") or {}
    return {
        "k": body["k"],
        "exclude": body.get("exclude") or (),
        "candidates": body.get("candidates"),
        "filter": body.get("filter"),
        "min_new_share": shares.get("min", 0.0),
        "max_new_share": shares.get("max", 1.0),
        "diversity": body["diversity"],
        "include_attributes": body["include_attributes"],
    }


def query_of(body: dict[str, Any]) -> Query:
    history, now = body["history"], body.get("now")
    return Query(
        item_ids=[event["item_id"] for event in history],
        timestamps=[event["timestamp"] for event in history],
        now=int(time.time()) if now is None else None if now == "unknown" else now,
        predict=body.get("predict"),
        mode=body.get("mode"),
        beam=body.get("beam"),
        exclude_seen=body.get("exclude_seen"),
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
