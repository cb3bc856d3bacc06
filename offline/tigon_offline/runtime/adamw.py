"""AdamW through PyTorch's function. Its optimiser classes import the compiler, for two seconds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """A group has `params`, and may have its `share` of the rate and its own `weight_decay`."""

    def __init__(
        self,
        groups: Sequence[Mapping[str, Any]],
        weight_decay: float,
        betas: tuple[float, float] = (0.9, 0.999),
    ) -> None:
        self._weights: list[Tensor] = []
        self._groups: list[tuple[range, float, float]] = []
        for group in groups:
            first = len(self._weights)
            self._weights += group["params"]
            decay = group.get("weight_decay", weight_decay)
            self._groups.append((range(first, len(self._weights)), group.get("share", 1), decay))
        self._betas = betas
        self._state: dict[str, Tensor] = {}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        for numbers, share, decay in self._groups:
            used = [number for number in numbers if self._weights[number].grad is not None]
            weights = [self._weights[number] for number in used]
            adamw(
                weights,
                [each.grad for each in weights if each.grad is not None],
                self._moments(used, "exp_avg"),
                self._moments(used, "exp_avg_sq"),
                [],
                self._moments(used, "step"),
                fused=True,
                amsgrad=False,
                beta1=self._betas[0],
                beta2=self._betas[1],
                lr=rate * share,
                weight_decay=decay,
                eps=1e-8,
                maximize=False,
            )
            for each in weights:
                each.grad = None

    def _moments(self, numbers: Iterable[int], name: str) -> list[Tensor]:
        moments = []
        for number in numbers:
            if (key := f"{number}.{name}") not in self._state:
                weights = self._weights[number]
                like = weights.new_empty(()) if name == "step" else weights
                self._state[key] = torch.zeros_like(like)
            moments.append(self._state[key])
        return moments

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._state)

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        device = self._weights[0].device
        self._state = {key: tensor.to(device) for key, tensor in tensors.items()}
