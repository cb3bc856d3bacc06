"""When Tigon first met each item, which a filter reads as `_added`."""

import numpy as np

from tigon_models.arrays import Ints
from tigon_offline.data.dataset import Catalogue, Log


def added_times(catalogue: Catalogue, log: Log, now: int) -> Ints:
    """An item keeps the time that it had. Any other gets its first event's, or this moment."""
    added = np.full(len(catalogue), now)
    np.minimum.at(added, log.items, log.timestamps)
    if known := catalogue.added:
        added = np.array(list(map(known.get, catalogue.item_ids.to_list(), added.tolist())))
    return added
