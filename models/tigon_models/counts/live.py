"""All that events say about items. Fitting, replay and serving read it through the same code."""

from collections.abc import Callable, Mapping

import numpy as np

from tigon_models.arrays import Arrays, Floats, Ints
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.counts.baskets import BasketPairs
from tigon_models.counts.contexts import Contexts
from tigon_models.counts.events import COUNTED_TYPES, CountedEvents
from tigon_models.counts.pairs import Pairs
from tigon_models.counts.people import People
from tigon_models.counts.shows import CLICK, Shows
from tigon_models.counts.trends import Timeline, Trend, Trends
from tigon_models.kinds import Kind, is_interest
from tigon_models.timestamps import LATEST

RETURNS = 0  # the commonest type's count follows from the others, so returns take its column
DISLIKES, IMPRESSIONS = range(2)


class Counts:
    """Starts as the training log left it, and follows events from there. Use the catalogue's lock.

    Items are given by their indexes.
    """

    def __init__(self, group: Callable[[str], Arrays]) -> None:
        """`group` returns the arrays of a name that `arrays` or `empty` gives."""
        self.trends = Trends(group("trends"))
        # These are without sessions' first events.
        self.session_trends = Trends(group("session_trends"), keeps_leaders=False)
        self.recent_pairs = Pairs(group("recent_pairs"))
        items = group("items")
        self._first_times = GrowingArray(items["first_times"])
        self._type_counts = GrowingArray(items["type_counts"])  # [items, COUNTED_TYPES]
        self._rejections = GrowingArray(items["rejections"])  # [items, DISLIKES and IMPRESSIONS]
        self.people = People()
        self.shows, self.contexts = Shows(group("shows")), Contexts(group("contexts"))
        # Only training changes these.
        self.pairs = Pairs(group("pairs"))
        self.baskets = BasketPairs(group("baskets"))
        self.timeline = Timeline(group("timeline"))
        self.log_end = self.trends.latest
        self._item_count = 0

    @staticmethod
    def empty(
        pair_width: int = 1, recent_width: int = 1, half_life: float = 1
    ) -> dict[str, Arrays]:
        return {
            "trends": Trends.empty(),
            "session_trends": Trends.empty(),
            "recent_pairs": Pairs.empty(recent_width, half_life),
            "items": {
                "first_times": np.zeros(0, np.int64),
                "type_counts": np.zeros((0, COUNTED_TYPES), np.float32),
                "rejections": np.zeros((0, 2), np.float32),
            },
            "shows": Shows.empty(),
            "contexts": Contexts.empty(),
            "pairs": Pairs.empty(pair_width, np.inf),
            "baskets": BasketPairs.empty(),
            "timeline": Timeline.empty(),
        }

    def item_arrays(self) -> Arrays:
        return {
            "first_times": self._first_times.values,
            "type_counts": self._type_counts.values,
            "rejections": self._rejections.values,
        }

    def arrays(self) -> dict[str, Arrays]:
        """Return the parts that `add` changes."""
        return {
            "trends": self.trends.arrays(),
            "session_trends": self.session_trends.arrays(),
            "recent_pairs": self.recent_pairs.arrays(),
            "items": self.item_arrays(),
        }

    def take(self, items: Ints) -> dict[str, Arrays]:
        """Return a copy of all that `update` may have changed about some items, and of the
        shows and contexts as a whole."""
        own = {name: values[items] for name, values in self.item_arrays().items()}
        return {
            "trends": self.trends.take(items),
            "session_trends": self.session_trends.take(items),
            "recent_pairs": self.recent_pairs.take(items),
            "items": own | {"numbers": items},
            "people": self.people.take(items),
            **({"shows": self.shows.take()} if self.shows.latest else {}),
            **({"contexts": self.contexts.arrays()} if self.contexts.is_changed else {}),
        }

    def put(self, taken: Mapping[str, Arrays], renumbered: Ints) -> None:
        """Take on what another process took. `renumbered` has the index here of each of its."""
        items = renumbered[taken["items"]["numbers"]]
        self.trends.put(items, taken["trends"])
        self.session_trends.put(items, taken["session_trends"])
        self.recent_pairs.put(items, taken["recent_pairs"], renumbered)
        for name, values in self.item_arrays().items():
            values[items] = taken["items"].get(name, values[items])
        if "people" in taken:  # a snapshot of an earlier release has none
            self.people.put(items, taken["people"])
        if "shows" in taken:
            self.shows.put(taken["shows"], renumbered)
        if "contexts" in taken:
            self.contexts = Contexts.adopted(taken["contexts"], renumbered)

    def grow_to(self, item_count: int) -> None:
        if item_count > self._item_count:
            self._item_count = item_count
            self._first_times.grow_to(item_count, LATEST)
            for part in (
                *(self._type_counts, self._rejections, self.people),
                *(self.trends, self.session_trends, self.pairs, self.recent_pairs),
            ):
                part.grow_to(item_count)

    def update(self, events: CountedEvents) -> None:
        """Take live events in the order of their arrival, and count those that `People` admits."""
        self.add(events[self.people.admit(events)])
        self.contexts.update(events)
        if self.shows.latest:
            clicks = events[is_interest(events.kinds)]
            positions = np.full(len(clicks), CLICK)
            self.shows.add(clicks.items, clicks.people, clicks.timestamps, positions, positions)

    def add(self, events: CountedEvents, *, pairs: bool = True) -> None:
        """Count events, in any order. Only interest adds to a trend or a pair.

        Events so old that their recent pairs have faded can do without `pairs`.
        """
        if not (interest := is_interest(events.kinds)).all():
            for kind, column in (
                (Kind.RETURN, self._type_counts.values[:, RETURNS]),
                (Kind.DISLIKE, self._rejections.values[:, DISLIKES]),
                (Kind.IMPRESSION, self._rejections.values[:, IMPRESSIONS]),
            ):
                np.add.at(column, events.items[events.kinds == kind], 1)
            events = events[interest]
        typed = (events.types > 0) & (events.types < COUNTED_TYPES)
        np.add.at(self._type_counts.values, (events.items[typed], events.types[typed]), 1)
        np.minimum.at(self._first_times.values, events.items, events.timestamps)
        self.trends.update(events.items, events.timestamps)
        if (later := events.in_session).any():
            self.session_trends.update(events.items[later], events.timestamps[later])
        if pairs:
            self.recent_pairs.update(events)

    def click_lifts(self, items: Ints) -> Floats:
        return self.shows.click_lifts(items, self.trends.arrays()["times"])

    def trend(self, items: Ints, moment: int) -> Trend:
        """Return the counts as of a moment. After the latest event they stand still."""
        if moment < self.log_end:
            return self.timeline.read(items, moment)
        return self.trends.read(items)
