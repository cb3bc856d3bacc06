"""How much each event counts as a target."""

from itertools import accumulate

import numpy as np

from tigon_models.arrays import Floats
from tigon_offline.config.schema import TrainingConfig
from tigon_offline.data.dataset import Log

OLDEST_WEIGHT = 0.05  # added to every event's, so that old items are still learned


def target_weights(log: Log, config: TrainingConfig) -> Floats:
    """Favour recent events, and items that are new to their user: [events].

    Age is the share of the log that came later, which means the same in news as in retail.
    """
    times, gains = np.sort(log.timestamps), log.gains

    def weights_of(part: Log, start: int) -> Floats:
        weights = np.full(len(part), config.repeat_weight)
        firsts = np.unique(part.users << 32 | part.items, return_index=True)[1]
        weights[firsts] = 1
        weights *= gains[start : start + len(part)]
        if config.half_life is not None:
            ages = 1 - times.searchsorted(part.timestamps, side="right") / len(log)
            weights *= np.exp2(-ages / config.half_life) + OLDEST_WEIGHT
        return weights.astype(np.float32)

    starts = accumulate(map(len, log.parts()), initial=0)
    return np.concatenate(list(map(weights_of, log.parts(), starts)))
