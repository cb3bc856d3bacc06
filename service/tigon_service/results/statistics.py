"""Compares a rate between two arms. Users are the unit: one user's lists are not independent."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

_NORMAL = NormalDist()
Z_LEVEL = _NORMAL.inv_cdf(0.975)  # two-sided, at 5%
_Z_POWER = _NORMAL.inv_cdf(0.9)
_Z_EARLIEST = 4.0
_Z_PLANNING = 5.0
# The normal approximation needs the smaller arm to expect this many users with an event.
MIN_ACTIVE = 10


@dataclass(frozen=True, slots=True)
class Comparison:
    difference: float  # the variant's rate less the control's
    standard_error: float
    users: int
    users_needed: int | None  # None if the rate isn't positive

    @property
    def interval(self) -> tuple[float, float]:
        margin = Z_LEVEL * self.standard_error
        return self.difference - margin, self.difference + margin

    @property
    def p_value(self) -> float:
        return 2 * _NORMAL.cdf(-abs(self.difference) / self.standard_error)

    @property
    def progress(self) -> float:
        return min(self.users / (self.users_needed or math.inf), 1)

    @property
    def is_decisive(self) -> bool:
        """Past an O'Brien-Fleming boundary, which asks for more the earlier one looks."""
        boundary = Z_LEVEL / max(math.sqrt(self.progress), Z_LEVEL / _Z_EARLIEST)
        return abs(self.difference) > boundary * self.standard_error


def compare(
    lists: NDArray[np.float64],
    sums: NDArray[np.float64],
    users: tuple[int, int],
    *,
    share: float,
    lift: float,
) -> Comparison | None:
    """Compare sums per list, by the delta method: [2 arms, buckets of users] each.

    Returns None while too few users have events for an interval to mean anything.
    """
    served, total = lists.sum(axis=1), sum(users)
    if not min(users) or not served.all():
        return None
    if np.count_nonzero(sums) * min(users) / total < MIN_ACTIVE:
        return None
    rates, common = sums.sum(axis=1) / served, sums.sum() / served.sum()
    squares = (sums - rates[:, None] * lists) ** 2
    if (spread := squares.sum()) <= 0:
        return None
    # A small arm that lacks heavy users understates its own variance, and one that has them
    # understates the pooled one, which is a randomisation test's. Their mean keeps to 5%.
    pooled = ((sums - common * lists) ** 2).sum() * users[0] * users[1] / total**2
    error = math.sqrt((pooled * (1 / served).sum() ** 2 + (squares.T / served**2).sum()) / 2)
    step, needed = lift * rates[0], None
    if step > 0:
        # With heavy tails a sample's variance is mostly too low, so plan for its upper bound.
        variance = (
            (spread + _Z_PLANNING * math.sqrt((squares**2).sum())) * total / served.sum() ** 2
        )
        needed = math.ceil(((Z_LEVEL + _Z_POWER) / step) ** 2 * variance / (share * (1 - share)))
    return Comparison(float(rates[1] - rates[0]), error, total, needed)


def split_p_value(control: int, variant: int, share: float) -> float:
    """Return the chance of a split this far from `share`: the test for sample ratio mismatch."""
    users = control + variant
    if users * min(share, 1 - share) < 5:  # too few for the approximation
        return 1.0
    gap = max(abs(variant - users * share) - 0.5, 0)
    return 2 * _NORMAL.cdf(-gap / math.sqrt(users * share * (1 - share)))
