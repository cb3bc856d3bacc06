"""Early stopping: the best weights so far, and whether validation has fallen behind them."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from tigon_models.arrays import Floats
from tigon_models.networks.base import Network
from tigon_offline.runtime.distributed import ProcessGroup
from tigon_offline.training.items import Residuals


def clearly_worse(scores: Floats, best: Floats) -> bool:
    """Whether paired scores fell by more than two standard errors."""
    differences = scores - best
    return bool(differences.mean() < -2 * differences.std() / np.sqrt(len(differences)))


class EarlyStopping:
    def __init__(self, network: Network, residuals: Residuals, process_group: ProcessGroup) -> None:
        self._network = network
        self._residuals = residuals
        self._process_group = process_group
        self._best: dict[str, Tensor] = {}  # weights, and their validation scores

    def observe(self, scores: Floats) -> bool:
        """Keep the weights if these scores are the best yet. Return if they are clearly worse."""
        best = self._best["scores"].cpu().numpy() if self._best else None
        worse = self._process_group.broadcast(best is not None and clearly_worse(scores, best))
        if self._process_group.broadcast(best is None or bool(scores.mean() >= best.mean())):
            self._best = {"scores": torch.from_numpy(scores)}
            self._best |= {name: tensor.clone() for name, tensor in self._weights().items()}
        return bool(worse)

    def restore_best(self) -> None:
        for name, tensor in self._weights().items():
            tensor.copy_(self._best[name])

    def reset(self) -> None:
        self._best = {}

    def state_dict(self) -> dict[str, Tensor]:
        return self._best

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self._best = dict(tensors)

    def _weights(self) -> dict[str, Tensor]:
        return {**self._network.state_dict(), "residuals": self._residuals.values}
