"""What a new version inherits: when each item was added, and how variants are grouped."""

from contextlib import closing
from dataclasses import replace

from tigon_models.bundle.directory import ModelDirectory
from tigon_models.catalogue.bundled import added_times, group_column_of
from tigon_offline.data.dataset import Dataset
from tigon_service.connections.urls import may_have_store
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings


def with_inherited(dataset: Dataset, settings: Settings) -> Dataset:
    """Read the current version, and the store that serves it, even for a run from files."""
    directory, catalogue = ModelDirectory(settings.model_dir), dataset.catalogue
    if (bundle := directory.open_if_whole()) is None:
        return dataset
    known, added = set(bundle.document("item_ids")), added_times(bundle)
    if may_have_store(settings):
        with closing(open_store(settings)) as item_store:
            for record in item_store.snapshot().decoded():
                key, time = record.item_id, record.registered_at
                if time is not None and (key in added or key not in known):
                    added[key] = min(time, added.get(key, time))
    column = catalogue.group_column
    if column is None and (earlier := group_column_of(bundle)) in catalogue.attributes.columns:
        column = earlier
    return replace(dataset, catalogue=replace(catalogue, added=added, group_column=column))
