"""Dense search on a GPU, where comparing a query with every item is quick."""

from typing import Any

from tigon_models.arrays import Floats, Ints
from tigon_models.search.approximate import SHORTLIST_MARGIN

LONGEST_SHORTLIST = 2048  # FAISS's limit on a GPU


class FlatSearch:
    """Shortlists as `ApproximateIndex` does. On a GPU, even readers must take turns."""

    def __init__(self, index: Any, vectors: Floats) -> None:
        self._index = index
        index.add(vectors)

    def shortlist(self, query: Floats, count: int, *, effort: int = 1) -> Ints:
        size = min((count + SHORTLIST_MARGIN) * effort, LONGEST_SHORTLIST)
        rows: Ints = self._index.search(query[None], size)[1][0]
        return rows[rows >= 0]


def gpu_search(vectors: Floats) -> FlatSearch | None:
    """Copy the vectors to the first GPU, unless this FAISS was built without CUDA."""
    import faiss

    if not faiss.get_num_gpus():
        return None
    flat = faiss.IndexFlatIP(vectors.shape[1])
    return FlatSearch(faiss.index_cpu_to_gpu(faiss.StandardGpuResources(), 0, flat), vectors)
