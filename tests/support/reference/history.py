"""A history's visits, its recent items and the network's input, in plain NumPy."""

import numpy as np

from tigon_models.counts.visits import NO_ORDER, basket_numbers, group_visits
from tigon_models.engines.base import HistoryBatch
from tigon_models.kinds import Kind
from tigon_models.networks.gaps import START, UNKNOWN
from tigon_models.networks.positions import Lines


def group_lines(order, rows, timestamps, types, kinds, order_ids, amounts, joins_ties):
    """By the code that groups a training log."""
    orders = None
    if order_ids is not None:
        numbers = np.array([NO_ORDER if each is None else int(each) for each in order_ids], int)
        orders = basket_numbers(numbers, types * 2 + (kinds == Kind.RETURN), None)[order]
    ties = "basket" if joins_ties else "sequence"
    moved, timestamps, visits = group_visits(np.zeros_like(order), timestamps[order], orders, ties)
    order = order[moved]
    keys = [key[order] for key in (*amounts[::-1], kinds, types, rows) if key is not None]
    return order[np.lexsort([order, *keys, visits])], timestamps, visits


def recent_items(history):
    rows, visits = history.rows, history.visits
    if history.liked is not None:
        rows, visits = rows[history.liked], np.unique(visits[history.liked], return_inverse=True)[1]
    ago = (visits[-1] - visits)[-96:]
    weights = np.array([[0.0], [0.7], [0.95]]) ** ago[ago < 16]
    return rows[-weights.shape[1] :], weights / weights.sum(axis=1, keepdims=True)


def network_input(histories, model):
    """By the code that makes a training batch."""
    manifest, catalogue, dimensions = model.manifest, model.catalogue, model.manifest.dimensions
    numbered = [
        each.visits if dimensions.pools_visits else np.arange(len(each.rows)) for each in histories
    ]
    length = min(max(positions[-1] for positions in numbered) + 1, dimensions.history)
    segments = np.zeros((len(histories), length), dtype=np.int64)
    times, parts = np.zeros((len(histories), length + 1), dtype=np.int64), []
    for number, (history, positions) in enumerate(zip(histories, numbered, strict=True)):
        columns = positions + length - 1 - positions[-1]
        kept = columns >= 0
        segments[number, columns[kept]] = 1
        times[number, columns[kept]] = history.timestamps[kept]
        times[number, length] = history.now or 0
        types = model.event_types.tokens(history.types, history.kinds, history.ratings)
        parts.append((history.rows[kept], types[kept], columns[kept] + number * length))
    lines = Lines(*map(np.concatenate, zip(*parts, strict=True)))
    following = manifest.gaps.between(times[:, :-1], times[:, 1:])
    gaps = np.full(segments.shape, START)
    np.copyto(gaps[:, 1:], following[:, :-1], where=segments[:, :-1] > 0)
    request = np.where([each.now is None for each in histories], UNKNOWN, following[:, -1])
    vectors = catalogue.unit_vectors.take(lines.rows) * catalogue.norms.take(lines.rows)[:, None]
    pooled = lines.pool(vectors, model.type_vectors, segments.shape)
    codes = catalogue.codes.take(lines.row_grid(segments.shape))
    return HistoryBatch(pooled, codes, gaps, segments, request)
