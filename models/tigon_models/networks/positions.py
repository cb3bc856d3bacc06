"""How events fill a network's positions. This happens outside its graph, and needs no torch."""

from typing import NamedTuple

import numpy as np

from tigon_models.arrays import Floats, Ints


class Lines(NamedTuple):
    """The events of a batch of histories. Those of a basket may share a position."""

    rows: Ints  # [lines]
    types: Ints  # [lines], as tokens
    positions: Ints  # [lines], rising, in the flattened [sequences, positions]

    def shares(self) -> Floats:
        """Each line's weight in its position: unrelated lines then add up to one line's length."""
        return np.asarray(np.bincount(self.positions)[self.positions] ** -0.5, dtype=np.float32)

    def row_grid(self, shape: tuple[int, ...]) -> Ints:
        """The row at each position, for a network that reads codes and so pools nothing."""
        grid = np.zeros(shape, dtype=np.int64)
        grid.ravel()[self.positions] = self.rows
        return grid

    def pool(self, vectors: Floats, type_vectors: Floats | None, shape: tuple[int, ...]) -> Floats:
        """Return each position's input from its lines' item vectors: [*shape, width]."""
        if type_vectors is not None:
            vectors = vectors + type_vectors[self.types]
        pooled = np.zeros((shape[0] * shape[1], vectors.shape[1]), dtype=np.float32)
        if not np.count_nonzero(self.positions[1:] == self.positions[:-1]):
            pooled[self.positions] = vectors
        else:
            positions, starts = np.unique(self.positions, return_index=True)
            pooled[positions] = np.add.reduceat(vectors * self.shares()[:, None], starts)
        return pooled.reshape(*shape, -1)
