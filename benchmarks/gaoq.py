"""Time a quantizer on a large simulated catalogue: python -m benchmarks.gaoq

The baseline is one plain FAISS k-means with as many clusters as the quantizer's first level.
"""

import argparse
import time

import numpy as np
import polars as pl
import torch

from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.data.dataset import Log
from tigon_offline.tokenizers.clustering import kmeans
from tigon_offline.tokenizers.fit import fit_tokenizer


def simulate_embeddings(items: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Noisy points around a thousand topics of very unequal size."""
    topics = rng.standard_normal((1000, width), dtype=np.float32)
    weights = 1 / np.arange(1, len(topics) + 1)
    embeddings = rng.standard_normal((items, width), dtype=np.float32)
    for block in np.array_split(embeddings, 100):
        block += topics[rng.choice(len(topics), len(block), p=weights / weights.sum())]
    return embeddings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=150_000)
    parser.add_argument("--width", type=int, default=640)
    parser.add_argument("--kind", choices=["gaoq", "kmeans", "rqvae"], default="gaoq")
    options = parser.parse_args()
    rng = np.random.default_rng(0)
    embeddings = simulate_embeddings(options.items, options.width, rng)
    config = TokenizerConfig(kind=options.kind)
    nothing = np.zeros(0, dtype=np.int64)

    wall, cpu = time.perf_counter(), time.process_time()
    ids = fit_tokenizer(
        config,
        embeddings=embeddings,
        fields=np.zeros((options.items, 0), dtype=np.int64),
        field_sizes=(),
        warm=np.ones(options.items, dtype=bool),
        log=Log(pl.Series(dtype=pl.String), np.zeros(1, dtype=np.int64), nothing, nothing),
        seed=0,
        device=torch.device("cpu"),
    )
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu

    started = time.process_time()
    kmeans(embeddings, ids.sizes[0], config.kmeans_iterations, rng)
    baseline = time.process_time() - started

    print(f"{options.kind}: {options.items:,} simulated items of width {options.width}")
    print(f"sizes {ids.sizes}, {len(np.unique(ids.codes, axis=0)):,} distinct semantic IDs")
    print(f"{cpu:.1f} CPU seconds, {wall:.1f} s elapsed")
    print(f"{cpu / baseline:.1f} times one plain k-means ({baseline:.1f} CPU seconds)")


if __name__ == "__main__":
    main()
