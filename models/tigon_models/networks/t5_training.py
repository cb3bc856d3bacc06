"""Cheaper forms of T5's elementwise steps, which are over half of a training step on a CPU."""

from functools import lru_cache
from typing import Any

import torch
from torch import Tensor, nn

EPSILON = 1e-6
SHORTEST_NOISE = 2**21


class RmsNormFunction(torch.autograd.Function):
    """RMS normalisation, which PyTorch has no fused CPU kernel for."""

    @staticmethod
    def forward(context: Any, states: Tensor, weight: Tensor) -> Tensor:
        norms = torch.linalg.vector_norm(states, dim=-1, keepdim=True).float()
        scales = norms.square_().div_(len(weight)).add_(EPSILON).rsqrt_()
        context.save_for_backward(states, weight, scales)
        return torch.mul(states, scales.to(states.dtype)).mul_(weight.to(states.dtype))

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, Tensor]:
        states, weight, scales = context.saved_tensors
        outer = outer.contiguous()
        # LayerNorm's fused gradient at a mean of zero, less its term for the mean's own change.
        toward_states, toward_weight, _ = torch.ops.aten.native_layer_norm_backward(
            outer, states, weight.shape, 0 * scales, scales, weight, None, (True, True, False)
        )
        centring = (outer @ weight.to(outer.dtype))[..., None] * (scales / len(weight))
        return toward_states.add_(centring.to(outer.dtype)), toward_weight


@lru_cache(maxsize=16)
def _noise(rate: float, length: int, dtype: torch.dtype) -> Tensor:
    draws = torch.rand(length, generator=torch.Generator().manual_seed(0))
    return ((draws >= rate) / (1 - rate)).to(dtype)


class WindowDropout(nn.Module):
    """On a CPU, each mask is a random window of one long mask, so drawing it costs nothing."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.rate:
            return values
        if not values.is_cpu:
            return nn.functional.dropout(values, self.rate)
        count = values.numel()
        noise = _noise(self.rate, max(SHORTEST_NOISE, 2 << count.bit_length()), values.dtype)
        start = int(torch.randint(len(noise) - count, ()))
        return values * noise[start : start + count].view(values.shape)


def in_autocast_precision(values: Tensor) -> Tensor:
    """Autocast leaves sums in 32 bits, and then converts them for every product."""
    device = values.device.type
    return (
        values.to(torch.get_autocast_dtype(device)) if torch.is_autocast_enabled(device) else values
    )
