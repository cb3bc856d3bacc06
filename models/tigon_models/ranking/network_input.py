"""Histories as the network reads them."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.engines.base import HistoryBatch
from tigon_models.networks.gaps import START, UNKNOWN
from tigon_models.networks.positions import Lines
from tigon_models.ranking.history import History
from tigon_models.ranking.model import Model


def network_input(histories: Sequence[History], model: Model) -> HistoryBatch:
    """Take the newest visits or events that fit the network, from histories that aren't empty."""
    manifest, catalogue, dimensions = model.manifest, model.catalogue, model.manifest.dimensions
    numbered = [
        each.visits if dimensions.pools_visits else np.arange(len(each.rows)) for each in histories
    ]
    length = min(max(int(positions[-1]) for positions in numbered) + 1, dimensions.history)
    segments = np.zeros((len(histories), length), dtype=np.int64)
    times = np.zeros((len(histories), length + 1), dtype=np.int64)
    parts: list[tuple[Ints, Ints, Ints]] = []
    for number, (history, positions) in enumerate(zip(histories, numbered, strict=True)):
        columns = positions + (length - 1 - int(positions[-1]))
        first = columns.searchsorted(0)
        columns = columns[first:]
        segments[number, columns[0] :] = 1
        times[number, columns] = history.timestamps[first:]
        times[number, length] = history.now or 0
        types = model.event_types.tokens(history.types, history.kinds, history.ratings)
        parts.append((history.rows[first:], types[first:], columns + number * length))
    lines = Lines(*(parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))))
    following = manifest.gaps.between(times[:, :-1], times[:, 1:])
    gaps = np.full(segments.shape, START)
    np.copyto(gaps[:, 1:], following[:, :-1], where=segments[:, :-1] > 0)
    waits = zip(histories, following[:, -1].tolist(), strict=True)
    request = np.array([UNKNOWN if each.now is None else token for each, token in waits], np.int64)
    vectors = catalogue.unit_vectors.take(lines.rows) * catalogue.norms.take(lines.rows)[:, None]
    pooled = lines.pool(vectors, model.type_vectors, segments.shape)
    codes = catalogue.codes.take(lines.row_grid(segments.shape))
    return HistoryBatch(pooled, codes, gaps, segments, request)
