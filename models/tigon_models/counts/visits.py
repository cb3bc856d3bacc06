"""Visits: all that a user did at one moment, be it a basket or one click."""

from typing import Literal

import numpy as np

from tigon_models.arrays import Floats, Ints

NO_ORDER = -1

# What a user's events with one timestamp are: a basket, or a sequence in the order given.
Ties = Literal["basket", "sequence"]


def basket_numbers(orders: Ints, types: Ints, quantities: Floats | None) -> Ints:
    """Split each order by event type, and from its returns, which may quote it weeks later."""
    returned = 0 if quantities is None else quantities < 0
    numbers = (orders * (types.max(initial=0) + 1) + types) * 2 + returned
    return np.where(orders == NO_ORDER, NO_ORDER, numbers)


def group_visits(
    users: Ints, timestamps: Ints, orders: Ints | None, ties: Ties
) -> tuple[Ints, Ints, Ints]:
    """Group events that are sorted by user and time: -> (event order, timestamps, visits).

    Events with one number in `orders` are a basket, at the time of its first line. Two users
    never share a number. Timestamps and visits are in the new order; visits count up from 0.
    """
    order = np.arange(len(users))
    opens = np.ones(len(users), dtype=np.bool_)
    if orders is not None:
        first = order.copy()
        lines = np.flatnonzero(orders != NO_ORDER)
        _, firsts, baskets = np.unique(orders[lines], return_index=True, return_inverse=True)
        first[lines] = lines[firsts[baskets]]
        order = first.argsort(kind="stable")
        first = first[order]
        timestamps, opens[1:] = timestamps[first], first[1:] != first[:-1]
    if ties == "basket":
        opens[1:] = (timestamps[1:] != timestamps[:-1]) | (users[1:] != users[:-1])
    return order, timestamps, opens.cumsum() - 1
