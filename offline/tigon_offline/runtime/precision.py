"""The precision that networks train in."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch


def autocast(device: torch.device) -> torch.autocast:
    """Compute in bfloat16 where the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


@contextmanager
def flushing_denormals() -> Iterator[None]:
    """A confident softmax has denormal gradients, on which Intel's CPUs are several times slower.

    Enter it before PyTorch starts its threads, which inherit the setting.
    """
    was_flushing = not torch.tensor(1e-30) * 1e-10  # PyTorch has no getter
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_flushing)
