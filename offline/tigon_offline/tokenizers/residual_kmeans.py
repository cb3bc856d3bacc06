"""Residual k-means: the default quantizer, which needs no gradient steps."""

from collections.abc import Callable

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.semantic_ids.quantizers import ResidualQuantizer, nearest
from tigon_offline.tokenizers.clustering import kmeans

SAMPLE_PER_CODE = 256


def fit_residual_kmeans(
    vectors: Floats,
    sizes: tuple[int, ...],
    iterations: int,
    rng: np.random.Generator,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> ResidualQuantizer:
    """Fit each level to what the levels before it left, on a sample of a large catalogue."""
    residuals = vectors[rng.permutation(len(vectors))[: SAMPLE_PER_CODE * max(sizes)]]
    codebooks = []
    for size in sizes:
        codebook = kmeans(residuals, min(size, len(residuals)), iterations, rng)
        residuals -= codebook[nearest(residuals, codebook)]
        codebooks.append(codebook)
        on_progress(len(codebooks) / len(sizes))
    return ResidualQuantizer(tuple(codebooks))
