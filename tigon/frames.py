"""Events as Python programs hold them, in pairs, mappings and data frames, as plain JSON values."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tigon_models.query import EVENT_COLUMNS

REQUIRED = ("item_id", "timestamp")
OPTIONAL = (*EVENT_COLUMNS, "user_id", "recommendation_id", "event_id", "context")


def plain_events(events: Any, columns: Iterable[str]) -> Any:
    """Of a frame, read the required and these `columns`. What is no list stays as it is."""
    events = _rows(events, (*REQUIRED, *columns))
    return list(map(_event, events)) if isinstance(events, Iterable) else events


def plain_lists(lists: Any) -> Any:
    """Read shown lists likewise."""
    lists = _rows(lists, ("user_id", "timestamp", "item_ids", "placement", "context"))
    return list(map(_shown_list, lists)) if isinstance(lists, Iterable) else lists


def _rows(table: Any, columns: Iterable[str]) -> Any:
    if not hasattr(table, "columns"):
        return table
    names = list(table.columns)
    cells = {name: table[name].to_list() for name in columns if names.count(name) == 1}
    return ({name: it[row] for name, it in cells.items()} for row in range(len(table)))


def _shown_list(row: Any) -> Any:
    if not isinstance(row, Mapping):
        return row
    fields = {name: _cell(value) for name, value in row.items()}
    if isinstance(item_ids := fields.get("item_ids"), list | tuple | np.ndarray):
        fields["item_ids"] = list(map(plain, item_ids))
    return fields


def _event(row: Any) -> Any:
    if isinstance(row, tuple | list) and len(row) == len(REQUIRED):
        row = dict(zip(REQUIRED, row, strict=True))
    if not isinstance(row, Mapping):
        return row
    return {name: (_cell if name in OPTIONAL else plain)(value) for name, value in row.items()}


def _cell(value: Any) -> Any:
    """Undo what a gap does to a pandas column: NaN or NA in it, and floats for its integers."""
    if isinstance(value := plain(value), float):
        return None if math.isnan(value) else int(value) if value.is_integer() else value
    return None if type(value).__name__ == "NAType" else value


def plain(value: Any) -> Any:
    """Unwrap a NumPy scalar."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[s]")
    return value.item() if isinstance(value, np.generic) else value
