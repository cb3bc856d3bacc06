"""The events that each event of a log pairs with."""

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_offline.data.dataset import Indices

NO_EVENT = -1


class Windows:
    def __init__(self, users: Indices, is_interest: Mask) -> None:
        """Both are [events], grouped by user and in time order."""
        self._users = users.astype(np.int32, copy=False)
        self._interest = np.append(np.flatnonzero(is_interest), NO_EVENT).astype(np.int32)
        self._interest_before = is_interest.cumsum(dtype=np.int32) - is_interest

    def before(self, events: Indices, width: int) -> Ints:
        """Return each one's user's earlier events of interest, newest first: [events, width]."""
        ranks = self._interest_before[events, None] - np.arange(1, width + 1)
        earlier = self._interest[np.maximum(ranks, -1)].astype(np.int64)
        return np.where(self._users[earlier] == self._users[events, None], earlier, NO_EVENT)
