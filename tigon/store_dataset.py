"""What `tigon train --store` learns from: a store's events and items, joined with any files."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from os import PathLike, fspath
from typing import Any

import polars as pl

from tigon.event_tables import SECOND, stored_rows, with_merges_and_erasures
from tigon.existing_store import require_store
from tigon.shown_lists import lists_in_files, stored_lists, with_lists
from tigon_models.attributes import value_at
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.attribute_table import AttributeTable, catalogue_reading
from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_models.kinds import EventKinds
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.event_table import (
    event_rows,
    table_options,
    union,
    with_pseudonyms,
)
from tigon_offline.data.reading.events import read_events
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.load import ReadingReport, TableSource, is_given, read_dataset
from tigon_offline.data.reading.opening.table import table_of_records
from tigon_offline.data.rows import Rows
from tigon_offline.runtime.progress import Advance, unreported
from tigon_service.events.event import Event
from tigon_service.events.stores.appending import without_excess_repeats
from tigon_service.events.stores.urls import open_event_store
from tigon_service.items.editing import has_given_vector
from tigon_service.items.stores.urls import open_store
from tigon_service.settings import Settings, read_settings

_USER, _ITEM = pl.col("user_id"), pl.col("item_id")


def read_store_dataset(
    events: TableSource | None,
    items: TableSource | None,
    options: InputOptions,
    *,
    model_dir: str | PathLike[str],
    store: str | PathLike[str] | None,
    model_kinds: EventKinds | None = None,
    shown: TableSource | None = None,
    advance: Advance = unreported,
) -> tuple[Dataset, ReadingReport, dict[str, Any]]:
    """`store` is by default the one that `tigon serve` would use for `model_dir`.

    Also return how far the events reach, so that a service counts only those that came later.
    """
    settings = read_settings(model_dir=model_dir, store=store and fspath(store))
    require_store(settings)
    findings, log_column = Findings(), "item_id"
    sources: list[TableSource] = [items] if is_given(items) else []
    with closing(open_event_store(settings)) as event_store:
        reach: dict[str, Any] = {"position": event_store.position(), "files_end": None}
        blocks = event_store.scan(until=reach["position"])  # later ones are counted live
        table = stored_rows(_within_limits(blocks, settings, model_kinds, findings))
        if options.missing_ids:
            table = table.filter(~_USER.is_in(options.missing_ids).fill_null(False))
        if is_given(events):
            read = read_events(
                events,
                options,
                findings,
                verbatim=True,
                item_fields=not sources,
                model_kinds=model_kinds,
            )
            sources += filter(None, [read.item_fields])
            log_column = read.columns["item"]
            logged = event_rows(read)
            reach["files_end"] = min(logged.max(SECOND), int(time.time()))
            table = union(with_merges_and_erasures(logged, event_store, findings), table)
        lists = stored_lists(event_store)
        if is_given(shown) and len(table):
            ids = table.distinct(_USER), table.distinct(_ITEM)
            lists = pl.concat([lists_in_files(shown, *ids, options, event_store, findings), lists])
    if not len(table):
        raise InputError(f"the store at {event_store.name} has no events; send some, or give a log")
    with closing(open_store(settings)) as item_store:
        records = sorted(item_store.snapshot().decoded(), key=lambda record: record.item_id)

    directory = ModelDirectory(model_dir)
    bundle = directory.open() if not is_given(items) and directory.has_current() else None
    if stored := _stored_items(bundle, records, table.distinct(_ITEM)):
        reading = None if bundle is None else catalogue_reading(bundle)
        sources.append(table_of_records(stored, "the store", reading))
    if bundle is not None:
        options = _with_columns_of(bundle, options, stored)
    table, named_lists = with_pseudonyms(table, Rows.held(lists))
    lists = named_lists.collect().drop_nulls("user_id")
    _, report = read_dataset(
        table.lazy(),
        sources,  # type: ignore[arg-type]  # the reader flattens lists
        table_options(options),
        findings=findings,
        log_column=log_column,
        advance=advance,
        model_kinds=model_kinds,
    )
    return *with_lists(report, lists), reach


def bundled_catalogue(bundle: Bundle, options: InputOptions) -> tuple[TableSource, InputOptions]:
    """Return a version's own catalogue, and the options that read it as that version did."""
    items = _stored_items(bundle, [], pl.Series(dtype=pl.String))
    table = table_of_records(items, f"version {bundle.version}", catalogue_reading(bundle))
    return table, _with_columns_of(bundle, options, items)


def _within_limits(
    blocks: Iterable[list[Event]], settings: Settings, kinds: EventKinds | None, findings: Findings
) -> Iterator[list[Event]]:
    """Leave out the repeats that the live counts did, or training would bring them back."""
    excess = 0
    for block in blocks:
        yield (kept := without_excess_repeats(block, settings, kinds))
        excess += len(block) - len(kept)
    if excess:
        findings.warnings.append(
            f"left out {count_of(excess, 'stored event')} past the hourly limit on repeats"
        )


def _stored_items(
    bundle: Bundle | None, records: Sequence[ItemRecord], logged: pl.Series
) -> list[ItemRecord]:
    """Return the bundle's items as the store has changed them, then the store's own."""
    items: dict[str, ItemRecord] = {}
    with_events = set(logged.unique())
    if bundle is not None:
        if bundle.manifest.embedding.kind == "given":
            raise InputError(
                f"version {bundle.version} was trained on your own embeddings, which it doesn't "
                "keep; give the catalogue with --items"
            )
        table = AttributeTable(bundle.arrays("attributes"))
        for row, item_id in enumerate(bundle.document("item_ids")):
            # An empty row leaves room for the fields that a log has.
            made = bundle.manifest.created_at if table[row] or item_id not in with_events else None
            items[item_id] = ItemRecord(item_id=item_id, attributes=table[row], registered_at=made)
    for record in records:
        key, bundled = record.item_id, items.get(record.item_id)
        if record.deleted:
            if key not in with_events:  # otherwise it still explains those histories
                items.pop(key, None)
            continue
        items[key] = replace(
            record, embedding=record.embedding if has_given_vector(record) else None
        )
        if bundled is not None and record.registered_at is None:
            attributes = bundled.attributes | record.attributes
            items[key] = replace(
                items[key], attributes=attributes, registered_at=bundled.registered_at
            )
    return list(items.values())


def _with_columns_of(
    bundle: Bundle, options: InputOptions, items: Sequence[ItemRecord]
) -> InputOptions:
    """Keep the version's text and field columns, unless the user chose others."""

    def is_present(name: str) -> bool:
        return any(value_at(item.attributes, name) is not None for item in items)

    used = {
        "text_columns": bundle.manifest.embedding.text_columns,
        "field_columns": dict.fromkeys(field["column"] for field in bundle.document("fields")),
    }
    kept = {
        option: tuple(name for name in names if is_present(name)) or None
        for option, names in used.items()
        if getattr(options, option) is None and not options.ignore_columns
    }
    return options.model_copy(update=kept)
