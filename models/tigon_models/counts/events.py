"""Events as the counts take them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints, Mask
from tigon_models.kinds import Kinds
from tigon_models.timestamps import MINUTE

WINDOW = 8  # an event pairs with this many of its user's events of interest before it
NO_ITEM = -1
SESSION_GAP = 30 * MINUTE  # a longer pause ends a session
COUNTED_TYPES = 4  # the commonest; rarer ones are told apart from these, not from each other
ANONYMOUS = 0


@dataclass(frozen=True, slots=True)
class CountedEvents:
    """Each event brings its own context, so the counts keep no histories."""

    items: Ints  # item indexes
    timestamps: Ints
    types: Ints
    kinds: Kinds
    people: Ints  # from `person_tag`
    earlier: Ints  # [events, WINDOW]: its user's items before it, newest first, then NO_ITEM
    in_session: Mask  # whether the newest of those is within SESSION_GAP
    contexts: NDArray[np.object_] | None = None  # a mapping or None for each

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, chosen: slice | Ints | Mask) -> Self:
        columns: list[Any] = [getattr(self, column.name) for column in fields(self)]
        columns = [None if each is None else each[chosen] for each in columns]
        return type(self)(*columns)


class CountedList(NamedTuple):
    """A shown list as the counts take it."""

    person: int  # from `person_tag`
    timestamp: int
    item_ids: Sequence[str]
    offset: int = 0


def person_tag(user_id: str | None) -> int:
    """Return 16 bits that tell one person from the next, and are too few to name anyone."""
    return ANONYMOUS if user_id is None else 1 + crc32(user_id.encode()) % 0xFFFF


def line_order(item_checksums: Ints, timestamps: Ints) -> Ints:
    """Return keys by which a basket's lines are ordered in the windows.

    The order is fixed, yet differs between baskets, so a large basket counts a fair sample of
    its pairs. The checksums are the CRC-32 of each item's ID.
    """
    mixed = (item_checksums ^ timestamps).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(33)).astype(np.int64)
