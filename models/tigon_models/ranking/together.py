"""What is bought with a cart: the query for dense search, and the scorer."""

from collections.abc import Sequence

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.kernels.containers import best_first
from tigon_models.ranking.candidates import Candidates, FeatureTable
from tigon_models.ranking.features.baskets import Baskets
from tigon_models.ranking.features.items import Ages, CoOccurrence, Trends, TypeRates
from tigon_models.ranking.features.likeness import Cosine
from tigon_models.ranking.history import History
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import Scorer
from tigon_models.ranking.reranker import Mlp
from tigon_models.ranking.scorers import crowding, weighted_sum
from tigon_models.ranking.sources.baskets import companions

# A cart is one visit, so of the features that weigh visits by age, one span says it all.
FEATURES = (
    *Baskets.names,
    *Trends.names,
    *Ages.names,
    *TypeRates.names,
    *Cosine.names,
    *(name for name in CoOccurrence.names if name.endswith("_last")),
    *("text_last", "text_best", "repeat_rate"),
)
# Where a fit starts, and what a model without a fit gets.
PRIOR_WEIGHTS = {
    "basket_mean_recent": 1.0,
    "basket_cosine_all": 1.0,
    "recent_pairs_share_last": 1.0,
    "trend_7d": 0.1,
    "silence": -0.5,
    "cosine": 0.02,
}
QUERY_ITEMS = 20
NEW_ITEM_PENALTY = 2.0  # in log-odds, against the item that it is most like


def cart_query(history: History, model: Model) -> Floats:
    """Return the direction of the cart's companions, so that dense search finds more like them."""
    catalogue, (items, votes) = model.catalogue, companions(history, model)
    rows = catalogue.item_indexes.rows(items)
    votes[rows < 0] = 0
    best = best_first(votes, QUERY_ITEMS)
    best = best[votes[best] > 0]
    rows, weights = (
        (rows[best], votes[best]) if len(best) else (history.recent.rows, history.recent.weights[0])
    )
    query: Floats = weights @ catalogue.unit_vectors.take(rows)
    return query / max(float(np.linalg.norm(query)), 1e-9)


class Complements(Scorer):
    """A re-ranker fitted on baskets. An item without events ranks below the candidate that its text
    is most like, so a new cartridge goes with a printer and a new printer doesn't."""

    def __init__(self, model: Model) -> None:
        self._texts = model.catalogue.texts
        inputs: Sequence[str] = model.manifest.together_features
        if inputs:
            arrays = model.bundle.arrays("together")
        else:
            inputs, arrays = list(PRIOR_WEIGHTS), weighted_sum(list(PRIOR_WEIGHTS.values()))
        self._network, self._inputs = Mlp(arrays), len(inputs)
        self.features = [*inputs, "item_approval", "has_no_events", "has_no_start"]

    def __call__(self, table: Candidates, features: FeatureTable) -> Floats:
        scores = self._network(features.values[: self._inputs]) + features["item_approval"]
        is_new = features["has_no_events"] > 0
        new, known = is_new.nonzero()[0], (~is_new).nonzero()[0]
        if not len(new) or not len(known):
            return scores
        others, lowest = (
            np.append(table.rows[known], table.request.history.rows),
            scores[known].min(),
        )
        cosines = self._texts.take(table.rows[new]) @ self._texts.take(others).T
        # What is most like an item of the cart is a substitute for it.
        theirs = np.append(scores[known], np.full(len(others) - len(known), lowest))
        likeness = cosines.max(axis=1)
        calibrated = theirs[cosines.argmax(axis=1)] - NEW_ITEM_PENALTY * (2 - likeness)
        calibrated[(likeness <= 0) | (features["has_no_start"][new] > 0)] = (
            lowest - 2 * NEW_ITEM_PENALTY
        )
        calibrated[(-calibrated).argsort(kind="stable")] -= crowding(len(calibrated))
        scores[new] = calibrated
        return scores
