"""The joint loss: the dense head's cosine softmax, and the SID head's log-likelihood."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from tigon_models.arrays import Floats, Ints
from tigon_models.networks.base import MASKED, Encoded, Histories, Network
from tigon_models.networks.generator import Generator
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
    def __init__(self, counts: Ints, negatives: int | None) -> None:
        """`counts` has each row's training events, or 0 to keep it out of the softmax."""
        self._shares = counts / counts.sum()
        self._classes = np.flatnonzero(counts)
        self._negatives = negatives

    def classes(self, batch: Batch, rng: np.random.Generator) -> SampledClasses:
        own = np.concatenate([batch.items.ravel(), batch.targets])
        if self._negatives is None or self._negatives >= len(self._classes):
            rows, missed = np.union1d(own, self._classes), 0.0
        else:
            drawn = self._classes[rng.integers(len(self._classes), size=self._negatives)]
            rows, missed = np.union1d(own, drawn), np.exp(-self._negatives / len(self._classes))
        shares = self._shares[rows]
        events = np.count_nonzero(batch.segments) + batch.segments.max(axis=1).sum()
        chances = 1 - missed * np.exp(-shares * events)
        bias = np.where(shares > 0, -np.log(np.maximum(chances, 1e-12)), MASKED)
        return SampledClasses(rows, bias.astype(np.float32))


def encode_batch(
    network: Network, items: ItemTable, batch: Batch, rows: Ints, vectors: Tensor
) -> Encoded:
    """Encode a batch, given the vectors of the sorted `rows`, which cover its items."""

    def tensor(array: Ints) -> Tensor:
        return torch.from_numpy(array).to(vectors.device)

    inputs = vectors.index_select(0, tensor(rows.searchsorted(batch.items.ravel())))
    histories = Histories(
        inputs.unflatten(0, batch.items.shape),
        items.codes[tensor(batch.items)],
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
            return torch.from_numpy(array).to(device)

        padding = -len(classes.rows) % SHAPE_STEP
        rows = tensor(np.pad(classes.rows, (0, padding)))
        if residuals is not None:
            residuals = nn.functional.pad(residuals, (0, 0, 0, padding))
        if config.text_input or config.dense_head:
            vectors = self._items.vectors(rows, residuals)
        else:
            vectors = torch.zeros(len(rows), config.width, device=device)
        encoded = encode_batch(network, self._items, batch, classes.rows, vectors)
        weights = tensor(batch.weights / max(batch.weights.sum(), 1))

        losses = {}
        if config.dense_head:
            banned = None
            if self._masks_seen:
                predictions, seen = batch.seen()
                banned = tensor(predictions), tensor(classes.rows.searchsorted(seen))
            losses["dense"] = cross_entropy(
                encoded.query.float() / config.temperature,
                normalize(vectors, dim=1),
                tensor(np.pad(classes.bias, (0, padding), constant_values=MASKED)),
                tensor(classes.rows.searchsorted(batch.targets)),
                weights,
                banned,
            )
        if config.sid_head:
            memory = encoded.memory.detach() if config.detach_sid_head else encoded.memory
            scores = self.generator.score(
                memory, encoded.memory_bias, tensor(batch.targets)[:, None]
            )
            losses["sid"] = -(scores[:, 0] * weights).sum()
        return losses
