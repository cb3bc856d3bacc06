"""Fits a weighted sum that tells which item of a list is clicked."""

from collections.abc import Sequence

import numpy as np
import scipy  # loads `optimize` on first use
from numpy.typing import NDArray

from tigon_offline.reranking.examples import Example

Values = NDArray[np.float64]


def fit_softmax(
    values: Values, examples: Sequence[Example], prior: Values, precision: Values | float
) -> Values:
    """`values` is [features, the examples' items in a row]. The weights have a normal prior."""
    sizes = np.array([each.features.shape[1] for each in examples])
    starts = sizes.cumsum() - sizes
    offsets = np.concatenate([np.broadcast_to(e.offsets, e.features.shape[1]) for e in examples])
    clicked = values[:, starts + [each.targets[0] for each in examples]].sum(axis=1)

    def loss(weights: Values) -> tuple[float, Values]:
        scores, gap = weights @ values + offsets, weights - prior
        totals = np.logaddexp.reduceat(scores, starts)
        chances = np.exp(scores - totals.repeat(sizes))
        value = totals.sum() - weights @ clicked + (precision * gap) @ gap / 2
        return value, values @ chances - clicked + precision * gap

    fitted: Values = scipy.optimize.minimize(loss, prior, jac=True, bounds=[(-5, 5)] * len(prior)).x
    return fitted
