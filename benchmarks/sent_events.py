"""A log's events as a client would send them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tigon_models.arrays import Ints
from tigon_offline.data.dataset import Dataset


def sent_events(dataset: Dataset, events: Ints) -> list[dict[str, Any]]:
    """Return the events with the fields that evaluation's queries give them."""
    log = dataset.log
    columns = {
        "user_id": log.user_ids.gather(log.offsets.searchsorted(events, "right") - 1).to_list(),
        "item_id": dataset.catalogue.item_ids.gather(log.items[events]).to_list(),
        "timestamp": log.timestamps[events].tolist(),
    }
    if log.types is not None:
        columns["event_type"] = [log.type_names[number] for number in log.types[events]]
    for name, amounts in (("quantity", log.quantities), ("value", log.values)):
        if amounts is not None:
            columns[name] = np.where(np.isnan(amounts[events]), None, amounts[events]).tolist()
    if log.visits is not None and log.ties == "sequence":
        columns["order_id"] = list(map(str, log.visits[events].tolist()))
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def in_calls(timestamps: Ints, start: int, stop: int, size: int = 1000) -> Iterator[slice]:
    """Cut a span of sorted times into calls, keeping a moment's events together where they fit."""
    while start < stop:
        end = min(start + size, stop)
        if end < stop and (whole := int(timestamps.searchsorted(timestamps[end]))) > start:
            end = whole
        yield slice(start, end)
        start = end
