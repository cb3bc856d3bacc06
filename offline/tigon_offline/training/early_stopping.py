"""Early stopping: the best weights so far, and whether validation has fallen behind them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from tigon_models.arrays import Floats
from tigon_offline.runtime.distributed import ProcessGroup
from tigon_offline.training.snapshot import WeightSnapshot


def clearly_worse(scores: Floats, best: Floats) -> bool:
    """Whether paired scores fell by more than two standard errors."""
    differences = scores - best
    return bool(differences.mean() < -2 * differences.std() / np.sqrt(len(differences)))


class EarlyStopping:
    def __init__(self, best: WeightSnapshot, process_group: ProcessGroup) -> None:
        self._best = best
        self._process_group = process_group
        self._scores: Floats | None = None  # of the best weights

    def observe(self, scores: Floats) -> bool:
        """Keep the weights if these scores are the best yet. Return if they are clearly worse."""
        best = self._scores
        worse = self._process_group.broadcast(best is not None and clearly_worse(scores, best))
        if self._process_group.broadcast(best is None or bool(scores.mean() >= best.mean())):
            self._scores = scores
            self._best.take()
        return bool(worse)

    def restore_best(self) -> None:
        self._best.restore()

    def reset(self) -> None:
        self.load_state_dict({})

    def state_dict(self) -> dict[str, Tensor]:
        if self._scores is None:
            return {}
        return {"scores": torch.from_numpy(self._scores), **self._best.state_dict()}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        weights = dict(tensors)
        self._scores = weights.pop("scores").numpy() if weights else None
        self._best.load_state_dict(weights)
