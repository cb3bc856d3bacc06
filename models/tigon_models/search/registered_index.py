"""Dense search over registered items, which come and go while requests are answered."""

import logging
import threading

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.search.approximate import ApproximateIndex
from tigon_models.search.vector_index import VectorIndex

EXACT_COLD_LIMIT = 10_000
UNINDEXED_LIMIT = 1000

logger = logging.getLogger("tigon")


class RegisteredIndex(VectorIndex):
    """Changed rows are searched exactly until a background thread has indexed them."""

    def __init__(self, first_row: int, sample_queries: Floats, lock: threading.RLock) -> None:
        super().__init__(first_row, sample_queries[:0])
        self._sample_queries = sample_queries
        self._lock = lock
        self._builder: threading.Thread | None = None
        self._changed_meanwhile = self.unindexed

    def update(self, vectors: Floats, changed_rows: list[int]) -> None:
        """Take note of new vectors. The caller holds the lock."""
        self.vectors = vectors
        changed = np.array(changed_rows, dtype=np.int64) - self.first_row
        if self.approximate:
            self.unindexed = np.union1d(self.unindexed, changed)
        if self._builder:
            self._changed_meanwhile = np.union1d(self._changed_meanwhile, changed)
        elif len(vectors) > EXACT_COLD_LIMIT and (
            self.approximate is None or len(self.unindexed) > UNINDEXED_LIMIT
        ):
            self._changed_meanwhile = changed[:0]
            self._builder = threading.Thread(target=self._build, args=[vectors], name="cold-index")
            self._builder.start()

    def wait(self) -> None:
        """Return once no index is being built."""
        while builder := self._builder:
            builder.join()

    def _build(self, vectors: Floats) -> None:
        try:
            built = ApproximateIndex.build(vectors.copy(), self._sample_queries)
        except Exception:
            logger.exception("the cold set could not be indexed, so it is searched exactly")
            self._builder = None
            return
        with self._lock:
            self.approximate, self.unindexed = built, self._changed_meanwhile
            self._builder = None
            self.update(self.vectors, [])
