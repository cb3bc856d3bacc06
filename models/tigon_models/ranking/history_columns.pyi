from collections.abc import Sequence

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.kinds import Kinds

RECENT_EVENTS: int
RECENCY: Floats

def group_lines(
    order: Ints,
    rows: Ints,
    timestamps: Ints,
    types: Ints,
    kinds: Kinds,
    order_ids: Sequence[str | None] | None,
    amounts: tuple[Floats | None, Floats | None, Floats | None],
    joins_ties: bool,
) -> tuple[Ints, Ints, Ints]:
    """Group some events, which `order` has by time: -> (their new order, timestamps, visits).

    An order's lines are one visit, at the time of the first. With `joins_ties`, so are the events
    of one moment. A visit's lines are sorted by all their columns, however they were sent.
    """

def recent_items(rows: Ints, visits: Ints, liked: Mask | None) -> tuple[Ints, Floats]:
    """Return the liked rows of the newest visits, and their weights: [RECENCY, those]."""

def seen_and_bought(
    rows: Ints, timestamps: Ints, kinds: Kinds, events: Ints
) -> tuple[Ints, Ints, Ints]:
    """Return the distinct rows of some events, which are in time order; those of the purchases
    among them; and the time of each one's last purchase."""
