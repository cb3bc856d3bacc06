"""How often a candidate was in a basket with a cart's items."""

import math

import numpy as np

from tigon_models.arrays import Floats, Ints
from tigon_models.counts.baskets import AGES, SMOOTHING
from tigon_models.kernels.containers import positions_in
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.history import History
from tigon_models.ranking.model import Model
from tigon_models.ranking.pipeline import Feature

FLOOR = 0.005  # a share of baskets that is as good as none


class Baskets(Feature):
    names = (
        *(
            f"basket_{measure}_{age}"
            for measure in ("mean", "best", "joint", "cosine", "count", "cart_count")
            for age in AGES
        ),
        *("cart_size", "baskets_age"),
    )

    def __call__(self, table: Candidates) -> list[Floats | float]:
        counts, history = self.model.counts, table.request.history
        cart = self.model.catalogue.item_indexes.of_rows(history.recent.rows)
        weights, shares = (
            history.recent.weights[0],
            basket_shares(history, table.items, self.model),
        )
        own, theirs = (counts.baskets.totals(each).T + SMOOTHING for each in (cart, table.items))
        cosines = shares * np.sqrt(own[:, :, None] / theirs[:, None, :])
        return [
            *np.log(weights @ shares + FLOOR),
            *np.log(shares.max(axis=1) + FLOOR),
            *(weights @ np.log(shares + FLOOR)),  # high only if it goes with all of the cart
            *np.sqrt(weights @ cosines),
            *np.log(theirs),
            *(np.log(own) @ weights).tolist(),
            math.log(len(history.rows)),
            math.log(counts.trends.latest - counts.log_end + 3600),
        ]


def basket_shares(cart: History, items: Ints, model: Model) -> Floats:
    """Return the share of each cart item's baskets that held each item: [AGES, cart, items]."""
    pairs = model.counts.baskets.read(model.catalogue.item_indexes.of_rows(cart.recent.rows))
    shares = np.zeros((len(cart.recent.rows), len(items) + 1, len(AGES)), dtype=np.float32)
    shares[pairs.owners, positions_in(pairs.items, items)] = pairs.shares
    return shares[:, :-1].transpose(2, 0, 1)
