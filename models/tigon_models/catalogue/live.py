"""A bundle's catalogue with a store's records laid over it.

Rows run: the bundle's warm items, the bundle's cold items, then items placed since.
"""

import math
import threading
import time
from collections.abc import Sequence
from itertools import chain, compress, islice

import numpy as np
import orjson

from tigon_models.arrays import Ints, Mask
from tigon_models.attributes import Attributes, elements, spell
from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.attribute_index import AttributeIndex
from tigon_models.catalogue.attribute_table import AttributeTable, catalogue_reading
from tigon_models.catalogue.bundled import read_attributes
from tigon_models.catalogue.cold_items import ColdItemEncoder, ItemUpdate
from tigon_models.catalogue.filters import Condition
from tigon_models.catalogue.growing import CompactUnitRows, GrowingArray, RowTable
from tigon_models.catalogue.index_entries import index_entries
from tigon_models.catalogue.item_indexes import NO_ROW, ItemIndexes
from tigon_models.catalogue.items import Item, ItemRecord
from tigon_models.catalogue.value_hints import ValueHints
from tigon_models.catalogue.variants import NO_GROUP, group_key
from tigon_models.kernels.containers import look_up
from tigon_models.search.approximate import ApproximateIndex
from tigon_models.search.eligible import Eligible, count_rows
from tigon_models.search.registered_index import RegisteredIndex
from tigon_models.search.vector_index import VectorIndex

__all__ = ["NO_ROW", "LiveCatalogue"]

CACHED_FILTERS = 16
ItemUpdates = Sequence[ItemUpdate]


