"""Put events in order: by user, then time, then position in the file."""

import numpy as np

from tigon_models.arrays import Ints


def event_order(users: Ints, times: Ints) -> Ints:
    """Return `np.lexsort((times, users))`, several times faster."""
    if (times[1:] >= times[:-1]).all():
        return _stable_order(users)
    order = _stable_order(users)
    grouped_users, grouped_times = users[order], times[order]
    if (
        (grouped_times[1:] >= grouped_times[:-1]) | (grouped_users[1:] != grouped_users[:-1])
    ).all():
        return order
    by_time = _stable_order(times - times.min())
    return by_time[_stable_order(users[by_time])]


def _stable_order(keys: Ints) -> Ints:
    """A stable argsort of keys that aren't negative.

    NumPy sorts plain integers with SIMD, far faster than it argsorts, so each key is packed with
    its position. A key too long for that is sorted in pieces, the lowest first.
    """
    position_bits = len(keys).bit_length()
    key_bits = 63 - position_bits
    order = None
    for shift in range(0, max(int(keys.max()).bit_length(), 1), key_bits):
        packed = (keys if order is None else keys[order]) >> shift
        packed &= (1 << key_bits) - 1
        packed <<= position_bits
        packed |= np.arange(len(keys))
        packed.sort()
        packed &= (1 << position_bits) - 1
        order = packed if order is None else order[packed]
    assert order is not None
    return order
