"""Muon (Jordan et al. 2024): momentum, made orthogonal, for a network's hidden matrices.

PyTorch's own computes in bfloat16, which most CPUs only emulate.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

MOMENTUM = 0.95
QUINTIC, ITERATIONS = (3.4445, -4.775, 2.0315), 5


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring the singular values near 1, by Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = QUINTIC
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(ITERATIONS):
        gram = matrix @ matrix.T
        matrix = matrix.addmm(gram.addmm(gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon:
    def __init__(self, matrices: Sequence[Tensor], weight_decay: float) -> None:
        self._matrices, self._weight_decay = matrices, weight_decay
        self._momenta = {f"muon.{n}": torch.zeros_like(each) for n, each in enumerate(matrices)}

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the gradients, and clear them."""
        for matrix, momentum in zip(self._matrices, self._momenta.values(), strict=True):
            if matrix.grad is not None:
                momentum.lerp_(matrix.grad, 1 - MOMENTUM)
                update = orthogonalise(matrix.grad.lerp_(momentum, MOMENTUM))
                # This makes a step as long as AdamW's, so the two share a rate (Liu et al. 2025).
                length = rate * 0.2 * max(matrix.shape) ** 0.5
                matrix.mul_(1 - rate * self._weight_decay).sub_(update, alpha=length)
                matrix.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        return dict(self._momenta)

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        for name, momentum in self._momenta.items():
            momentum.copy_(tensors[name])
