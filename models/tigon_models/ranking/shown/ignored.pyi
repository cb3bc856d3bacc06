from tigon_models.arrays import Floats, Ints

MOST_LOOKS: int

class Ignored:
    """The showings of each item since the user's last event on it. A reload is no new showing."""

    idle_lists: int  # showings of any list since the user's last event
    def __init__(
        self, lists: bytes, rows: Ints, times: Ints, item_ids: list[str], now: int | None
    ) -> None:
        """`rows` and `times` are the user's events, oldest first. No `now` is the newest time."""

    def discounted(self, scores: Floats, rows: Ints, item_ids: list[str], weight: float) -> Floats:
        """Return some rows' scores, less a weight for each look up to MOST_LOOKS. Looks fade."""

    def read(self, item_ids: list[str]) -> Floats:
        """Return each item's log(1 + looks), showings, and the newest one's age: [3, items]."""
