"""Builds the arrays from which the trends are read as of any moment of a log."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints
from tigon_models.counts.trends import RATES, TIME_BITS


def build_timeline(items: Ints, timestamps: Ints) -> dict[str, NDArray[Any]]:
    keys = np.append(timestamps, (items + 1 << TIME_BITS) + timestamps)
    keys, events = np.unique(keys, return_counts=True)
    slots, times = keys >> TIME_BITS, keys & (1 << TIME_BITS) - 1
    counts = np.zeros((len(keys) + 1, len(RATES)), dtype=np.float32)
    waits = np.diff(times, prepend=0)
    opens = np.diff(slots, prepend=-1) > 0
    for column, rate in enumerate(RATES.tolist()):
        # A running sum in log space. A slot starts so late that the last one has faded.
        halvings = np.where(opens, 64, np.minimum(waits * rate, 64)).cumsum()
        running = np.logaddexp2.accumulate(halvings + np.log2(events))
        counts[1:, column] = np.exp2(running - halvings)
    return {"keys": np.append(-1, keys), "counts": counts}
