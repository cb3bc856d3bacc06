"""Fits the scorer of `/together` on baskets that the counts have not seen."""

from collections.abc import Callable, Iterator

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.ranker import Ranker
from tigon_models.ranking.features.registry import features_named
from tigon_models.ranking.together import FEATURES, PRIOR_WEIGHTS
from tigon_offline.data.baskets import Baskets, find_baskets
from tigon_offline.evaluation.replay.visits import Visits
from tigon_offline.evaluation.replay.walk import walk
from tigon_offline.reranking.examples import Example
from tigon_offline.reranking.fit import fit_reranker

FROZEN_CARTS, LIVE_CARTS = 2000, 1000
CARTS_A_BASKET = 2
CART_SIZES = (1, 1, 1, 2, 3, 3, 5, 8)
LIVE_STEPS = 200  # the live counts move on so many times, since each move has a fixed cost
MIN_EXAMPLES = 200


def fit_together(
    ranker: Ranker, visits: Visits, since: int, seed: int, out_of_time: Callable[[], bool]
) -> tuple[list[str], dict[str, Floats]]:
    """Return its features and arrays; none if there are too few baskets to fit on.

    The ranker's counts must end at `since`, and are left changed.
    """
    baskets = find_baskets(visits.dataset.log, len(visits.item_ids))
    later = np.flatnonzero((baskets.timestamps > since) & (baskets.sizes > 1))
    rng, examples = np.random.default_rng(seed), []
    if len(later) * CARTS_A_BASKET >= MIN_EXAMPLES:
        for most, live in ((FROZEN_CARTS, False), (LIVE_CARTS, True)):
            drawn = np.sort(rng.permutation(later.repeat(CARTS_A_BASKET))[:most])
            for example in _examples(ranker, visits, baskets, drawn, rng, since=since, live=live):
                examples.append(example)
                if out_of_time():
                    break
    if len(examples) < MIN_EXAMPLES:
        return [], {}
    prior = [PRIOR_WEIGHTS.get(name, 0.0) for name in FEATURES]
    used, arrays = fit_reranker(examples, prior, seed, out_of_time)
    return [FEATURES[each] for each in used], arrays


def _examples(
    ranker: Ranker,
    visits: Visits,
    baskets: Baskets,
    drawn: Ints,
    rng: np.random.Generator,
    *,
    since: int,
    live: bool,
) -> Iterator[Example]:
    """Some lines of each basket are the cart, and the others are its targets."""
    features = features_named([*FEATURES, "item_approval", "has_no_events"], ranker.model)
    step = len(drawn) // LIVE_STEPS + 1
    times = baskets.timestamps[drawn[np.arange(len(drawn)) // step * step]]
    for run in walk(ranker, visits, times, since=since, live=live):
        for basket in drawn[run].tolist():
            rows = rng.permutation(baskets.items(basket))
            cart, targets = np.split(rows, [min(rng.choice(CART_SIZES), len(rows) - 1)])
            table = ranker.cart_candidates([visits.item_ids[row] for row in cart])
            if set(targets.tolist()).isdisjoint(table.rows.tolist()):
                continue
            values = features(table).values
            known = values[-1] == 0
            if len(found := np.flatnonzero(np.isin(table.rows[known], targets))):
                yield Example(
                    values[:-2, known], found, len(targets), basket, offsets=values[-2, known]
                )
