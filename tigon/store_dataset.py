"""What `tigon train --store` learns from: a store's events and items, joined with any files."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from os import PathLike, fspath
from pathlib import Path

import polars as pl

from tigon.event_tables import table_of_events, without_erased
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
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.load import ReadingReport, TableSource, is_given, read_dataset
from tigon_offline.data.table_files import table_from_rows
from tigon_service.connections.urls import locate_store
from tigon_service.events.event import Event
from tigon_service.events.stores.appending import without_excess_repeats
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.backups import catalogue_row
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings, read_settings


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
        table = table_of_events(_within_limits(event_store.scan(), settings, findings))
        erasures = event_store.erasures()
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


def erasure_times(model_dir: str | PathLike[str], store: str | PathLike[str] | None) -> list[int]:
    settings = read_settings(model_dir=model_dir, store=store and fspath(store))
    with closing(open_event_store(settings)) as event_store:
        return list(event_store.erasures().values())


def bundled_catalogue(bundle: Bundle, options: InputOptions) -> tuple[pl.DataFrame, InputOptions]:
    """Return a version's own catalogue, and the options that read it as that version did."""
    rows = _catalogue_rows(bundle, [], pl.Series(dtype=pl.String))
    options = _with_columns_of(bundle, options, {name for row in rows for name in row})
    return table_from_rows(rows), options.model_copy(update={"catalogue_id_column": "item_id"})


def _within_limits(
    blocks: Iterable[list[Event]], settings: Settings, findings: Findings
) -> Iterator[list[Event]]:
    """Leave out the repeats that the live counts did, or training would bring them back."""
    excess = 0
    for block in blocks:
        yield (kept := without_excess_repeats(block, settings))
        excess += len(block) - len(kept)
    if excess:
        findings.warnings.append(
            f"left out {count_of(excess, 'stored event')} past the hourly limit on repeats"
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
