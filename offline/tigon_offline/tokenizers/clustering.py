"""K-means, plain and with a limit on each cluster's size."""

import numpy as np
from scipy.sparse import csr_array

from tigon_models.arrays import Floats, Ints, unit_rows
from tigon_models.semantic_ids.quantizers import nearest, relative_distances


def kmeans(points: Floats, count: int, iterations: int, rng: np.random.Generator) -> Floats:
    """Return `count` centroids, for at least as many points: [count, width]."""
    centroids = _first_centroids(points, count, rng)
    for _ in range(iterations):
        labels = nearest(points, centroids)
        sizes = _move_to_means(centroids, points, labels)
        if len(unused := np.flatnonzero(sizes == 0)):
            # They start again at the points that are furthest from their centroids.
            errors = np.square(points - centroids[labels]).sum(axis=1)
            centroids[unused] = points[errors.argsort()[-len(unused) :]]
    return centroids


def capped_kmeans(
    points: Floats, capacities: Ints, iterations: int, rng: np.random.Generator
) -> tuple[Floats, Ints]:
    """Cluster with at most `capacities[c]` points in cluster c. Return centroids and labels."""
    count = len(capacities)
    centroids = _first_centroids(points, count, rng)
    labels = np.full(len(points), -1)
    for _ in range(iterations):
        previous, labels = labels, assign(relative_distances(points, centroids), capacities)
        if np.array_equal(previous, labels):
            break
        _move_to_means(centroids, points, labels)
    return centroids, labels


def _move_to_means(centroids: Floats, points: Floats, labels: Ints) -> Ints:
    """Move each centroid that has points to their mean, and return how many each has."""
    sizes = np.bincount(labels, minlength=len(centroids))
    shares = (1 / sizes[labels]).astype(np.float32)
    averaging = csr_array((shares, (labels, np.arange(len(points)))), (len(sizes), len(points)))
    centroids[sizes > 0] = (averaging @ points)[sizes > 0]
    return sizes


def _first_centroids(points: Floats, count: int, rng: np.random.Generator) -> Floats:
    """Start equally far from the mean, in directions that k-means++ spreads out.

    In many dimensions, a centroid that starts at a point is far from all others and stays alone.
    """
    mean = points.mean(axis=0)
    unit_vectors = unit_rows(points[rng.permutation(len(points))[: 16 * count]] - mean)
    chosen = np.empty(count, dtype=np.int64)
    distances = np.full(len(unit_vectors), np.inf)
    weights = np.ones(len(unit_vectors))
    for cluster in range(count):
        chosen[cluster] = rng.choice(len(unit_vectors), p=weights / weights.sum())
        offsets = unit_vectors - unit_vectors[chosen[cluster]]
        distances = np.minimum(distances, np.einsum("pw,pw->p", offsets, offsets))
        weights = distances + 1e-12  # all may be zero
    return np.asarray(mean + unit_vectors[chosen], dtype=np.float32)


def equal_shares(points: int, clusters: int) -> Ints:
    """Return the capacities of balanced k-means, which differ by one at most: [clusters]."""
    return (points + np.arange(clusters)[::-1]) // clusters


def assign(distances: Floats, capacities: Ints) -> Ints:
    """Give each point a cluster that has room: [points, clusters] -> [points].

    In each round the waiting points ask for their nearest open cluster. A cluster with too little
    room takes those that would lose most by going to their second choice.
    """
    labels = np.empty(len(distances), dtype=np.int64)
    room = capacities.copy()
    waiting = np.arange(len(distances))
    while len(waiting):
        offers = distances[waiting]
        offers[:, room == 0] = np.inf
        rows, choices = np.arange(len(waiting)), offers.argmin(axis=1)
        best = offers[rows, choices]
        offers[rows, choices] = np.inf
        taken = ranks_within(choices, best - offers.min(axis=1)) < room[choices]
        labels[waiting[taken]] = choices[taken]
        room -= np.bincount(choices[taken], minlength=len(room))
        waiting = waiting[~taken]
    return labels


def ranks_within(groups: Ints, keys: Floats | Ints) -> Ints:
    """Number each group's members from zero by rising key, ties in order: [n] -> [n]."""
    order = np.lexsort((keys, groups))
    ordered = groups[order]
    ranks = np.empty(len(groups), dtype=np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(ordered, ordered)
    return ranks


def members_of(groups: Ints) -> dict[int, Ints]:
    """Return the indices of each group's members, in order."""
    order = groups.argsort(kind="stable")
    names, starts = np.unique(groups[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts)[1:], strict=True))
