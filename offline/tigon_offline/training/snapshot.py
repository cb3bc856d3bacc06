"""A copy of the weights at one point of a run."""

from collections.abc import Mapping

from torch import Tensor

from tigon_models.networks.base import Network
from tigon_offline.training.items import Residuals


class WeightSnapshot:
    def __init__(self, network: Network, residuals: Residuals) -> None:
        self._network = network
        self._residuals = residuals
        self._tensors: dict[str, Tensor] = {}

    def take(self) -> None:
        self._tensors = {name: each.to("cpu", copy=True) for name, each in self._weights().items()}

    def restore(self) -> None:
        for name, tensor in self._weights().items():
            tensor.copy_(self._tensors[name])

    def state_dict(self) -> dict[str, Tensor]:
        return self._tensors

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self._tensors = dict(tensors)

    def _weights(self) -> dict[str, Tensor]:
        return {**self._network.state_dict(), "residuals": self._residuals.values}
