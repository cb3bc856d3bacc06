"""Limits on a whole list: one position for each variant group, `max_seen` and `max_per`."""

from collections import Counter
from collections.abc import Mapping
from typing import Protocol

import numpy as np
import orjson

from tigon_models.arrays import Ints
from tigon_models.attributes import Scalar, elements, value_at
from tigon_models.catalogue.filters import Condition
from tigon_models.catalogue.index_entries import value_key
from tigon_models.catalogue.live import LiveCatalogue
from tigon_models.catalogue.variants import NO_GROUP
from tigon_models.ranking.request import Constraints
from tigon_models.search.eligible import Eligible


class Cap(Protocol):
    def has_room(self, row: int) -> bool: ...

    def count(self, row: int) -> None:
        """Note an item of the list. A pinned one counts even without room."""

    def rule_out(self, eligible: Eligible) -> None:
        """Keep the next tier from retrieving items that there is no room for."""


def caps_for(constraints: Constraints, catalogue: LiveCatalogue) -> list[Cap]:
    caps: list[Cap] = [GroupCap(catalogue.groups.values)] if catalogue.has_groups else []
    if constraints.max_seen is not None:
        caps.append(SeenCap(constraints.seen, constraints.max_seen))
    if max_per := constraints.selection.max_per:
        caps.append(AttributeCap(max_per, catalogue))
    return caps


class GroupCap:
    def __init__(self, groups: Ints) -> None:
        self._groups = groups
        self._listed: set[int] = set()

    def has_room(self, row: int) -> bool:
        return self._groups.item(row) not in self._listed

    def count(self, row: int) -> None:
        if (group := self._groups.item(row)) != NO_GROUP:
            self._listed.add(group)

    def rule_out(self, eligible: Eligible) -> None:
        eligible.keep(~np.isin(self._groups, list(self._listed)))


class SeenCap:
    def __init__(self, seen: Ints, most: int) -> None:
        self._rows, self._seen, self._room = seen, set(seen.tolist()), most

    def has_room(self, row: int) -> bool:
        return self._room > 0 or row not in self._seen

    def count(self, row: int) -> None:
        self._room -= row in self._seen

    def rule_out(self, eligible: Eligible) -> None:
        if self._room <= 0:
            eligible.exclude(self._rows)


class AttributeCap:
    """A value is a list's member, or a whole category path. Once one is full, what a filter on it
    would match is left out."""

    def __init__(self, max_per: Mapping[str, int], catalogue: LiveCatalogue) -> None:
        self._max_per, self._catalogue = max_per, catalogue
        self._counts: Counter[int] = Counter()
        self._full: set[int] = set()
        self._read: dict[int, tuple[dict[int, int], set[int]]] = {}

    def has_room(self, row: int) -> bool:
        return self._full.isdisjoint(self._keys(row)[1])

    def count(self, row: int) -> None:
        counted = self._keys(row)[0]
        self._counts.update(counted.keys())
        self._full.update(key for key, most in counted.items() if self._counts[key] >= most)

    def rule_out(self, eligible: Eligible) -> None:
        if self._full:
            eligible.keep(~self._catalogue.matching((Condition(tuple(sorted(self._full))),)))

    def _keys(self, row: int) -> tuple[dict[int, int], set[int]]:
        """Return the values that an item counts for, with their caps, and those that it matches."""
        if row not in self._read:
            counted: dict[int, int] = {}
            matched: set[int] = set()
            catalogue = self._catalogue
            attributes = orjson.loads(catalogue.attribute_json(catalogue.item_ids[row]) or b"{}")
            for name, most in self._max_per.items():
                value = value_at(attributes, name)
                members = value if isinstance(value, list) else [value]
                keys = {value_key(name, each) for each in members if isinstance(each, Scalar)}
                matched |= keys | {value_key(name, each) for each in elements(value)}
                counted |= dict.fromkeys(keys - {value_key(name, "")}, most)
            self._read[row] = counted, matched
        return self._read[row]
