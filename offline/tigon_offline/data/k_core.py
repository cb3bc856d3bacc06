"""K-core filtering, as the papers prepare their benchmarks."""

import numpy as np

from tigon_models.arrays import Ints, Mask


def k_core(users: Ints, items: Ints, k: int) -> Mask:
    """Return the largest set of events in which every user and item has k: [events] -> [events].

    Users and items are row numbers. A repeated pair counts each time.
    """
    kept = np.ones(len(users), dtype=np.bool_)
    events = np.arange(len(users))
    while True:
        enough = (np.bincount(users)[users] >= k) & (np.bincount(items)[items] >= k)
        if enough.all():
            return kept
        kept[events[~enough]] = False
        events, users, items = events[enough], users[enough], items[enough]
