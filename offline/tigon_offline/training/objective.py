"""The joint loss: the dense head's cosine softmax, and the SID head's log-likelihood."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tigon_models.arrays import Floats, Ints
from tigon_models.networks.base import MASKED, Encoded, Histories, Network
from tigon_models.networks.generator import Generator
from tigon_models.networks.t5 import T5Network
from tigon_offline.training.batches import Batch
from tigon_offline.training.items import ItemTable
from tigon_offline.training.softmax import cross_entropy

SHAPE_STEP = 256  # few distinct shapes let the matrix library reuse its kernels


@dataclass(frozen=True)
class SampledClasses:
    """The items that a step projects, once each. They are the dense softmax's classes too."""

    rows: Ints  # sorted
    bias: Floats  # the logQ correction, for each one's chance of being here; MASKED if no class


class NegativeSampler:
    def __init__(self, counts: Ints, negatives: int | None, correction: float) -> None:
        """`counts` has each row's training events, or 0 to keep it out of the softmax."""
        self._shares = counts / counts.sum()
        self._classes = np.flatnonzero(counts)
        self._negatives = negatives
        self._correction = correction

    def classes(self, batch: Batch, rng: np.random.Generator) -> SampledClasses:
        own = np.concatenate([batch.lines.rows, batch.targets])
        if self._negatives is None or self._negatives >= len(self._classes):
            rows, missed = np.union1d(own, self._classes), 0.0
        else:
            drawn = self._classes[rng.integers(len(self._classes), size=self._negatives)]
            rows, missed = np.union1d(own, drawn), np.exp(-self._negatives / len(self._classes))
        shares = self._shares[rows]
        windows = batch.segments.max(axis=1).sum()
        events = len(batch.lines.rows) * (1 + windows / np.count_nonzero(batch.segments))
        chances = 1 - missed * np.exp(-shares * events)
        bias = np.where(shares > 0, -np.log(np.maximum(chances, 1e-12)) * self._correction, MASKED)
        return SampledClasses(rows, bias.astype(np.float32))


def encode_batch(
    network: Network, items: ItemTable, batch: Batch, rows: Ints, vectors: Tensor
) -> Encoded:
    """Encode a batch, given the vectors of the sorted `rows`, which cover its items."""

    def tensor(array: Ints | Floats) -> Tensor:
        return torch.from_numpy(array).to(vectors.device, non_blocking=True)

    lines, shape = batch.lines, batch.segments.shape
    inputs = vectors.index_select(0, tensor(rows.searchsorted(lines.rows)))
    if network.type_vectors is not None:
        inputs = inputs + network.type_vectors.index_select(0, tensor(lines.types))
    pooled = inputs.new_zeros(batch.segments.size, inputs.shape[1])
    pooled.index_add_(0, tensor(lines.positions), inputs * tensor(lines.shares()[:, None]))
    histories = Histories(
        pooled.unflatten(0, shape),
        items.codes[tensor(lines.row_grid(shape))],
        *map(tensor, (batch.gaps, batch.segments, batch.request)),
    )
    return network.encode(histories, batch.every_position)


class Objective(nn.Module):
    def __init__(self, generator: Generator, items: ItemTable, *, masks_seen: bool) -> None:
        super().__init__()
        self.generator = generator
        self._items = items
        self._masks_seen = masks_seen

    def forward(
        self, batch: Batch, classes: SampledClasses, residuals: Tensor | None
    ) -> dict[str, Tensor]:
        """Return each head's mean loss. `residuals` are those of `classes.rows`."""
        network, device = self.generator.network, self._items.codes.device
        config = network.config

        def tensor(array: Ints | Floats) -> Tensor:
            return torch.from_numpy(array).to(device, non_blocking=True)

        padding = -len(classes.rows) % SHAPE_STEP
        rows = tensor(np.pad(classes.rows, (0, padding)))
        if residuals is not None:
            residuals = nn.functional.pad(residuals, (0, 0, 0, padding))
        if config.text_input or config.dense_head:
            vectors = self._items.vectors(rows, residuals)
        else:
            vectors = torch.zeros(len(rows), config.width, device=device)
        encoded = encode_batch(network, self._items, batch, classes.rows, vectors)
        weights = tensor(batch.weights / (batch.weights.sum() or 1))
        predictions, targets = tensor(batch.predictions), tensor(batch.targets)

        losses = {}
        if config.dense_head:
            banned = None
            if self._masks_seen:
                askers, seen = batch.seen()
                banned = tensor(askers), tensor(classes.rows.searchsorted(seen))
            losses["dense"] = cross_entropy(
                encoded.query.float() / config.temperature,
                normalize(vectors, dim=1),
                tensor(np.pad(classes.bias, (0, padding), constant_values=MASKED)),
                (predictions, tensor(classes.rows.searchsorted(batch.targets))),
                weights,
                banned,
            )
        if config.sid_head:
            losses["sid"] = self._sid_loss(encoded, predictions, targets, weights)
        return losses

    def _sid_loss(
        self, encoded: Encoded, predictions: Tensor, targets: Tensor, weights: Tensor
    ) -> Tensor:
        """Each target is decoded alone, so baskets are sampled, to one target a prediction."""
        _, memory, bias = encoded
        network = self.generator.network
        if network.config.detach_sid_head:
            memory = memory.detach()
        if isinstance(network, T5Network):  # whose batches have one target a prediction
            return -(
                network.log_likelihood(memory, bias, self._items.codes[targets]) * weights
            ).sum()
        if len(targets) > (most := len(memory)):
            drawn = torch.multinomial(weights, most, replacement=True)
            predictions, targets = predictions[drawn], targets[drawn]
            weights = weights.new_full((most,), 1 / most)
        padding = 0, most - len(targets)
        predictions, targets, weights = (
            nn.functional.pad(each, padding) for each in (predictions, targets, weights)
        )
        scores = self.generator.score(
            memory.index_select(0, predictions), bias[predictions], targets[:, None]
        )
        return -(scores[:, 0] * weights).sum()
