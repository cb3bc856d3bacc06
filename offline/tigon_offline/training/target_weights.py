"""How much each event counts as a target."""

import numpy as np

from tigon_models.arrays import Floats
from tigon_offline.config.schema import TrainingConfig
from tigon_offline.data.dataset import Log

OLDEST_WEIGHT = 0.05  # added to every event's, so that old items are still learned


def target_weights(log: Log, config: TrainingConfig) -> Floats:
    """Favour recent events, and items that are new to their user: [events].

    Age is the share of the log that came later, which means the same in news as in retail.
    """
    weights = np.full(len(log), config.repeat_weight)
    firsts = np.unique(log.users << 32 | log.items, return_index=True)[1]
    weights[firsts] = 1
    weights *= log.gains
    if config.half_life is not None:
        ages = 1 - np.sort(log.timestamps).searchsorted(log.timestamps, side="right") / len(log)
        weights *= np.exp2(-ages / config.half_life) + OLDEST_WEIGHT
    return weights.astype(np.float32)
