"""Globally aligned orthogonal quantization (ChronoSID, section 4.2)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import scipy  # loads `optimize` on first use, which spares an update half a second

from tigon_models.arrays import Floats, Ints, unit_rows
from tigon_models.semantic_ids.quantizers import TreeQuantizer
from tigon_offline.config.tokenizer import TokenizerConfig
from tigon_offline.tokenizers.clustering import capped_kmeans, equal_shares, members_of


def fit_gaoq(
    vectors: Floats,
    sizes: tuple[int, ...],
    config: TokenizerConfig,
    rng: np.random.Generator,
    on_progress: Callable[[float], None],
) -> tuple[TreeQuantizer, Ints]:
    """Return the quantizer for new items, and these items' unique codes: [items, 3]."""
    items, width = vectors.shape
    b1, b2 = min(sizes[0], items), sizes[1]
    clusters, first = capped_kmeans(vectors, equal_shares(items, b1), config.kmeans_iterations, rng)

    splits = []
    for cluster, members in members_of(first).items():
        on_progress(0.5 + 0.4 * cluster / b1)
        splits.append((cluster, members, *_split(vectors[members], b2, config, rng)))
    residuals = [centroids - clusters[cluster] for cluster, _, centroids, _ in splits]
    aligned = align(residuals, b2, config.anchor_rounds, rng)
    subclusters = np.zeros((b1, b2, width), dtype=np.float32)
    second = np.empty_like(first)
    for (cluster, members, centroids, labels), codes in zip(splits, aligned, strict=True):
        subclusters[cluster, codes] = centroids
        second[members] = codes[labels]

    prefixes = members_of(first * b2 + second)
    residuals = [vectors[rows] - subclusters[divmod(key, b2)] for key, rows in prefixes.items()]
    aligned = align(residuals, max(map(len, residuals)), config.anchor_rounds, rng)
    third = np.empty_like(first)
    third[np.concatenate(list(prefixes.values()))] = np.concatenate(aligned)

    occupied = np.zeros((b1, b2), dtype=np.bool_)
    occupied[first, second] = True
    return TreeQuantizer(clusters, subclusters, occupied), np.stack([first, second, third], axis=1)


def _split(
    points: Floats, b2: int, config: TokenizerConfig, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Split a cluster into up to b2 sub-clusters, none empty. Return centroids and labels."""
    count = min(b2, len(points))
    if config.balance_second_level:
        capacities = equal_shares(len(points), count)
    else:
        capacities = np.full(count, config.max_per_prefix)
    centroids, labels = capped_kmeans(points, capacities, config.kmeans_iterations, rng)
    used, labels = np.unique(labels, return_inverse=True)
    return centroids[used], labels


def align(
    residuals: Sequence[Floats], count: int, rounds: int, rng: np.random.Generator
) -> list[Ints]:
    """Match each group's residuals to the same `count` anchors, and return their codes.

    A random anchor is nearly orthogonal to every residual, so its code means little. Each round
    turns the anchors, as a whole, to where they fit their matches best (orthogonal Procrustes).
    """
    anchors = orthogonal_anchors(count, residuals[0].shape[1], rng)
    codes = [match_to_anchors(group, anchors) for group in residuals]
    for _ in range(rounds):
        for group, matched in zip(residuals, codes, strict=True):
            anchors[matched] += unit_rows(group)
        left, _, right = np.linalg.svd(anchors, full_matrices=False)
        anchors = left @ right
        codes = [match_to_anchors(group, anchors) for group in residuals]
    return codes


def orthogonal_anchors(count: int, width: int, rng: np.random.Generator) -> Floats:
    """Return rows of a random orthonormal matrix (equation 18): [count, width].

    Only `width` rows can be orthogonal, so any more come from further random matrices.
    """
    shape = (math.ceil(count / width), width, min(count, width))
    bases = np.linalg.qr(rng.standard_normal(shape)).Q
    return bases.transpose(0, 2, 1).reshape(-1, width)[:count].astype(np.float32)


def match_to_anchors(residuals: Floats, anchors: Floats) -> Ints:
    """Give each residual its own anchor, with the highest total cosine (equation 20)."""
    _, codes = scipy.optimize.linear_sum_assignment(unit_rows(residuals) @ anchors.T, maximize=True)
    return np.asarray(codes, dtype=np.int64)
