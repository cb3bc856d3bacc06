"""How many people came to each item in each context, such as a country or a device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson

from tigon_models.arrays import Arrays, Floats, Ints
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.context import MAX_CONTEXT_FIELDS, MAX_CONTEXT_VALUES
from tigon_models.counts.events import ANONYMOUS, NO_ITEM, CountedEvents
from tigon_models.counts.trends import HALF_LIVES, Trends
from tigon_models.kernels.containers import best_first, positions_in
from tigon_models.kinds import is_interest

HALF_LIFE = HALF_LIVES["45d"]  # what a place likes changes slowly, and the trends have the rest
_SPAN = list(HALF_LIVES).index("45d")
COUNTED, WAITING = 256, 64  # items for each value; one that waits has had a single person
PRIOR = 0.5  # in people, for a field that no training log had
_COLUMNS = "items", "weights", "people", "totals", "times", "turns"


class Contexts:
    """A segment is one value of one field, and has a row that holds its commonest items.

    A person counts once for an item until someone else comes to it there. Live, an item waits for
    a second person, so that one user makes no trend.
    """

    def __init__(self, arrays: Arrays) -> None:
        header = orjson.loads(arrays["header"].tobytes())
        self._most: int = header["most"]
        self.priors: dict[str, float] = header["priors"]
        self._segments: dict[str, dict[str, int]] = header["segments"]  # by field, then value
        self._columns = {name: GrowingArray(arrays[name]) for name in _COLUMNS}
        self.is_changed = False

    @staticmethod
    def empty(
        segments: Mapping[str, Mapping[str, int]] = {},
        priors: Mapping[str, float] = {},
        most: int = MAX_CONTEXT_VALUES,
    ) -> Arrays:
        rows = sum(map(len, segments.values()))
        return {"header": _header(segments, priors, most), **_blank(rows)}

    def arrays(self) -> Arrays:
        header = _header(self._segments, self.priors, self._most)
        return {"header": header, **{n: each.values.copy() for n, each in self._columns.items()}}

    @classmethod
    def adopted(cls, arrays: Arrays, renumbered: Ints) -> "Contexts":
        """Take on another process's `arrays`. `renumbered` has each item's index here."""
        items = np.append(renumbered, NO_ITEM)[arrays["items"]].astype(np.int32)
        contexts = cls({**arrays, "items": items})
        contexts.is_changed = True
        return contexts

    def update(self, events: CountedEvents) -> None:
        if events.contexts is None:
            return
        events = events[is_interest(events.kinds)]
        assert events.contexts is not None
        columns = events.items.tolist(), events.people.tolist(), events.timestamps.tolist()
        for context, item, person, time in zip(events.contexts, *columns, strict=True):
            for field, value in (context or {}).items():
                if (row := self._row_for(field, value, time)) is not None:
                    self._count(row, item, person, time)

    def rows(self, context: Mapping[str, str]) -> list[tuple[str, int]]:
        """Return the field and the row of each counted segment of a context, the largest first."""
        totals, found = self._columns["totals"].values, []
        for field, value in context.items():
            if (row := self._segments.get(field, {}).get(value)) is not None and totals[row]:
                found.append((field, row))
        return sorted(found, key=lambda each: (-totals[each[1]], each[0]))

    def leaders(self, context: Mapping[str, str]) -> list[Ints]:
        """Return each segment's items, the commonest first."""
        items, weights = self._columns["items"].values, self._columns["weights"].values
        found = []
        for _, row in self.rows(context):
            order = best_first(weights[row], int(np.count_nonzero(weights[row])))
            found.append(items[row, order].astype(np.int64))
        return found

    def lifts(
        self, context: Mapping[str, str], items: Ints, trends: Trends
    ) -> tuple[Floats, Floats]:
        """Return the logarithm of each item's count over that which the shop's share predicts.

        Each segment corrects what the larger ones predict, so that a city doesn't repeat its
        country's evidence. Also return the counts in the smallest.
        """
        trend, columns = trends.read(items), self._columns
        usual, everyone = trend.counts[_SPAN], trend.totals[_SPAN] + 1
        ratios, counts = np.ones(len(items), np.float32), np.zeros(len(items), np.float32)
        for field, row in self.rows(context):
            kept = 2 ** -(max(trends.latest - columns["times"].values.item(row), 0) / HALF_LIFE)
            weights = columns["weights"].values[row, :COUNTED] * np.float32(kept)
            found = positions_in(items, columns["items"].values[row, :COUNTED].astype(np.int64))
            counts = np.append(weights, np.float32(0))[found]
            total, prior = columns["totals"].values[row] * kept, self.priors.get(field, PRIOR)
            expected = ratios * np.maximum(usual, counts) * (total / everyone)
            # An item that a full row lacks may have had as much as its lightest.
            likely = np.maximum(counts, np.minimum(expected, weights.min()))
            ratios *= (likely + prior) / (expected + prior)
        return np.log(ratios), counts

    def _row_for(self, field: str, value: str, time: int) -> int | None:
        """Past the limit, a new value takes the place of one that has next to no count."""
        if field not in self._segments and len(self._segments) == MAX_CONTEXT_FIELDS:
            return None
        values, columns = self._segments.setdefault(field, {}), self._columns
        if (row := values.get(value)) is not None:
            return row
        if len(values) < self._most:
            row = len(columns["totals"].values)
            for name, blank in _blank(1).items():
                columns[name].extend(blank)
        else:
            rows = np.fromiter(values.values(), np.int64)
            ages = np.maximum(time - columns["times"].values[rows], 0)
            totals = columns["totals"].values[rows] * np.exp2(-ages / HALF_LIFE)
            if totals[lightest := int(totals.argmin())] >= 1:
                return None
            row = values.pop(list(values)[lightest])
            for name, blank in _blank(1).items():
                columns[name].values[row] = blank[0]
        values[value] = row
        return row

    def _count(self, row: int, item: int, person: int, time: int) -> None:
        items, weights, people, total, latest, turn = (
            self._columns[name].values[row, ...] for name in _COLUMNS
        )
        self.is_changed = True
        if not len(found := (items == item).nonzero()[0]):
            slot = COUNTED + int(turn)
            items[slot], people[slot], turn[...] = item, person, (turn + 1) % WAITING
            return
        if people[slot := int(found[0])] == person != ANONYMOUS:
            return
        weight = kept = 2 ** -(abs(time - int(latest)) / HALF_LIFE)
        if time > latest:
            weights *= kept
            total[...], latest[...], weight = total * kept, time, 1
        if slot >= COUNTED:  # both people count now
            items[slot], slot, weight = NO_ITEM, int(weights.argmin()), 2 * weight
            items[slot], weights[slot] = item, 0
        people[slot] = person
        weights[slot] += weight
        total += weight


def _header(segments: object, priors: object, most: int) -> Any:
    header = orjson.dumps({"segments": segments, "priors": priors, "most": most})
    return np.frombuffer(header, np.uint8)


def _blank(rows: int) -> dict[str, Any]:
    return {
        "items": np.full((rows, COUNTED + WAITING), NO_ITEM, np.int32),
        "weights": np.zeros((rows, COUNTED), np.float32),  # as of `times`
        "people": np.zeros((rows, COUNTED + WAITING), np.uint16),  # each item's last
        "totals": np.zeros(rows, np.float32),
        "times": np.zeros(rows, np.int64),
        "turns": np.zeros(rows, np.int64),  # which waiting item gives way next
    }
