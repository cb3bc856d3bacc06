"""An item's vector from its content alone, which is all that a new item has."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from tigon_models.attributes import UNKNOWN_FIELD_VALUE
from tigon_models.networks.architecture import Dimensions, NetworkConfig
from tigon_models.networks.dropout import Dropout

WHITENED_WIDTH = 256
ROUNDING = 1e-9  # a variance this far below the largest is no more than that


class ResidualMlp(nn.Module):
    """LIGER's text projection."""

    def __init__(self, inputs: int, hidden: tuple[int, ...], outputs: int, dropout: float) -> None:
        super().__init__()
        widths = inputs, *hidden
        steps = list(pairwise(widths))
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Linear(a, b), nn.LayerNorm(b), nn.ReLU(), Dropout(dropout))
            for a, b in steps
        )
        self.shortcuts = nn.ModuleList(nn.Linear(a, b, bias=False) for a, b in steps)
        self.output = nn.Linear(widths[-1], outputs)

    def forward(self, values: Tensor) -> Tensor:
        for block, shortcut in zip(self.blocks, self.shortcuts, strict=True):
            values = block(values) + shortcut(values)
        projected: Tensor = self.output(values)
        return projected


class ItemProjection(nn.Module):
    mean: Tensor
    basis: Tensor

    def __init__(self, config: NetworkConfig, dimensions: Dimensions) -> None:
        super().__init__()
        raw = dimensions.embedding_width
        self.whitens = config.projection == "linear"
        self.width = min(raw, WHITENED_WIDTH) if self.whitens else raw
        self.register_buffer("mean", torch.zeros(raw))
        self.register_buffer("basis", torch.eye(raw, self.width))
        self.text: nn.Module = (
            nn.Linear(self.width, config.width)
            if self.whitens
            else ResidualMlp(self.width, config.projection_widths, config.width, config.dropout)
        )
        if isinstance(self.text, nn.Linear):
            nn.init.normal_(self.text.weight, std=config.width**-0.5)
            nn.init.normal_(self.text.bias, std=0.01)  # an item without text still has a direction
        sizes = dimensions.field_sizes if config.field_input else ()
        self.fields = nn.ModuleList(
            nn.Embedding(size, config.width, padding_idx=UNKNOWN_FIELD_VALUE) for size in sizes
        )
        for table in self.fields.parameters():
            nn.init.zeros_(table)

    @torch.no_grad()
    def fit_scaling(self, embeddings: Tensor) -> None:
        """Half-whiten for the linear map, standardise for the MLP: [items, embedding_width].

        Directions in which these items don't vary are dropped. Training says nothing about them,
        and scaled up they would be most of a new item's vector.
        """
        embeddings = embeddings[embeddings.any(dim=1)].double()
        if len(embeddings) < 2:
            return
        self.mean.copy_(embeddings.mean(dim=0))
        centred = embeddings - self.mean
        if not self.whitens:
            deviations = centred.std(dim=0)
            self.basis.copy_(torch.diag((deviations > 0) / deviations.clamp(min=1e-6)))
            return
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
        variances, axes = variances.flip(0)[: self.width], axes.flip(1)[:, : self.width]
        basis = axes / variances.clamp(min=float(variances[0]) * 1e-4 + 1e-12) ** 0.25
        basis *= variances > variances[0] * ROUNDING
        self.basis.copy_(basis / (centred @ basis).norm(dim=1).mean().clamp(min=1e-6))

    def scale(self, embeddings: Tensor) -> Tensor:
        """The fixed first step. An item without text stays at zero, which is the average item."""
        has_text = embeddings.abs().sum(dim=-1, keepdim=True).sign()
        return ((embeddings - self.mean) * has_text) @ self.basis

    def forward(self, scaled: Tensor, fields: Tensor) -> Tensor:
        """[items, scaled width], [items, fields] -> [items, width]."""
        vectors: Tensor = self.text(scaled)
        for column, table in enumerate(self.fields):
            vectors = vectors + table(fields[:, column])
        return vectors

    def place(self, embeddings: Tensor, fields: Tensor) -> tuple[Tensor, Tensor]:
        """Return the vectors and the scaled embeddings of items that were never trained on."""
        scaled = self.scale(embeddings)
        return self(scaled, fields), scaled
