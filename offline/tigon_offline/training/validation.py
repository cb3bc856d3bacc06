"""A quick look at validation events while the weights are still changing."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from tigon_models.arrays import Floats, Ints
from tigon_models.networks.base import MASKED, Encoded
from tigon_models.networks.gaps import UNKNOWN
from tigon_models.networks.generator import Generator
from tigon_offline.training.batches import Batch, Examples
from tigon_offline.training.items import ItemTable
from tigon_offline.training.objective import encode_batch

MAX_NEGATIVES = 30_000
BATCH_SIZE = 128


@dataclass(frozen=True)
class Validator:
    generator: Generator
    items: ItemTable
    examples: Examples  # of the whole log
    rows: Ints  # the items that the first phase knows
    excludes_seen: bool

    def negatives(self) -> Ints:
        """The items that a target is ranked against: all, or an even sample of very many."""
        return self.rows[:: -(-len(self.rows) // MAX_NEGATIVES)]

    def unit_vectors(self, rows: Ints) -> Tensor:
        return normalize(self.items.current_vectors(self._tensor(rows)), dim=1)

    def encode(self, events: Ints) -> Iterator[tuple[Batch, Encoded]]:
        """Encode each event's history, with `now` withheld."""
        for start in range(0, len(events), BATCH_SIZE):
            batch = self.examples.batch(events[start : start + BATCH_SIZE])
            batch = replace(batch, request=np.full_like(batch.request, UNKNOWN))
            rows = np.unique(batch.lines.rows)
            vectors = self.items.current_vectors(self._tensor(rows))
            yield batch, encode_batch(self.generator.network, self.items, batch, rows, vectors)

    def cosines(self, batch: Batch, encoded: Encoded, rows: Ints, unit_vectors: Tensor) -> Tensor:
        """Return [events, rows], with MASKED for what a list would exclude. `rows` is sorted."""
        cosines = encoded.query.float() @ unit_vectors.T
        if self.excludes_seen:
            predictions, seen = batch.seen()
            columns = np.minimum(rows.searchsorted(seen), len(rows) - 1)
            found = rows[columns] == seen
            cosines[self._tensor(predictions[found]), self._tensor(columns[found])] = MASKED
        return cosines

    @torch.no_grad()
    def quality(self, events: Ints) -> Floats:
        """Score each event, whose item is warm: by its NDCG at any depth, or its likelihood."""
        scores = []
        negatives = self.negatives()
        dense = self.generator.network.config.dense_head
        unit_vectors = self.unit_vectors(negatives) if dense else None
        for batch, encoded in self.encode(events):
            if unit_vectors is None:
                targets = self._tensor(batch.targets)[:, None]
                scores.append(self.generator.score(*encoded[1:], targets)[:, 0])
            else:
                own = (encoded.query * self.unit_vectors(batch.targets)).sum(dim=1, keepdim=True)
                cosines = self.cosines(batch, encoded, negatives, unit_vectors)
                ranks = (cosines > own + 1e-5).sum(dim=1)
                scores.append(1 / torch.log2(ranks + 2))
        return torch.cat(scores).cpu().numpy()

    def _tensor(self, array: Ints) -> Tensor:
        return torch.from_numpy(array).to(self.items.codes.device)
