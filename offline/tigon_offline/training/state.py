"""The trainer's state, and the checkpoint that holds it with the weights."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Protocol

import torch
from torch import Tensor

from tigon_models.arrays import Floats
from tigon_offline.runtime.checkpoints import Checkpoint, grouped


@dataclass
class TrainerState:
    """How far a run has come. The names are stored, in checkpoints and in training.json."""

    step: int = 0
    epoch: int = 0
    batch: int = 0
    examples: int = 0
    seconds: float = 0.0
    skipped: float = 0.0  # of the schedule, where validation cut it short
    checks: int = 0
    worse_checks: int = 0
    hiding: bool = False  # whether this is the first phase, which some events are kept out of
    overrun: float = 0.0  # seconds by which the first phase passed its share of the time
    stopped_early: bool = False
    cold_offset: float | None = None
    curves: list[dict[str, float]] = field(default_factory=list)


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Tensor]: ...

    def load_state_dict(self, tensors: Mapping[str, Tensor], /) -> object: ...


def to_checkpoint(state: TrainerState, parts: Mapping[str, Stateful]) -> Checkpoint:
    arrays: dict[str, Floats] = {}
    for name, part in parts.items():
        tensors = part.state_dict()
        arrays |= grouped(name, {key: tensor.cpu().numpy() for key, tensor in tensors.items()})
    return Checkpoint(arrays, asdict(state))


def restore(checkpoint: Checkpoint, parts: Mapping[str, Stateful]) -> TrainerState:
    """Load each part in place, and return the state that was saved with them."""
    for name, part in parts.items():
        arrays = checkpoint.group(name)
        part.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
    return TrainerState(**checkpoint.values)
