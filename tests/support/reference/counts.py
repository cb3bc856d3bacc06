"""The live counts' rules, with dictionaries."""

from collections import defaultdict

import numpy as np

from tigon_models.counts.events import ANONYMOUS, NO_ITEM
from tigon_models.kinds import Kind
from tigon_models.timestamps import DAY


class PlainPairs:
    """After each update, an item keeps its `width` strongest neighbours."""

    def __init__(self, width, half_life):
        self._width, self._half_life = width, half_life
        self._pairs = defaultdict(dict)  # by item and neighbour: weights as of time 0, and people

    def update(self, events):
        columns = events.items, events.timestamps, events.people, events.earlier
        for second, time, person, earlier in zip(*columns, strict=True):
            for distance, first in enumerate(earlier):
                if first not in (NO_ITEM, second):
                    weight = 0.8**distance * 2 ** (time / self._half_life)
                    self._add(first, second, person, [weight, 0, weight * (distance == 0)])
                    self._add(second, first, person, [0, weight, 0])
        for item, pairs in self._pairs.items():
            strongest = sorted(pairs, key=lambda other: -pairs[other][0][:2].sum())
            self._pairs[item] = {other: pairs[other] for other in strongest[: self._width]}

    def _add(self, item, other, person, weights):
        sums, people = self._pairs[item].setdefault(other, (np.zeros(3), set()))
        sums += weights
        people.add(person)

    def read(self, item, moment):
        return {
            other: sums * 2 ** (-moment / self._half_life)
            for other, (sums, people) in self._pairs[item].items()
            if len(people) > 1 or ANONYMOUS in people
        }


def admitted(events, busy_people):
    """Yield whether each event counts."""
    shown_to, last, company, counted, active = {}, {}, defaultdict(int), defaultdict(set), {}
    columns = events.items, events.timestamps, events.people, events.kinds, events.types
    for item, time, person, kind, number in zip(*columns, strict=True):
        if kind in (Kind.REMOVAL, Kind.UNKNOWN):
            yield False
        elif kind == Kind.IMPRESSION:
            yield person == ANONYMOUS or shown_to.get(item) != person
            shown_to[item] = person
        else:
            earlier, then = last.get(item, (ANONYMOUS, 0))
            if person == ANONYMOUS or person != earlier:
                company[item], counted[item] = then, set()
            last[item] = person, time
            active[person] = max(time, active.get(person, time))
            times = sorted(active.values())
            is_busy = len(times) >= busy_people and time - times[-busy_people] <= DAY
            has_company = is_busy or abs(time - company[item]) <= DAY
            name = min(number, 4) if kind <= Kind.PURCHASE else Kind(kind).name
            yield has_company and name not in counted[item]
            if has_company:
                counted[item].add(name)
