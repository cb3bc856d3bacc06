"""Drops from a store what the served catalogues have caught up with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tigon_models.attributes import Attributes
from tigon_models.catalogue.items import ItemRecord
from tigon_models.catalogue.live import LiveCatalogue
from tigon_service.items.editing import Records, has_given_vector
from tigon_service.items.replica import Replica
from tigon_service.items.stores.encoding import revision


@dataclass(frozen=True)
class Pruned:
    dropped: int  # records that left the store
    reduced: int  # records that keep what the catalogue doesn't say, such as `hidden`


def prune(
    replica: Replica,
    catalogues: Sequence[LiveCatalogue],
    *,
    before: int | None,
    deletions: bool,
    dry_run: bool,
) -> Pruned:
    """Drop what every one of the catalogues says too, which changes no item.

    With `before`, in Unix seconds, only older records are pruned, and the catalogues win where
    they differ.
    """
    outcomes: Records = {}

    def remainder(record: ItemRecord) -> ItemRecord | None:
        rows = [catalogue.bundled(record.item_id) for catalogue in catalogues]
        if before is not None and revision(replica.records.get(record.item_id)) >= before * 10**9:
            return record
        if record.deleted:
            return None if deletions and all(row is None for row in rows) else record
        # An item that only the log named has an empty row, which replaces nothing.
        if any(row is None or (not row and record.registered_at is not None) for row in rows):
            return record
        return (_not_in if before is None else _not_named_in)(record, [row or {} for row in rows])

    def edit(stored: Records) -> Records:
        edited: Records = {}
        for item_id, record in stored.items():
            outcomes.pop(item_id, None)  # from an attempt that another writer overtook
            if record is not None and (left := remainder(record)) is not record:
                edited[item_id] = left
        outcomes.update(edited)
        return {} if dry_run else edited

    replica.update_in_parts(list(replica.records), edit, keep_time=True)
    dropped = sum(record is None for record in outcomes.values())
    return Pruned(dropped, len(outcomes) - dropped)


def _not_in(record: ItemRecord, rows: list[Attributes]) -> ItemRecord | None:
    if has_given_vector(record):  # a bundle doesn't keep the vectors that it was given
        return record
    kept = {
        name: value
        for name, value in record.attributes.items()
        if not all(_same(value, row.get(name)) for row in rows)
    }
    # A registered item stands alone, so it also removes the attributes that it lacks.
    lacks_some = any(row.keys() - record.attributes.keys() for row in rows)
    if record.registered_at is not None and (kept or lacks_some):
        return record
    if kept:
        return record if len(kept) == len(record.attributes) else replace(record, attributes=kept)
    return _with_only(record, {})


def _not_named_in(record: ItemRecord, rows: list[Attributes]) -> ItemRecord | None:
    kept = {
        name: value
        for name, value in record.attributes.items()
        if value is not None and not all(name in row for row in rows)
    }
    return _with_only(record, kept)


def _with_only(record: ItemRecord, attributes: Attributes) -> ItemRecord | None:
    if not attributes and not record.hidden:
        return None
    if attributes == record.attributes and record.registered_at is None:
        return record
    return ItemRecord(item_id=record.item_id, attributes=attributes, hidden=record.hidden)


def _same(one: object, other: object) -> bool:
    """Python takes True for 1, and a filter doesn't."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    return one == other and isinstance(one, bool) == isinstance(other, bool)
