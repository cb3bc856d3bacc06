"""A FAISS index that shortlists the nearest of many vectors."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints

WANTED_RECALL = 0.975  # of the exact top 10, on queries that the model really makes
SHORTLIST_FACTOR, SHORTLIST_MARGIN = 2, 48
POINTS_PER_LIST = 40
BLOCK = 65536


class ApproximateIndex:
    """Inverted lists of 4-bit product codes. It is never changed once built."""

    def __init__(self, index: Any) -> None:
        self._index = index

    @classmethod
    def build(
        cls, vectors: Floats, sample_queries: Floats, threads: int = 1, *, gpu: bool = False
    ) -> Self:
        """Index unit vectors, and probe as few lists as keep WANTED_RECALL."""
        import faiss

        faiss.omp_set_num_threads(threads)
        count, width = vectors.shape
        lists = max(1, min(int(2 * math.sqrt(count)), count // POINTS_PER_LIST))
        parts = width // 2 if width % 2 == 0 else width
        index = faiss.index_factory(width, f"IVF{lists},PQ{parts}x4fsr", faiss.METRIC_INNER_PRODUCT)
        index.cp.niter, index.cp.spherical = 10, True
        index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1
        if gpu and faiss.get_num_gpus():
            assigner = faiss.index_cpu_to_all_gpus(faiss.IndexFlatIP(width))
            index.clustering_index = assigner
        sample = np.random.default_rng(0).permutation(count)[: lists * POINTS_PER_LIST]
        index.train(vectors[np.sort(sample)])
        index.clustering_index = None
        for start in range(0, count, BLOCK):
            index.add(vectors[start : start + BLOCK])

        built = cls(index)
        tenth_best = _tenth_best(vectors, sample_queries)
        while index.nprobe < lists:
            found = [
                min(10, int((vectors[built.shortlist(query, 10)] @ query >= floor - 1e-6).sum()))
                for query, floor in zip(sample_queries, tenth_best, strict=True)
            ]
            if np.mean(found) >= 10 * WANTED_RECALL:
                break
            index.nprobe = min(lists, math.ceil(index.nprobe * 1.3))
        return built

    def shortlist(self, query: Floats, count: int, *, effort: int = 1) -> Ints:
        """Return rows among which the `count` nearest probably are, in no useful order."""
        import faiss

        size = (count * SHORTLIST_FACTOR + SHORTLIST_MARGIN) * effort
        # Asked to probe more lists than there are, FAISS's fast scan returns arbitrary rows.
        probes = min(self._index.nprobe * effort, self._index.nlist)
        wider = faiss.SearchParametersIVF(nprobe=probes) if effort > 1 else None
        rows: Ints = self._index.search(query[None], size, params=wider)[1][0]
        return rows[rows >= 0]

    def to_array(self) -> NDArray[np.uint8]:
        import faiss

        return np.asarray(faiss.serialize_index(self._index), dtype=np.uint8)

    @classmethod
    def from_array(cls, array: NDArray[np.uint8]) -> "ApproximateIndex":
        import faiss

        faiss.omp_set_num_threads(1)
        return cls(faiss.deserialize_index(array))


def _tenth_best(vectors: Floats, queries: Floats) -> Floats:
    best = np.full((len(queries), 10), -np.inf, dtype=np.float32)
    for start in range(0, len(vectors), BLOCK):
        scores = np.concatenate([best, queries @ vectors[start : start + BLOCK].T], axis=1)
        best = np.partition(scores, -10, axis=1)[:, -10:]
    return np.asarray(best.min(axis=1))
