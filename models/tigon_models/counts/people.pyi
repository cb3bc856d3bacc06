from tigon_models.arrays import Arrays, Ints, Mask
from tigon_models.counts.events import CountedEvents

BUSY_PEOPLE: int

class People:
    def grow_to(self, item_count: int) -> None: ...
    def take(self, items: Ints) -> Arrays: ...
    def put(self, items: Ints, taken: Arrays) -> None: ...
    def admit(self, events: CountedEvents, *, always_busy: bool = False) -> Mask:
        """Return which events count. They come in the order in which they arrived."""
