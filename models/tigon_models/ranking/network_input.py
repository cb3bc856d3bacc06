"""Histories as the network reads them."""

from collections.abc import Sequence

import numpy as np

from tigon_models.engines.base import HistoryBatch
from tigon_models.networks.gaps import START, UNKNOWN
from tigon_models.ranking.history import History
from tigon_models.ranking.model import Model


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
