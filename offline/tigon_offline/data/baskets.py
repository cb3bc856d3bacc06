"""A log's baskets, or its sessions where it has too few of them, and their pairs."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from tigon_models.arrays import NO_INTS, Ints, Mask
from tigon_models.counts.events import SESSION_GAP
from tigon_models.kernels.containers import best_first
from tigon_models.kinds import Kind
from tigon_models.timestamps import DAY
from tigon_offline.data.dataset import Indices, Log
from tigon_offline.data.statistics import MAX_PAIRED_EVENTS, recent_half_life

# An event type has baskets if so many of its visits hold several items. Chance ties are fewer.
MIN_BASKETS, MIN_BASKET_SHARE = 50, 0.05
SOON = DAY
MAX_PAIRED_LINES = 200  # of one basket, whose pairs grow as its square
HALF_LIFE_FACTORS = (np.inf, 2.0, 0.4)  # for each of `AGES`, of the log's recent half-life
SIZE_POWER = 0.5
PAIRS_AT_ONCE = 5_000_000


@dataclass(frozen=True)
class Baskets:
    """Each holds distinct items. They are in the order of their first events."""

    lines: sparse.csr_array  # [baskets, items]
    timestamps: Ints
    are_sessions: bool

    def items(self, basket: int) -> Ints:
        start, stop = self.lines.indptr[basket : basket + 2]
        return np.asarray(self.lines.indices[start:stop], dtype=np.int64)

    @property
    def sizes(self) -> Ints:
        return np.asarray(np.diff(self.lines.indptr), dtype=np.int64)


def find_baskets(log: Log, item_count: int, *, soon: int = SOON) -> Baskets:
    """What a user buys `soon` after a purchase, in seconds, joins that purchase's basket."""
    log = log.keep(log.is_kept)
    kept = log.each_kind == Kind.PURCHASE
    starts = _shopping_trips(log, kept, soon) if soon else log.visit_starts
    if not _are_enough(log.items[kept], starts[kept]):
        starts, kept = log.visit_starts, np.zeros_like(kept)
        for number in np.unique(log.each_type):
            if _are_enough(log.items[typed := log.each_type == number], starts[typed]):
                kept |= typed
    if are_sessions := not kept.any():
        opens = (np.diff(log.timestamps, prepend=0) > SESSION_GAP) | (log.positions == 0)
        starts, kept = np.flatnonzero(opens)[opens.cumsum() - 1], ~kept
    firsts, baskets = _runs(starts := starts[kept])
    firsts = starts[firsts]
    order = log.timestamps[firsts].argsort(kind="stable")
    cells = baskets, log.items[kept]
    lines = sparse.csr_array((np.ones(len(baskets), np.bool_), cells), (len(firsts), item_count))
    return Baskets(lines[order], log.timestamps[firsts[order]], are_sessions)


def _shopping_trips(log: Log, purchases: Mask, soon: int) -> Ints:
    """Return the first purchase of each purchase's trip, which lasts less than `soon`."""
    events, starts = np.flatnonzero(purchases), np.arange(len(log))
    times, users = log.timestamps[events], log.users_of(events)
    opens = (np.diff(times, prepend=0) >= soon) | (np.diff(users, prepend=-1) > 0)
    # A daily shopper never pauses for so long.
    periods = (times - times[opens][opens.cumsum() - 1]) // soon
    opens |= np.diff(periods, prepend=0) != 0
    starts[events] = events[opens][opens.cumsum() - 1]
    return starts


def _are_enough(items: Ints, starts: Ints) -> bool:
    """Whether enough groups hold several items. Views beside orders are seldom baskets, and what
    is viewed together is alike, not a complement."""
    firsts, groups = _runs(starts)
    baskets = np.count_nonzero(np.bincount(groups, items != items[firsts][groups]))
    return bool(baskets >= max(MIN_BASKETS, MIN_BASKET_SHARE * len(firsts)))


def _runs(labels: Ints) -> tuple[Ints, Indices]:
    """Return where each run of equal labels begins, and each label's run."""
    opens = np.ones(len(labels), dtype=np.bool_)
    opens[1:] = labels[1:] != labels[:-1]
    return np.flatnonzero(opens), opens.cumsum(dtype=np.int32) - 1


def count_basket_pairs(baskets: Baskets, width: int) -> dict[str, NDArray[Any]]:
    """Return the arrays of `BasketPairs`, with up to `width` companions for each item."""
    first = int(baskets.lines.indptr.searchsorted(baskets.lines.nnz - MAX_PAIRED_EVENTS))
    lines, times = _thinned(baskets.lines[first:]), baskets.timestamps[first:]
    sizes, item_count = np.diff(lines.indptr), lines.shape[1]
    halvings = (times.max() - times) / recent_half_life(np.repeat(times, sizes))
    # Two lines of a wholesale order say less about each other than two of a small one.
    weights = np.exp2(-np.minimum(halvings[:, None] / HALF_LIFE_FACTORS, 30))
    weights = (weights * ((2 / np.maximum(sizes, 2)) ** SIZE_POWER)[:, None]).astype(np.float32)
    by_item = lines.T.tocsr()
    weighted = [sparse.diags_array(each) @ lines for each in weights.T]

    work = (by_item @ sizes.astype(np.float64)).cumsum()
    cuts = np.unique(work.searchsorted(np.arange(PAIRS_AT_ONCE, work[-1], PAIRS_AT_ONCE)))
    owners, neighbours, counts = [], [], []
    for items in np.split(np.arange(item_count), cuts):
        # The products have the same cells in the same order, since every weight is above zero.
        products = [by_item[items] @ each for each in weighted]
        starts, neighbour = products[0].indptr, products[0].indices
        owner = items.repeat(np.diff(starts))
        strengths = np.where(owner == neighbour, 0, sum(each.data for each in products))
        rows = (a + best_first(strengths[a:b], width) for a, b in pairwise(starts.tolist()))
        order = np.concatenate([NO_INTS, *rows])
        order = order[strengths[order] > 0]
        owners.append(owner[order])
        neighbours.append(neighbour[order])
        counts.append(np.stack([each.data[order] for each in products], axis=1))
    return {
        "offsets": np.concatenate(owners).searchsorted(np.arange(item_count + 1)),
        "neighbours": np.concatenate(neighbours).astype(np.int32),
        "counts": np.concatenate(counts),
        "totals": np.pad(by_item @ weights, ((0, 1), (0, 0))),
    }


def _thinned(lines: sparse.csr_array) -> sparse.csr_array:
    """Keep a random sample of a very large basket's lines."""
    lines, sizes = lines.astype(np.float32), np.diff(lines.indptr)
    chances = np.repeat(MAX_PAIRED_LINES / sizes, sizes)
    lines.data *= np.random.default_rng(0).random(lines.nnz) < chances
    lines.eliminate_zeros()
    return lines
