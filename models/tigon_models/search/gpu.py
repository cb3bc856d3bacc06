"""Dense search on a GPU, where comparing a query with every item is quick."""

import logging
from typing import Any

from tigon_models.arrays import Floats, Ints
from tigon_models.search.approximate import SHORTLIST_MARGIN

LONGEST_SHORTLIST = 2048  # FAISS's limit on a GPU
# By default each index, in each worker, would reserve up to 1.5 GiB. One query needs little.
SCRATCH_BYTES = 64 << 20

logger = logging.getLogger("tigon")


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
    """Copy the vectors to the first GPU, unless it is full or this FAISS has no CUDA."""
    import faiss

    if not faiss.get_num_gpus():
        return None
    flat = faiss.IndexFlatIP(vectors.shape[1])
    try:
        resources = faiss.StandardGpuResources()
        resources.setTempMemory(SCRATCH_BYTES)
        return FlatSearch(faiss.index_cpu_to_gpu(resources, 0, flat), vectors)
    except RuntimeError as error:
        logger.warning("FAISS can't use the GPU: %s", " ".join(str(error).split()))
        return None
