"""What `tigon train --store` learns from: a store's events and items, joined with any files."""

from collections.abc import Sequence
from contextlib import closing
from os import PathLike, fspath
from pathlib import Path

import polars as pl

from tigon.event_tables import stored_events, without_erased
from tigon_models.attributes import Attributes
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.attribute_table import AttributeTable
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.event_table import (
    event_table,
    table_options,
    union,
    with_pseudonyms,
)
from tigon_offline.data.reading.events import read_events
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.load import ReadingReport, TableSource, is_given, read_dataset
from tigon_offline.data.table_files import table_from_rows
from tigon_service.connections.urls import locate_store
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.backups import catalogue_row
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import read_settings


def read_store_dataset(
    events: TableSource | None,
    items: TableSource | None,
    options: InputOptions,
    *,
    model_dir: str | PathLike[str],
    store: str | PathLike[str] | None,
) -> tuple[Dataset, ReadingReport]:
    """`store` is by default the one that `tigon serve` would use for `model_dir`."""
    settings = read_settings(model_dir=model_dir, store=store and fspath(store))
    if isinstance(place := locate_store(settings), Path) and not place.exists():
        raise InputError(f"there is no store at {place}; name one with --store, or give a log")
    findings, log_column = Findings(), "item_id"
    with closing(open_event_store(settings)) as event_store:
        table, erasures = stored_events(event_store), event_store.erasures()
    table = table.remove(pl.col("user_id").is_in(options.missing_ids))
    if is_given(events):
        read = read_events(events, options, findings, verbatim=True)
        log_column = read.columns["item"]
        table = union(without_erased(event_table(read), erasures, findings), table)
    if table.is_empty():
        raise InputError(f"the store at {event_store.name} has no events; send some, or give a log")
    with closing(open_store(settings)) as item_store:
        records = sorted(item_store.snapshot().decoded(), key=lambda record: record.item_id)

    directory = ModelDirectory(model_dir)
    sources = [items] if is_given(items) else []
    bundle = directory.open() if not sources and directory.has_current() else None
    rows = _catalogue_rows(bundle, records, table["item_id"])
    if rows:
        sources.append(table_from_rows(rows))
    if bundle is not None:
        options = _with_columns_of(bundle, options, {name for row in rows for name in row})
    return read_dataset(
        with_pseudonyms(table),
        sources,  # type: ignore[arg-type]  # the reader flattens lists
        table_options(options),
        findings=findings,
        log_column=log_column,
    )


def _catalogue_rows(
    bundle: Bundle | None, records: Sequence[ItemRecord], logged: pl.Series
) -> list[Attributes]:
    """Return the bundle's items as the store has changed them, then the store's own."""
    rows: dict[str, Attributes] = {}
    if bundle is not None:
        if bundle.manifest.embedding.kind == "given":
            raise InputError(
                f"version {bundle.version} was trained on your own embeddings, which it doesn't "
                "keep; give the catalogue with --items"
            )
        table = AttributeTable(bundle.arrays("attributes"))
        rows = {item_id: table[row] for row, item_id in enumerate(bundle.document("item_ids"))}
    with_events = set(logged.unique())
    for record in records:
        if not record.deleted:
            rows[record.item_id] = catalogue_row(record, record.merged(rows.get(record.item_id)))
        elif record.item_id not in with_events:  # otherwise it still explains those histories
            rows.pop(record.item_id, None)
    return [attributes | {"item_id": item_id} for item_id, attributes in rows.items()]


def _with_columns_of(bundle: Bundle, options: InputOptions, present: set[str]) -> InputOptions:
    """Keep the version's text and field columns, unless the user chose others."""
    used = {
        "text_columns": bundle.manifest.embedding.text_columns,
        "field_columns": dict.fromkeys(field["column"] for field in bundle.document("fields")),
    }
    kept = {
        option: tuple(name for name in names if name in present) or None
        for option, names in used.items()
        if getattr(options, option) is None and not options.ignore_columns
    }
    return options.model_copy(update=kept)
