"""How new the user likes items to be, which matters most for news."""

import math

import numpy as np

from tigon_models.counts.events import SESSION_GAP
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature

EVENTS = 30  # the newest


class Freshness(Feature):
    """An item is as old as its first event. The first three are the same for all candidates."""

    names = (
        *("picked_age", "last_picked_age", "session_events"),
        *("item_since_last_event", "item_age_gap"),
    )

    def __call__(self, table: Candidates) -> Columns:
        counts, history = self.model.counts, table.request.history
        numbers = self.model.catalogue.numbers.of_rows(history.rows[-EVENTS:])
        times = history.timestamps[-EVENTS:]
        picked = np.minimum(counts.first_times(numbers), times)
        ages = np.log(times - picked + 60).tolist()
        firsts = np.minimum(counts.first_times(table.numbers), history.moment)
        session, later = 0, history.moment
        for time in reversed(times.tolist()):
            if later - time > SESSION_GAP:
                break
            session, later = session + 1, time
        return [
            *(sum(ages) / len(ages), ages[-1], math.log1p(session)),
            firsts > times[-1],
            np.log(np.abs(firsts - picked[-1]) + 60),
        ]
