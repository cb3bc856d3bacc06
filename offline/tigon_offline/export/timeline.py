"""Builds the arrays from which the trends are read as of any moment of a log."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints
from tigon_models.counts.trends import RATES, TIME_BITS

BLOCK = 500_000  # entries at a time


def build_timeline(items: Ints, timestamps: Ints) -> dict[str, NDArray[Any]]:
    keys = np.concatenate([[-1], timestamps, (items + 1 << TIME_BITS) + timestamps])
    keys.sort()
    bounds = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
    keys, events = keys[bounds[:-1]], np.diff(bounds).astype(np.int32)
    del bounds
    counts = np.zeros((len(keys), len(RATES)), dtype=np.float32)
    carried = np.array([[0, -np.inf]] * len(RATES))  # where each rate's two sums have got to
    for start in range(1, len(keys), BLOCK):
        own, with_last = slice(start, start + BLOCK), keys[start - 1 : start + BLOCK]
        waits = np.diff(with_last & (1 << TIME_BITS) - 1)
        opens, logs = np.diff(with_last >> TIME_BITS) > 0, np.log2(events[own])
        for column, rate in enumerate(RATES.tolist()):
            # A running sum in log space. A slot starts so late that the last one has faded.
            steps = np.where(opens, 64, np.minimum(waits * rate, 64))
            halvings = np.append(carried[column, 0], steps).cumsum()[1:]
            running = np.logaddexp2.accumulate(np.append(carried[column, 1], halvings + logs))[1:]
            counts[own, column] = np.exp2(running - halvings)
            carried[column] = halvings[-1], running[-1]
    return {"keys": keys, "counts": counts}
