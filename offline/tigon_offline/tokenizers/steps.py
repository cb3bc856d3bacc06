"""The gradient loop that RQ-VAE and TA-FAMAE share."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from tigon_models.errors import InputError
from tigon_offline.runtime.adamw import AdamW

CURVE_POINTS = 100

Curves = dict[str, list[float]]  # "step", and each loss's mean since the point before


@dataclass(frozen=True)
class Budget:
    """The time that a stage may take, and whom it tells the fraction done."""

    seconds: float | None
    on_progress: Callable[[float], None]

    def part(self, start: float, end: float) -> "Budget":
        """Return the budget of the stage that runs between two fractions of this one."""
        return Budget(
            None if self.seconds is None else self.seconds * (end - start),
            lambda fraction: self.on_progress(start + fraction * (end - start)),
        )


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Seed PyTorch for the block, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(int(rng.integers(2**31)))
        yield


def optimise(
    model: nn.Module,
    next_losses: Callable[[], dict[str, Tensor]],
    *,
    steps: int,
    rate: float,
    weight_decay: float,
    budget: Budget,
) -> Curves:
    """Minimise `next_losses()["loss"]` until the steps or the seconds run out.

    The learning rate is constant, so a run that finishes its steps doesn't depend on the clock.
    """
    optimizer = AdamW([{"params": model.parameters()}], weight_decay)
    history = []
    started = time.monotonic()
    for step in range(1, steps + 1):
        losses = next_losses()
        losses["loss"].backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step(rate)
        history.append([loss.item() for loss in losses.values()])
        if not np.isfinite(history[-1]).all():
            raise InputError(f"The tokenizer diverged at step {step}: lower its loss weights.")
        done = step / steps
        if budget.seconds is not None:
            done = max(done, (time.monotonic() - started) / max(budget.seconds, 1e-9))
        budget.on_progress(min(done, 1.0))
        if done >= 1:
            break
    spans = np.array_split(np.array(history), min(len(history), CURVE_POINTS))
    means = np.array([span.mean(axis=0) for span in spans]).round(6)
    ends = np.cumsum([len(span) for span in spans])
    return {"step": ends.tolist()} | dict(zip(losses, means.T.tolist(), strict=True))
