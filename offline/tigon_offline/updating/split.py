"""Shares the new events between the network, the re-ranker and the gate, in time order."""

import numpy as np

from tigon_offline.config.schema import SplitConfig
from tigon_offline.data.dataset import Log
from tigon_offline.data.splits import Split, Tail, filter_log, known_events, visits_around
from tigon_offline.updating.parent import TooFewNewEvents

NETWORK_SHARE, GATE_SHARE = 0.3, 0.3  # of the new visits; those between are the re-ranker's
MIN_GATE_VISITS = 20
VALIDATION_USERS = 3  # one in so many, of those whom the network's share has


def split_new_events(log: Log, config: SplitConfig, since: int, version: str) -> Split:
    """The gate is served first, so a few new visits are all its own."""
    log = filter_log(log, config)
    known = known_events(log, config)
    new, targets = known & (log.timestamps > since), log.is_target
    times = np.sort(log.timestamps[np.unique(log.visit_starts[new & targets])])
    if not new.any():
        raise TooFewNewEvents(f"no event is later than those that version {version} learned from")
    if len(times) < MIN_GATE_VISITS:
        raise TooFewNewEvents(
            f"checking an update takes {MIN_GATE_VISITS} visits by returning users, and the "
            f"events since version {version} hold {len(times)}"
        )
    gated = max(round(GATE_SHARE * len(times)), MIN_GATE_VISITS)
    gate = int(times[-gated]) - 1
    tail = Tail(min(int(times[int(NETWORK_SHARE * len(times))]) - 1, gate), gate)

    training = known & (log.timestamps <= tail.start)
    held = training.copy()
    held[training] = visits_around(log.keep(training))[1] == 0
    held &= new & log.has_history & (log.users % VALIDATION_USERS == 0)
    validation, test = np.flatnonzero(held & targets), np.flatnonzero(~known & targets)
    return Split(log, training & ~held, validation, test, known, tail, caught_up=True)
