from collections.abc import Sequence

from tigon_models.arrays import Floats, Ints
from tigon_models.query import ShownList

MOST_LOOKS: int

class Ignored:
    """The showings of each item since the user's last event on it. A reload is no new showing."""

    idle_lists: int  # showings of any list since the user's last event
    def __init__(
        self, shown_lists: Sequence[ShownList], last_events: dict[str, int], now: int
    ) -> None: ...
    def discounts(self, rows: Ints, item_ids: list[str]) -> Floats:
        """Return the looks that some rows have had, up to MOST_LOOKS. Time makes a look fade."""

    def read(self, item_ids: list[str]) -> Floats:
        """Return each item's log(1 + looks), showings, and the newest one's age: [3, items]."""
