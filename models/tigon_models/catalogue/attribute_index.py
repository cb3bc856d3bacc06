"""Finds the items that pass a filter."""

from array import array
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Ints, Mask
from tigon_models.catalogue.filters import ADDED_KEYS, Condition
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.catalogue.index_entries import Entries

CACHED_FILTERS = 64
EDIT = np.dtype([("key", "i8"), ("number", "f8"), ("row", "i4"), ("revision", "u4")])


def build_attribute_index(items: Iterable[tuple[int, Entries]]) -> dict[str, NDArray[Any]]:
    """Return a bundle's index, given each row's entries."""
    keys, numbers, rows = array("q"), array("d"), array("i")
    for row, entries in items:
        for key, number in entries:
            keys.append(key)
            numbers.append(number)
            rows.append(row)
    return sorted_index(
        {"keys": np.array(keys), "numbers": np.array(numbers), "rows": np.array(rows)}
    )


def sorted_index(columns: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
    order = np.lexsort((columns["numbers"], columns["keys"]))
    return {name: column[order] for name, column in columns.items()}


class AttributeIndex:
    """The bundle's sorted index, and a log of the entries of items that changed since."""

    def __init__(self, bundled: Mapping[str, NDArray[Any]], added: Ints) -> None:
        self._added = GrowingArray(added)  # when Tigon first met each row's item
        self._keys, self._numbers, self._rows = bundled["keys"], bundled["numbers"], bundled["rows"]
        self._edits = GrowingArray(np.empty(0, dtype=EDIT))
        # An entry counts while it has its row's revision. The bundle's have revision 0.
        self._revisions = GrowingArray(np.zeros(len(added), dtype=np.uint32))
        self._rewritten = 0  # how often a row's logged entries went stale, since compacting
        self._cache: dict[Sequence[Condition], Mask] = {}

    def replace(
        self, rows: Ints, entries: Sequence[Sequence[tuple[int, float]]], added: Sequence[int]
    ) -> None:
        """Give each of some distinct rows its new entries."""
        self._added.grow_to(int(rows.max(initial=0)) + 1)
        self._added.values[rows] = added
        self._revisions.grow_to(int(rows.max(initial=0)) + 1)
        revisions, counts = self._revisions.values, list(map(len, entries))
        self._rewritten += int(np.count_nonzero(revisions[rows]))
        revisions[rows] += 1
        new = np.empty(sum(counts), EDIT)
        new["key"] = [key for each in entries for key, _ in each]
        new["number"] = [number for each in entries for _, number in each]
        new["row"], new["revision"] = rows.repeat(counts), revisions[rows].repeat(counts)
        self._edits.extend(new)
        if self._rewritten > np.count_nonzero(revisions):
            edits, self._rewritten = self._edits.values, 0
            current = edits.compress(revisions[edits["row"]] == edits["revision"])
            self._edits = GrowingArray(current, copy=False)
        self._cache.clear()

    def matching(self, conditions: tuple[Condition, ...]) -> Mask:
        """Return which rows pass all conditions. The caller must not change the mask."""
        mask = self._cache.pop(conditions, None)
        if mask is None:
            mask = np.ones(len(self._revisions.values), dtype=np.bool_)
            for condition in conditions:
                mask &= self._holds(condition)
            if len(self._cache) == CACHED_FILTERS:
                del self._cache[next(iter(self._cache))]
        self._cache[conditions] = mask
        return mask

    def present(self, keys: Sequence[int]) -> set[int]:
        """Return those of some keys that an item has."""
        revisions, edits = self._revisions.values, self._edits.values
        wanted = np.array(keys, dtype=np.int64)
        starts, stops = self._keys.searchsorted(wanted), self._keys.searchsorted(wanted, "right")
        spans = zip(keys, starts, stops, strict=True)
        bundled = {key for key, start, stop in spans if not revisions[self._rows[start:stop]].all()}
        found = edits[np.isin(edits["key"], wanted)]
        return bundled.union(found["key"][revisions[found["row"]] == found["revision"]].tolist())

    def _holds(self, condition: Condition) -> Mask:
        if condition.keys == ADDED_KEYS:
            return (self._added.values >= condition.low) & (self._added.values <= condition.high)
        revisions, edits = self._revisions.values, self._edits.values
        keys = np.array(condition.keys, dtype=np.int64)
        mask = np.zeros(len(revisions), dtype=np.bool_)
        starts, stops = self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right")
        for start, stop in zip(starts[starts < stops], stops[starts < stops], strict=True):
            numbers = self._numbers[start:stop]
            low = numbers.searchsorted(condition.low)
            high = numbers.searchsorted(condition.high, "right")
            mask[self._rows[start + low : start + high]] = True
        if revisions.any():
            mask &= revisions == 0
            found = edits[np.isin(edits["key"], keys)]
            in_range = (found["number"] >= condition.low) & (found["number"] <= condition.high)
            mask[found["row"][in_range & (revisions[found["row"]] == found["revision"])]] = True
        return ~mask if condition.negated else mask
