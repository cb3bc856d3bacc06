"""Draws the vectors of items that occur together towards each other."""

import numpy as np
from scipy import sparse

from tigon_models.arrays import Floats, Mask, unit_rows
from tigon_offline.data.dataset import Log
from tigon_offline.data.statistics import co_occurrence

HOPS = 2


def blend_neighbours(own: Floats, log: Log, weight: float, fixed: Mask | None = None) -> Floats:
    """Add to each unit vector `weight` times its neighbours' mean direction: [items, width].

    The `fixed` items draw the others, and don't move.
    """
    pairs = co_occurrence(log, len(own))
    damping = sparse.diags_array((pairs.sum(axis=1) + 1) ** -0.5)
    affinities = damping @ pairs @ damping
    vectors = own
    for _ in range(HOPS):
        vectors = unit_rows(own + weight * unit_rows(affinities @ vectors))
        if fixed is not None:
            np.copyto(vectors, own, where=fixed[:, None])
    return vectors
