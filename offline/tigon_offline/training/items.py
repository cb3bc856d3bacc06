"""Items during training. A step reads and updates only the rows of its sampled classes."""

import numpy as np
import torch
from torch import Tensor, nn

from tigon_models.arrays import Floats, Ints, Mask, unit_rows
from tigon_models.networks.base import Network
from tigon_offline.data.dataset import Log
from tigon_offline.tokenizers.neighbours import blend_neighbours

BETAS = (0.9, 0.98)
SCALING_SAMPLE = 100_000
BLOCK = 8192
NEIGHBOUR_WEIGHT = 2.0


class Residuals(nn.Module):
    """A learned vector per item, with a sparse Adam that leaves the other rows alone."""

    values: Tensor
    momentum: Tensor
    variance: Tensor
    updates: Tensor

    def __init__(self, count: int, width: int) -> None:
        super().__init__()
        self.register_buffer("values", torch.zeros(count, width))
        self.register_buffer("momentum", torch.zeros(count, width))
        self.register_buffer("variance", torch.zeros(count, 1))
        self.register_buffer("updates", torch.zeros(count, 1))

    @torch.no_grad()
    def update(self, rows: Tensor, gradients: Tensor, learning_rate: float) -> None:
        updates = self.updates[rows] + 1
        momentum = self.momentum.index_select(0, rows).lerp_(gradients, 1 - BETAS[0])
        squares = gradients.square().mean(dim=1, keepdim=True)
        variance = self.variance[rows].lerp_(squares, 1 - BETAS[1])
        self.updates.index_copy_(0, rows, updates)
        self.momentum.index_copy_(0, rows, momentum)
        self.variance.index_copy_(0, rows, variance)
        scale = (variance / (1 - BETAS[1] ** updates)).sqrt_().add_(1e-8)
        step = momentum.mul_(-learning_rate / (scale * (1 - BETAS[0] ** updates)))
        self.values.index_copy_(0, rows, step.add_(self.values.index_select(0, rows)))


class ItemTable:
    """Rows are the bundle's: warm items in trie order, then cold ones."""

    def __init__(
        self, network: Network, embeddings: Floats, fields: Ints, codes: Ints, early: Ints | None
    ) -> None:
        """The embeddings are scaled to suit the `early` rows, or else as the network has it."""
        self._projection = projection = network.projection
        device = projection.mean.device
        raw = torch.from_numpy(embeddings)
        if early is not None:
            projection.fit_scaling(raw[early[:: -(-len(early) // SCALING_SAMPLE)]].to(device))
        self.scaled = torch.cat([projection.scale(block.to(device)) for block in raw.split(BLOCK)])
        self.fields = torch.from_numpy(fields).to(device)
        self.codes = torch.from_numpy(codes).to(device)
        count = len(codes) if network.config.item_residual else 0
        self.residuals = Residuals(count, network.config.width).to(device)

    def start_residuals(self, joining: Mask, log: Log, rng: np.random.Generator) -> None:
        """Give items that have no text a place among those that they occur with.

        From zero they would all be one point, which their few events can't pull apart.
        """
        values = self.residuals.values
        if not joining.any():
            return
        own = self.current_vectors(torch.arange(len(values), device=values.device)).cpu().numpy()
        own[joining] = rng.standard_normal((joining.sum(), own.shape[1]), np.float32)
        blended = blend_neighbours(unit_rows(own), log, NEIGHBOUR_WEIGHT, fixed=~joining)
        values[np.flatnonzero(joining)] = torch.from_numpy(blended[joining]).to(values)

    def residuals_of(self, rows: Tensor) -> Tensor | None:
        return self.residuals.values.index_select(0, rows) if len(self.residuals.values) else None

    def vectors(self, rows: Tensor, residuals: Tensor | None) -> Tensor:
        vectors: Tensor = self._projection(self.scaled.index_select(0, rows), self.fields[rows])
        return vectors.float() if residuals is None else vectors + residuals

    @torch.no_grad()
    def current_vectors(self, rows: Tensor) -> Tensor:
        return torch.cat(
            [self.vectors(part, self.residuals_of(part)) for part in rows.split(BLOCK)]
        )
