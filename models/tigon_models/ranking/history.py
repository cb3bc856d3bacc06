"""The first stage: a query's events, as columns in time order."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.catalogue.live import NO_ROW
from tigon_models.engines.base import HistoryBatch
from tigon_models.errors import RequestError
from tigon_models.networks.gaps import START, UNKNOWN
from tigon_models.query import Query
from tigon_models.ranking.model import Model
from tigon_models.timestamps import MINUTE

CLOCK_SKEW = 15 * MINUTE


@dataclass(slots=True)
class History:
    """The events of known items, oldest first."""

    rows: Ints
    timestamps: Ints
    now: int | None
    unknown_items: list[str]


def read_history(query: Query, model: Model) -> History:
    rows = model.catalogue.rows_of(query.item_ids)
    timestamps = np.array(query.timestamps, dtype=np.int64)
    order = timestamps.argsort(kind="stable")
    if query.now is not None and len(order):
        ahead = int(timestamps[order[-1]]) - query.now
        # A log of whole days may date an event in a zone that is already in tomorrow.
        if ahead > max(CLOCK_SKEW, model.manifest.gaps.resolution):
            raise RequestError(
                f"now: the history's newest timestamp is {ahead} seconds after it; "
                'correct one of them, or send "unknown"'
            )
    unknown_items = []
    if len(rows) and rows.min() == NO_ROW:
        unknown_items = list(dict.fromkeys(compress(query.item_ids, rows == NO_ROW)))
        order = order[rows[order] != NO_ROW]
    return History(rows[order], timestamps[order], query.now, unknown_items)


def network_input(histories: Sequence[History], model: Model) -> HistoryBatch:
    """Take the newest events that fit the network, from histories that aren't empty."""
    manifest, catalogue = model.manifest, model.catalogue
    length = min(max(len(history.rows) for history in histories), manifest.dimensions.history)
    rows = np.zeros((len(histories), length), dtype=np.int64)
    segments = np.zeros_like(rows)
    times = np.zeros((len(histories), length + 1), dtype=np.int64)
    for number, history in enumerate(histories):
        start = max(length - len(history.rows), 0)
        rows[number, start:] = history.rows[-length:]
        segments[number, start:] = 1
        times[number, start:length] = history.timestamps[-length:]
        times[number, length] = history.now or 0
    following = manifest.gaps.between(times[:, :-1], times[:, 1:])
    gaps = np.full(rows.shape, START)
    np.copyto(gaps[:, 1:], following[:, :-1], where=segments[:, :-1] > 0)
    request = np.where([each.now is None for each in histories], UNKNOWN, following[:, -1])
    vectors = catalogue.unit_vectors.take(rows) * catalogue.norms.take(rows)[:, :, None]
    return HistoryBatch(vectors, catalogue.codes.take(rows), gaps, segments, request)
