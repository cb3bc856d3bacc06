"""95% intervals. One user's targets are not independent, so the user is the sampling unit."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints

Values = NDArray[np.float64]

Z = 1.959964
RESAMPLES = 2000
RESAMPLES_AT_ONCE = 100


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Difference(Estimate):
    """A difference of means, and the same as a share of the second mean."""

    relative: Estimate | None  # None if the second mean is zero in any resample


def mean_interval(values: Values, users: Ints) -> Estimate:
    """Wilson's interval for a mean of values in [0, 1], at the effective sample size.

    That size comes from the variance between users. Unlike a bootstrap's, the interval is not
    empty when no target, or every target, was found.
    """
    mean = float(values.mean())
    residuals = np.bincount(np.unique(users, return_inverse=True)[1], values - mean)
    size: float = len(residuals)
    if size > 1 and 0 < mean < 1:
        # The variance against that of independent hits and misses. A few users who happen to agree
        # would make it too small, so it is drawn up towards one.
        effect = float(residuals @ residuals) / (len(values) * mean * (1 - mean))
        size = len(values) / max(effect, (size * effect + Z**2) / (size + Z**2))
    pull = Z**2 / size
    centre = (mean + pull / 2) / (1 + pull)
    half = math.sqrt(pull * mean * (1 - mean) + pull**2 / 4) / (1 + pull)
    return Estimate(mean, min(max(centre - half, 0.0), mean), max(min(centre + half, 1.0), mean))


def paired_bootstrap(first: Values, second: Values, users: Ints) -> Difference:
    """Return mean(first) - mean(second), for values of the same targets, resampling users."""
    slots = np.unique(users, return_inverse=True)[1]
    totals = np.stack([np.bincount(slots, each) for each in (first - second, second, None)], axis=1)
    # Most users have the same totals as many others, so it is enough to draw how many of each.
    kinds, counts = np.unique(totals, axis=0, return_counts=True)
    rng = np.random.default_rng(0)
    draws = [
        rng.multinomial(len(totals), counts / len(totals), RESAMPLES_AT_ONCE) @ kinds
        for _ in range(RESAMPLES // RESAMPLES_AT_ONCE)
    ]
    gains, bases, sizes = np.concatenate(draws).T
    gain, base, size = totals.sum(axis=0).tolist()
    relative = Estimate(gain / base, *_bounds(gains / bases)) if bases.all() else None
    return Difference(gain / size, *_bounds(gains / sizes), relative)


def _bounds(resampled: Values) -> tuple[float, float]:
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)
