"""Compares a rate between two arms, with an interval that holds however often one looks.

The interval is a normal-mixture confidence sequence (Howard et al. 2021) with an estimated variance
(Waudby-Smith et al.). Users are the unit, and come summed into random buckets, which are as
independent as they are.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist
from typing import cast

import numpy as np
from numpy.typing import NDArray

Cells = NDArray[np.float64]  # [2 arms, buckets of users]

ALPHA = 0.05
SPLIT_ALPHA = 0.001
# The mixture's standard deviation, as a share of the rate. It is fixed, since choosing it after a
# look would undo the guarantee. The interval is near its narrowest for lifts of 5% to 50%.
_EXPECTED_LIFT = 0.2
_LEAST_PRECISION = 0.5  # or a rate near zero would make the interval endless
_Z_POWER = NormalDist().inv_cdf(0.9)
_Z_PLANNING = 5.0
# The normal approximation needs the smaller arm to have, or expect, this many users with an event.
MIN_ACTIVE = 10


@dataclass(frozen=True, slots=True)
class Comparison:
    control: float
    variant: float
    standard_error: float
    margin: float  # half of the interval
    p_value: float
    users_needed: int | None  # None if the control's rate isn't positive

    @property
    def difference(self) -> float:
        return self.variant - self.control

    @property
    def interval(self) -> tuple[float, float]:
        return self.difference - self.margin, self.difference + self.margin


def compare(
    units: Cells,
    sums: Cells,
    earlier: Cells | None = None,
    *,
    users: float,
    share: float,
    lift: float,
) -> Comparison | None:
    """Compare sums for each unit, a user or a list, by the delta method.

    `earlier` is the same sum from before the experiment. Returns None while too few users have
    events for an interval to mean anything.
    """
    sizes = units.sum(axis=1)
    if not sizes.all():
        return None
    active, smaller = np.count_nonzero(sums, axis=1), int(share < 0.5)
    if max(active[smaller], active.sum() * min(share, 1 - share)) < MIN_ACTIVE:
        return None
    error = _standard_error(units, sums)
    if earlier is not None and earlier.any():
        adjusted = cuped(units, sums, earlier)
        if 0 < (less := _standard_error(units, adjusted)) < error:
            sums, error = adjusted, less
    common = sums.sum() / sizes.sum()
    if error <= 1e-9 * abs(common):  # every user has the same rate
        return None
    control, variant = map(float, sums.sum(axis=1) / sizes)
    precision = _precision(common / error)
    needed = None
    if control > 0:
        # With heavy tails a sample's variance is mostly too low, so plan for its upper bound.
        squares = _residuals(units, sums) ** 2
        spread = squares.sum() + _Z_PLANNING * math.sqrt((squares**2).sum())
        variance = spread * users / sizes.sum() ** 2 / (share * (1 - share))
        needed = math.ceil(variance * (_errors_needed(lift) / (lift * control)) ** 2)
    p_value = _p_value((variant - control) / error, precision)
    return Comparison(control, variant, error, _boundary(precision) * error, p_value, needed)


def cuped(units: Cells, sums: Cells, earlier: Cells) -> Cells:
    """Take out of each sum what its users' past predicts (Deng et al. 2013). The total stays.

    A cell's slope is fitted without it, or one large customer would explain themselves away.
    """

    def others(one: Cells, another: Cells) -> Cells:
        products = one * another
        return cast(Cells, products.sum() - products)

    # Least squares of the sums on the earlier ones and the units.
    nn, nx = others(units, units), others(units, earlier)
    covariance = others(earlier, sums) * nn - nx * others(units, sums)
    variance = others(earlier, earlier) * nn - nx * nx
    is_known = variance > 1e-9 * (earlier**2).sum() * nn
    slopes = np.divide(covariance, variance, np.zeros_like(variance), where=is_known)
    predicted = slopes * (earlier - earlier.sum() / units.sum() * units)
    adjusted: Cells = sums - predicted + predicted.sum() / units.sum() * units
    return adjusted


def is_skewed(control: int, variant: int, share: float) -> bool:
    """Test for sample ratio mismatch, in a way that also holds however often one looks."""
    users, smaller = control + variant, min(share, 1 - share)
    if users * smaller < 5:  # too few for the approximation
        return False
    error = math.sqrt(users * share * (1 - share))
    z = (variant - users * share) / error
    return _p_value(z, _precision(users * smaller / error)) < SPLIT_ALPHA


def _residuals(units: Cells, sums: Cells) -> Cells:
    residuals: Cells = sums - (sums.sum(axis=1) / units.sum(axis=1))[:, None] * units
    return residuals


def _standard_error(units: Cells, sums: Cells) -> float:
    """Return the root of the mean of Welch's variance and a randomisation test's, the pooled one.

    A small arm that lacks heavy users understates the first, and one that has them the second.
    """
    sizes = units.sum(axis=1)
    pooled = ((sums - sums.sum() / sizes.sum() * units) ** 2).sum() / sizes.prod()
    own = ((_residuals(units, sums) ** 2).sum(axis=1) / sizes**2).sum()
    return math.sqrt((pooled + own) / 2)


def _precision(rate_in_errors: float) -> float:
    """Return the mixture's variance over the estimate's. It grows with the number of users."""
    return max(float(_EXPECTED_LIFT * rate_in_errors) ** 2, _LEAST_PRECISION)


def _boundary(precision: float) -> float:
    """Return the half-width in standard errors: where `_p_value` is ALPHA."""
    return math.sqrt((1 + 1 / precision) * math.log((1 + precision) / ALPHA**2))


def _p_value(z: float, precision: float) -> float:
    return min(math.sqrt(1 + precision) * math.exp(-z * z * precision / (2 + 2 * precision)), 1)


def _errors_needed(lift: float) -> float:
    """Return how many standard errors a lift must be, to be found nine times in ten."""
    errors = 4.0
    for _ in range(20):
        errors = (errors + _boundary(_precision(errors / lift)) + _Z_POWER) / 2
    return errors