class LiveCatalogue:
    def __init__(
        self, bundle: Bundle, cold_item_encoder: ColdItemEncoder, *, max_cold_age: int | None
    ) -> None:
        manifest = bundle.manifest
        self.lock = threading.RLock()  # whoever works with rows holds it
        self.warm_count = warm = manifest.warm_count
        self.item_count = count = manifest.item_count
        self.item_ids: list[str] = bundle.document("item_ids")
        self.unit_vectors = RowTable(bundle.array("directions"))
        self.norms = RowTable(bundle.array("lengths"))
        self.codes = RowTable(bundle.array("codes"))
        self.texts = CompactUnitRows(bundle.array("texts"))

        self._bundle = bundle
        self._cold_item_encoder = cold_item_encoder
        self._bundle_rows = {item_id: row for row, item_id in enumerate(self.item_ids)}
        self.item_indexes = ItemIndexes(self._bundle_rows)
        self._table = AttributeTable(bundle.arrays("attributes"))
        self.reading = catalogue_reading(bundle)
        stored = read_attributes(bundle)
        self.kinds, self.group_column, self._added = stored.kinds, stored.group_column, stored.added
        self._index = AttributeIndex(stored.by_value, stored.added)
        self.hints = ValueHints(self._index, self.kinds, self._table.sample)
        self.groups = GrowingArray(stored.groups)  # by row
        self.has_groups = bool(stored.groups.any())
        # As JSON, which takes a third of the room and no time of the garbage collector's.
        self._changes: dict[str, bytes | None] = {}  # None for a deleted item of the bundle's
        self._hidden: set[str] = set()
        self._deleted: set[str] = set()
        self._moved: dict[str, int] = {}  # the items that are not at a row of the bundle's
        self._free_rows: list[int] = []
        self._visible = GrowingArray(np.ones(count, dtype=np.bool_))
        self._listable: dict[tuple[Condition, ...], tuple[Mask, tuple[int, int]]] = {}
        self.revision = 0  # counts the calls of `apply`

        self._cold_life = math.inf if max_cold_age is None else max_cold_age
        self._next_expiry = manifest.created_at + self._cold_life
        self._cold_expiries = GrowingArray(np.full(count - warm, float(self._next_expiry)))

        indexes = {
            name: ApproximateIndex.from_array(it)
            for name, it in bundle.arrays("approximate").items()
        }
        vectors = self.unit_vectors.bundled
        self.warm_index = VectorIndex(0, vectors[:warm], indexes.get("warm"))
        self.registered_index = RegisteredIndex(count, bundle.array("sample_queries"), self.lock)
        bundled_cold = VectorIndex(warm, vectors[warm:], indexes.get("cold"))
        self.cold_indexes = bundled_cold, self.registered_index

    def rows_of(self, item_ids: Sequence[str]) -> Ints:
        """Return each item's row; NO_ROW if it is unknown, deleted or can't be placed."""
        return look_up(item_ids, self._moved, self._bundle_rows)

    def eligible(self, conditions: tuple[Condition, ...] = ()) -> Eligible:
        """Return the rows that may be recommended, for one request to narrow further."""
        if (now := time.time()) >= self._next_expiry:
            expiries = self._cold_expiries.values
            self._visible.values[self.warm_count :] &= expiries > now
            self._next_expiry = expiries.min(where=expiries > now, initial=math.inf)
            self._listable.clear()
        if (shared := self._listable.get(conditions)) is None:
            if len(self._listable) == CACHED_FILTERS:
                self._listable.clear()
            visible = self._visible.values
            mask = visible & self.matching(conditions) if conditions else visible
            shared = self._listable[conditions] = mask, count_rows(mask, self.warm_count)
        return Eligible(shared[0], self.warm_count, shared[1])

    def listed_ids(self) -> list[str]:
        """Return the IDs of the items that may be recommended."""
        with self.lock:
            return [self.item_ids[row] for row in self.eligible().rows()]

    def matching(self, conditions: tuple[Condition, ...]) -> Mask:
        """Return which rows pass a filter, visible or not. The caller must not change the mask."""
        return self._index.matching(conditions)

    def with_variants(self, rows: Ints) -> Ints:
        """Return some rows, and those of their items' variants."""
        groups = self.groups.values
        if not self.has_groups or not len(own := groups[rows][groups[rows] != NO_GROUP]):
            return rows
        return np.append(rows, np.flatnonzero(np.isin(groups, own)))

    @property
    def cold_count(self) -> int:
        with self.lock:
            return self.eligible().cold

    def has_met(self, item_id: str) -> bool:
        """Whether an item is in the catalogue, or was deleted from it."""
        return item_id in self._bundle_rows or item_id in self._changes or item_id in self._deleted

    def is_warm(self, item_id: str) -> bool:
        return self._bundle_rows.get(item_id, self.warm_count) < self.warm_count

    def bundled(self, item_id: str) -> Attributes | None:
        """Return the attributes that the bundle has for an item, whatever the store says."""
        row = self._bundle_rows.get(item_id)
        return None if row is None else self._table[row]

    def attribute_json(self, item_id: str) -> bytes | memoryview | None:
        """Return an item's present attributes unparsed. The caller holds the lock."""
        row = self._bundle_rows.get(item_id)
        return self._changes.get(item_id, None if row is None else self._table.json(row))

    def get(self, item_id: str) -> Item | None:
        with self.lock:
            if (text := self.attribute_json(item_id)) is None:
                return None
            rows = self.rows_of([item_id])
            return Item(
                item_id=item_id,
                attributes=orjson.loads(text),
                hidden=item_id in self._hidden,
                cold=not self.is_warm(item_id),
                semantic_id=None if rows[0] == NO_ROW else self.codes.take(rows)[0].tolist(),
            )

    def search(self, text: str, limit: int, *, only_hidden: bool = False) -> list[Item]:
        """Return items whose ID or values hold every word: the store's first, then the bundle's."""
        words = text.casefold().split()

        def matches(item: Item) -> bool:
            values = map(spell, elements(list(item.attributes.values())))
            haystack = " ".join([item.item_id, *values]).casefold()
            return all(word in haystack for word in words)

        with self.lock:
            named = (
                sorted(self._hidden) if only_hidden else [text.strip(), *reversed(self._changes)]
            )
        changed, longest = dict.fromkeys(named), max(text.split(), key=len, default="")
        rows = () if only_hidden else self._table.rows_containing(longest)
        others = (i for row in rows if (i := self.item_ids[row]) not in changed)
        found = filter(None, map(self.get, chain(changed, others)))
        return list(islice(filter(matches, found), limit))

    def prepare(self, records: Sequence[ItemRecord], removed: Sequence[str] = ()) -> ItemUpdates:
        """Do the slow work for `apply`, without the lock. `removed` items lost their record."""
        changes, cold = [], []
        for item_id in removed:
            bundled = self.bundled(item_id)
            changes.append(
                ItemUpdate(
                    item_id=item_id,
                    exists=bundled is not None,
                    index_entries=index_entries(bundled or {}),
                    group=group_key(self.group_column, item_id, bundled or {}),
                )
            )
        for record in records:
            bundled = self.bundled(record.item_id)
            changes.append(change := ItemUpdate.of(record, bundled, self.group_column))
            if change.exists and not self.is_warm(record.item_id):
                cold.append((change, record, bundled))
        self._cold_item_encoder.place(cold)
        self.kinds.learn(record.attributes for record in records)
        return changes

    def apply(self, changes: ItemUpdates) -> None:
        """Make prepared changes visible, all at once."""
        latest = list({change.item_id: change for change in changes}.values())
        with self.lock:
            self.revision += 1
            self.hints.forget()
            self._listable.clear()
            moves = np.array(list(map(self._move, latest)), dtype=np.int64).reshape(-1, 2)
            self._visible.grow_to(len(self.item_ids))
            self._cold_expiries.grow_to(len(self.item_ids) - self.warm_count)
            self._visible.values[moves[moves[:, 0] != NO_ROW, 0]] = False
            self.item_indexes.move([change.item_id for change in latest], moves[:, 1])
            present = moves[:, 1] != NO_ROW
            latest, (old_rows, rows) = list(compress(latest, present)), moves[present].T
            self._visible.values[rows] = [not change.hidden for change in latest]
            entries = [change.index_entries for change in latest]
            self._index.replace(rows, entries, list(map(self._first_met, latest)))
            self.groups.grow_to(len(self.item_ids))
            self.groups.values[rows] = [change.group for change in latest]
            self.has_groups |= any(change.group != NO_GROUP for change in latest)
            self._set_expiries(rows, latest)
            placed = self._set_vectors(old_rows, rows, latest)
            self.registered_index.update(self.unit_vectors.added.values, placed.tolist())

    def _first_met(self, change: ItemUpdate) -> int:
        """Registering an item that the bundle has doesn't make it new."""
        row = self._bundle_rows.get(change.item_id)
        times = (change.registered_at, None if row is None else int(self._added[row]))
        return min(each for each in times if each is not None)

    def _move(self, change: ItemUpdate) -> tuple[int, int]:
        """Note an item's new state, and return its old row and its new one."""
        item_id = change.item_id
        home = self._bundle_rows.get(item_id, NO_ROW)
        existed = self._changes.pop(item_id, b"" if home != NO_ROW else None) is not None
        self.item_count += change.exists - existed
        if (old_row := self._moved.pop(item_id, home)) not in (NO_ROW, home):
            self._free_rows.append(old_row)
        row = self._free_row(item_id) if change.vectors else home if change.exists else NO_ROW
        if row != home:
            self._moved[item_id] = row
        if change.attributes is not None or (home != NO_ROW and not change.exists):
            self._changes[item_id] = change.attributes
        (self._hidden.add if change.hidden else self._hidden.discard)(item_id)
        (self._deleted.discard if change.exists else self._deleted.add)(item_id)
        return old_row, row

    def _set_expiries(self, rows: Ints, changes: ItemUpdates) -> None:
        created_at, cold = self._bundle.manifest.created_at, rows >= self.warm_count
        starts = np.array([change.registered_at or created_at for change in changes], np.float64)
        expiries = starts[cold] + self._cold_life
        self._cold_expiries.values[rows[cold] - self.warm_count] = expiries
        self._next_expiry = expiries.min(initial=self._next_expiry)

    def _set_vectors(self, old_rows: Ints, rows: Ints, changes: ItemUpdates) -> Ints:
        """Return the rows whose vector is new. A price feed rewrites many without moving them."""
        vectors = [change.vectors for change in changes if change.vectors]
        if not vectors:
            return rows[:0]
        placed = np.array([change.vectors is not None for change in changes])
        rows, unmoved = rows[placed], (rows == old_rows)[placed]
        units = np.array([each.unit_vector for each in vectors])
        unmoved[unmoved] = (self.unit_vectors.take(rows[unmoved]) == units[unmoved]).all(axis=1)
        self.unit_vectors.put(rows, units)
        self.norms.put(rows, [each.norm for each in vectors])
        self.codes.put(rows, [each.codes for each in vectors])
        self.texts.put(rows, [each.text for each in vectors])
        moved: Ints = rows[~unmoved]
        return moved

    def _free_row(self, item_id: str) -> int:
        if self._free_rows:
            row = self._free_rows.pop()
            self.item_ids[row] = item_id
            return row
        self.item_ids.append(item_id)
        return len(self.item_ids) - 1
