"""Dropout that is cheap on a CPU."""

import torch
from torch import Tensor, nn


class Dropout(nn.Module):
    """Draws eight mask bytes per random number; `nn.Dropout` draws one number per element."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.dropped_bytes = round(rate * 256)

    def forward(self, values: Tensor) -> Tensor:
        if not self.training or not self.dropped_bytes:
            return values
        words = torch.empty(-(-values.numel() // 8), dtype=torch.int64, device=values.device)
        noise = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()]
        kept = (noise >= self.dropped_bytes).view(torch.uint8).to(values.dtype)
        return values * kept.mul_(256 / (256 - self.dropped_bytes)).view(values.shape)
