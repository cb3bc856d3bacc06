from tigon_models.arrays import Arrays, Floats, Ints

HALF_LIVES: dict[str, int]
POSITION_BIAS: float
CLICK: int

class Shows:
    position_bias: float
    log_end: int  # of the training log's lists
    def __init__(self, arrays: Arrays) -> None: ...
    @staticmethod
    def empty(position_bias: float = ...) -> Arrays: ...
    def arrays(self) -> Arrays: ...
    @property
    def latest(self) -> int:
        """The time of the newest show or click; 0 if nothing was ever shown."""

    def take(self) -> Arrays:
        """Return a copy of all that has changed since the training log."""

    def put(self, taken: Arrays, renumbered: Ints) -> None: ...
    def add(
        self, items: Ints, people: Ints, timestamps: Ints, positions: Ints, lengths: Ints
    ) -> None:
        """Count shows, at positions in lists of some lengths, and events, at the position CLICK."""

    def read(self, items: Ints) -> tuple[Floats, Floats]:
        """Return looks, shares and clicks: [3, half-lives, items], and the whole shop's."""

    def click_lifts(self, items: Ints, event_times: Ints) -> Floats:
        """Return the logarithm of each item's clicks over those expected of its shows.

        `event_times` are the trends', and tell which items have no events yet.
        """
