"""Drops from a store what a newer bundle's catalogue has replaced."""

from dataclasses import dataclass

from tigon_models.catalogue.items import ItemRecord
from tigon_models.catalogue.live import LiveCatalogue
from tigon_service.items.editing import Records
from tigon_service.items.replica import Replica
from tigon_service.items.stores.encoding import revision


@dataclass(frozen=True)
class Pruned:
    dropped: int  # records that left the store
    reduced: int  # records that keep what the catalogue doesn't say, such as `hidden`


def prune(
    replica: Replica, catalogue: LiveCatalogue, *, before: int, deletions: bool, dry_run: bool
) -> Pruned:
    """Prune the records last written before `before`, in Unix seconds."""
    outcomes: Records = {}

    def edit(stored: Records) -> Records:
        edited: Records = {}
        for item_id, record in stored.items():
            outcomes.pop(item_id, None)  # from an attempt that another writer overtook
            if record is not None and revision(replica.records.get(item_id)) < before * 10**9:
                remainder = _remainder(record, catalogue, deletions)
                if remainder is not record:
                    edited[item_id] = remainder
        outcomes.update(edited)
        return {} if dry_run else edited

    replica.update_in_parts(list(replica.records), edit, keep_time=True)
    dropped = sum(record is None for record in outcomes.values())
    return Pruned(dropped, len(outcomes) - dropped)


def _remainder(record: ItemRecord, catalogue: LiveCatalogue, deletions: bool) -> ItemRecord | None:
    bundled = catalogue.bundled(record.item_id)
    if record.deleted:
        return None if deletions and bundled is None else record
    # An item that only the log named has an empty row, which replaces nothing.
    if bundled is None or (not bundled and record.registered_at is not None):
        return record
    kept = {
        name: value
        for name, value in record.attributes.items()
        if name not in bundled and value is not None
    }
    if not kept and not record.hidden:
        return None
    if kept == record.attributes and record.registered_at is None:
        return record
    return ItemRecord(item_id=record.item_id, attributes=kept, hidden=record.hidden)
