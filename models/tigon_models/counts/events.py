"""Events as the counts take them."""

from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.timestamps import MINUTE

WINDOW = 8  # an event pairs with this many of its user's events before it
NO_ITEM = -1
SESSION_GAP = 30 * MINUTE  # a longer pause ends a session


@dataclass(frozen=True, slots=True)
class CountedEvents:
    """Each event brings its own context, so the counts keep nothing about users."""

    items: Ints  # the catalogue's lasting numbers
    timestamps: Ints
    types: Ints
    returns: Mask
    earlier: Ints  # [events, WINDOW]: its user's items before it, newest first, then NO_ITEM
    in_session: Mask  # whether the newest of those is within SESSION_GAP

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, chosen: slice | Ints | Mask) -> Self:
        return type(self)(*(getattr(self, column.name)[chosen] for column in fields(self)))


def line_order(item_checksums: Ints, timestamps: Ints) -> Ints:
    """Return keys by which a basket's lines take their places in the windows.

    The order is fixed, yet differs between baskets, so a large basket counts a fair sample of
    its pairs. The checksums are the CRC-32 of each item's ID.
    """
    mixed = (item_checksums ^ timestamps).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(33)).astype(np.int64)
