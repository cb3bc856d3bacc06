"""Reads bundles of earlier formats as today's. A stored bundle is never rewritten.

The numbers here describe the format that each step leads to, so they don't follow the code's.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tigon_models.kinds import EventKinds, Kind
from tigon_models.timestamps import DAY

Document = dict[str, Any]
Arrays = dict[str, NDArray[Any]]
ReadArray = Callable[[str], NDArray[Any]]


class Migration(NamedTuple):
    manifest: Callable[[Document], Document]
    arrays: Callable[[Document, ReadArray], Arrays]  # those to add, given the old manifest


# For each of format 1's eight signals, the feature most like it, and the ratio of their scales.
_FORMAT_1_SIGNALS = {
    "cosine": 1.0,
    "text_recent": 1.0,
    "own_count": 1 / math.log(2),
    "generator": 1.0,
    "pairs_share_recent": 8.0,
    "trend_all": 1.0,
    "trend_7d": 0.7,
    "trend_45d": 0.7,
}


def _manifest_of_1(manifest: Document) -> Document:
    """Its weighted sum becomes a re-ranker without hidden units."""
    manifest = dict(manifest)
    fusion = manifest.pop("fusion")
    manifest["network"] = manifest["network"] | {"type_input": False}
    manifest["events"] = {"types": [], "ties": "sequence"}
    manifest["hybrid"] = {
        "sources": ["beam", "given", "history", "dense", "co_occurrence", "trending", "cold"],
        "features": list(_FORMAT_1_SIGNALS),
        # A cold item's text now weighs 2, and a close match gains about half of the difference.
        "cold_offset": fusion["cold_offset"] - max(2 - fusion["weights"][1], 0) / 2,
        "popular_half_life": "45d",
    }
    return manifest


def _arrays_of_1(manifest: Document, read: ReadArray) -> Arrays:
    weights = np.array(manifest["fusion"]["weights"]) * list(_FORMAT_1_SIGNALS.values())
    shapes = {"first": (0, len(weights)), "second": (0, 0), "output": (0,)}
    shapes |= {"first_bias": (0, 1), "second_bias": (0, 1)}
    bounds = np.full((len(weights), 1), np.inf, dtype=np.float32)
    reranker: Arrays = {"lowest": -bounds, "highest": bounds, "linear": weights.astype(np.float32)}
    reranker |= {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    arrays = {f"reranker/{name}": values for name, values in reranker.items()}
    return arrays | _pairs_of_1(read) | _trends_of_1(read, manifest["trained_on"]["last_timestamp"])


def _pairs_of_1(read: ReadArray) -> Arrays:
    """An affinity was a pair's count, in either order, over its item's count and five."""
    events = np.exp(read("signals/log_counts"))
    neighbours = np.pad(read("signals/neighbours").clip(min=0), ((1, 0), (0, 0)))
    weights = np.zeros((*neighbours.shape, 3), dtype=np.float32)
    weights[1:, :, 0] = read("signals/affinities") * (events[:, None] + 5)
    return {
        "counts/pairs/slots": np.arange(1, len(neighbours), dtype=np.int32),
        "counts/pairs/neighbours": neighbours,
        "counts/pairs/weights": weights,
        "counts/pairs/times": np.zeros(len(neighbours), dtype=np.int64),
    }


def _trends_of_1(read: ReadArray, log_end: int) -> Arrays:
    """It had a weekly and a monthly count at the end of each day on which an item had events."""
    events = np.exp(read("signals/log_counts"))
    rows, days = np.divmod(read("signals/trend_keys")[1:], 1 << 20)
    times = np.minimum((days + 1) * DAY - 1, log_end)
    timeline = np.zeros((len(rows) + 1, 7), dtype=np.float32)
    timeline[1:, 4:6], timeline[1:, 6] = read("signals/trends")[:, 1:].T, events[rows]

    counts, last_times = np.zeros((len(events) + 1, 7), np.float32), np.zeros(len(events) + 1, int)
    lasts = np.flatnonzero(np.diff(rows, append=-1))
    counts[rows[lasts] + 1], last_times[rows[lasts] + 1] = timeline[lasts + 1], times[lasts]
    halvings = (log_end - last_times[:, None]) / (np.array([7, 45, np.inf]) * DAY)
    counts[0, 4:], last_times[0] = (counts[:, 4:] * np.exp2(-halvings)).sum(axis=0), log_end
    first_times = np.full(len(events), log_end)
    np.minimum.at(first_times, rows, times)
    return {
        "counts/timeline/keys": np.append(-1, (rows + 1 << 34) + times),
        "counts/timeline/counts": timeline,
        "counts/trends/counts": counts,
        "counts/trends/times": last_times,
        "counts/items/first_times": first_times,
    }


def _manifest_of_2(manifest: Document) -> Document:
    """It took every event for interest, but for a negative quantity, and had no shift term."""
    events, hybrid = dict(manifest["events"]), dict(manifest["hybrid"])
    kinds = EventKinds().knowing(events["types"])
    found = {kinds.of_type(name) for name in events["types"]} or {Kind.VIEW}
    if manifest["dimensions"].get("type_count"):  # its last token stood for a return
        found.add(Kind.RETURN)
    events["kinds"] = {"names": kinds.names}
    events["log_kinds"] = [kind.label for kind in sorted(found)]
    for name in ("scorer", "weights", "weights_with_now"):
        hybrid.pop(name, None)
    # Where trends turn within a day, its re-ranker has learned to follow them.
    follows_trends = hybrid["popular_half_life"] in ("4m", "15m", "3h", "1d")
    hybrid["shift_range"] = (-20.0, 20.0) if follows_trends else (-1.0, 1.5)
    return manifest | {"events": events, "hybrid": hybrid}


def _arrays_of_2(manifest: Document, read: ReadArray) -> Arrays:
    return {"ratings": np.zeros(1, dtype=np.float32)}


# Each step leads from its format to the next.
MIGRATIONS = {
    1: Migration(_manifest_of_1, _arrays_of_1),
    2: Migration(_manifest_of_2, _arrays_of_2),
}
