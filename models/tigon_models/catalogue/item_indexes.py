"""An index for each item ID, which never changes.

A row moves when an item's text changes, and is reused when the item is deleted. Counts must
outlive both, and begin before an item is registered, so they go by these indexes.
"""

from collections.abc import Iterable

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.catalogue.growing import GrowingArray
from tigon_models.kernels.containers import look_up

NO_ROW = -1


class ItemIndexes:
    """A bundle's item has its row's index. Any other gets the next free one."""

    def __init__(self, bundle_rows: dict[str, int]) -> None:
        self._bundled = bundle_rows
        self.added: dict[str, int] = {}  # in the order of their indexes
        self._by_row = GrowingArray(np.arange(len(bundle_rows)))
        self._rows = GrowingArray(np.arange(len(bundle_rows)))

    def __len__(self) -> int:
        return len(self._rows.values)

    def of_ids(self, item_ids: Iterable[str]) -> Ints:
        bundled, added, first = self._bundled, self.added, len(self._bundled)
        indexes = [
            bundled[each] if each in bundled else added.setdefault(each, first + len(added))
            for each in item_ids
        ]
        self._rows.grow_to(first + len(added), NO_ROW)
        return np.array(indexes, dtype=np.int64)

    def find(self, item_ids: Iterable[str | None]) -> Ints:
        """Like `of_ids`, but an ID without an index gets -1."""
        return look_up(item_ids, self._bundled, self.added)

    def adopt(self, added: Iterable[str]) -> Ints:
        """Return this process's index for each of another's, given the other's `added`."""
        return np.append(np.arange(len(self._bundled)), self.of_ids(added))

    def arrays(self) -> tuple[Ints, Ints]:
        """Return each row's index, and each index's row."""
        return self._by_row.values, self._rows.values

    def of_rows(self, rows: Ints) -> Ints:
        indexes: Ints = self._by_row.values.take(rows)
        return indexes

    def rows(self, indexes: Ints) -> Ints:
        """Return each item's row; NO_ROW if it isn't in the catalogue."""
        rows: Ints = self._rows.values.take(indexes)
        return rows

    def move(self, item_ids: Iterable[str], rows: Ints) -> None:
        indexes, present = self.of_ids(item_ids), rows != NO_ROW
        self._rows.values[indexes] = rows
        self._by_row.grow_to(int(rows.max(initial=NO_ROW)) + 1)
        self._by_row.values[rows[present]] = indexes[present]
