"""The collision code, which tells apart the items that share a prefix."""

import math

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_offline.tokenizers.clustering import members_of, ranks_within

STRANDED = -1


def add_collision_code(
    prefixes: Ints, sizes: tuple[int, ...], last_codebook: Floats, popularity: Ints, capacity: int
) -> Ints:
    """Append a code below `capacity` that makes each row unique: [items, n] -> [items, n + 1].

    A prefix's items are numbered from the most popular. Any overflow moves to the nearest
    free prefixes that differ only in their last code, and failing that to the emptiest anywhere.
    """
    keys = np.asarray(np.ravel_multi_index(tuple(prefixes.T), sizes), dtype=np.int64)
    by_popularity = np.argsort(-popularity, kind="stable")
    overflow = by_popularity[ranks_within(keys, -popularity)[by_popularity] >= capacity]
    if len(overflow):
        _move_to_free_siblings(keys, overflow, sizes[-1], last_codebook, capacity)
        _move_to_emptiest(keys, math.prod(sizes), capacity)
    return np.stack([*np.unravel_index(keys, sizes), ranks_within(keys, -popularity)], axis=1)


def append_codes(codes: Ints, prefixes: Ints, sizes: tuple[int, ...], capacity: int) -> Ints:
    """Give further items unique codes, after the `codes` that are taken: [new, n] -> [new, n + 1].

    Those whose prefix is full move to the emptiest.
    """
    taken = len(codes)
    every = np.concatenate([codes[:, :-1], prefixes])
    keys = np.asarray(np.ravel_multi_index(tuple(every.T), sizes), dtype=np.int64)
    order = np.arange(len(keys))
    keys[(order >= taken) & (ranks_within(keys, order) >= capacity)] = STRANDED
    _move_to_emptiest(keys, math.prod(sizes), capacity)
    groups = np.unique(keys, return_inverse=True)[1]
    first_free = np.zeros(len(keys), dtype=np.int64)
    np.maximum.at(first_free, groups[:taken], codes[:, -1] + 1)
    last = first_free[groups[taken:]] + ranks_within(keys[taken:], order[taken:])
    return np.stack([*np.unravel_index(keys[taken:], sizes), last], axis=1)


def _move_to_free_siblings(
    keys: Ints, overflow: Ints, size: int, codebook: Floats, capacity: int
) -> None:
    used = set(keys.tolist())
    crowded = members_of(keys[overflow])
    keys[overflow] = STRANDED
    for key, members in crowded.items():
        code = key % size
        by_distance = np.linalg.norm(codebook - codebook[code], axis=1).argsort(kind="stable")
        siblings = [other for other in (key - code + by_distance).tolist() if other not in used]
        free = siblings[: math.ceil(len(members) / capacity)]
        places = np.repeat(free, capacity)[: len(members)]
        keys[overflow[members[: len(places)]]] = places
        used.update(free)


def _move_to_emptiest(keys: Ints, prefixes: int, capacity: int) -> None:
    stranded = keys == STRANDED
    # So many prefixes are sure to include enough room, and there may be billions in all.
    considered = min(prefixes, len(keys))
    loads = np.bincount(keys[~stranded & (keys < considered)], minlength=considered)
    emptiest = loads.argsort(kind="stable")[: stranded.sum()]
    ends = np.cumsum(capacity - loads[emptiest])
    keys[stranded] = emptiest[np.searchsorted(ends, np.arange(stranded.sum()), side="right")]
