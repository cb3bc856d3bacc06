"""One optimisation step: AdamW on the network, and a sparse Adam on the items' residuals."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from tigon_models.errors import InputError
from tigon_models.networks.base import Network
from tigon_models.networks.generator import Generator
from tigon_offline.config.schema import TrainingConfig
from tigon_offline.runtime.adamw import AdamW
from tigon_offline.runtime.distributed import ProcessGroup
from tigon_offline.runtime.muon import Muon
from tigon_offline.runtime.precision import autocast
from tigon_offline.training.batches import Batch
from tigon_offline.training.items import BETAS, ItemTable
from tigon_offline.training.objective import Objective, SampledClasses


def hidden_matrices(network: Network, config: TrainingConfig) -> dict[str, Tensor]:
    """The weights that Muon trains, if it is chosen: those of the transformer's layers."""
    return {
        name: weights
        for name, weights in network.named_parameters()
        if config.optimiser == "muon" and "layers." in name and weights.ndim == 2
    }


def parameter_groups(network: Network, config: TrainingConfig) -> list[dict[str, Any]]:
    """Group the weights by their share of the learning rate."""
    rest, fields, tables = [], [], []
    matrices = hidden_matrices(network, config)
    for name, weights in network.named_parameters():
        if name in network.token_tables:
            tables.append(weights)
        elif ".fields." in name:
            fields.append(weights)
        elif name not in matrices:
            rest.append(weights)
    # AdamW's decay grows with the rate, which would shrink faster tables too.
    table_decay = config.weight_decay / config.token_rate
    return [
        {"params": rest, "share": 1.0},
        {"params": fields, "share": config.residual_rate},
        {"params": tables, "share": config.token_rate, "weight_decay": table_decay},
    ]


class Optimiser:
    def __init__(
        self,
        generator: Generator,
        items: ItemTable,
        config: TrainingConfig,
        process_group: ProcessGroup,
        *,
        masks_seen: bool,
    ) -> None:
        self._generator = generator
        self._items = items
        self._config = config
        self._process_group = process_group
        self._objective: torch.nn.Module = Objective(generator, items, masks_seen=masks_seen)
        if process_group.size > 1:
            parallel = DistributedDataParallel(self._objective, find_unused_parameters=True)
            # Buffers never change. PyTorch 2.13 renamed the argument, but not this attribute.
            parallel.broadcast_buffers = False
            self._objective = parallel
        self._adamw = AdamW(parameter_groups(generator.network, config), config.weight_decay, BETAS)
        matrices = hidden_matrices(generator.network, config)
        self._muon = Muon(list(matrices.values()), config.weight_decay)

    def step(self, batch: Batch, classes: SampledClasses, rate: float) -> dict[str, float]:
        """Learn from one batch, and return each head's loss."""
        device = self._process_group.device
        rows = torch.from_numpy(classes.rows).to(device)
        if (residuals := self._items.residuals_of(rows)) is not None:
            residuals.requires_grad_()
        losses = self._backward(batch, classes, residuals)
        self._adamw.step(rate)
        self._muon.step(rate)
        if residuals is not None and residuals.grad is not None:
            # A cold item gets no residual, as a registered one has none.
            gradients = residuals.grad * torch.from_numpy(classes.bias > -1).to(device)[:, None]
            rows, gradients = self._process_group.average_rows(rows, gradients)
            self._items.residuals.update(rows, gradients, rate * self._config.residual_rate)
        return losses

    def _backward(
        self, batch: Batch, classes: SampledClasses, residuals: Tensor | None
    ) -> dict[str, float]:
        if not self._generator.training:
            self._generator.train()
        with autocast(self._process_group.device):
            losses = self._objective(batch, classes, residuals)
        (losses.get("dense", 0) + self._config.sid_weight * losses.get("sid", 0)).backward()
        values = {name: loss.item() for name, loss in losses.items()}
        if not all(map(math.isfinite, values.values())):
            raise InputError("training diverged: lower training.learning_rate")
        return values

    def state_dict(self) -> dict[str, Tensor]:
        """The network's moments. The residuals hold their own."""
        return self._adamw.state_dict() | self._muon.state_dict()

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        self._adamw.load_state_dict(tensors)
        self._muon.load_state_dict(tensors)
