"""Reads a log's files as the store would have them: without erased users, and with merges."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from tigon.event_tables import with_merges_and_erasures
from tigon.shown_lists import lists_in_files, with_lists
from tigon_models.errors import InputError
from tigon_models.kinds import EventKinds
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.event_table import event_rows, table_options
from tigon_offline.data.reading.events import read_events
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.load import ReadingReport, TableSource, is_given, read_dataset
from tigon_offline.runtime.progress import Advance, unreported
from tigon_service.connections.urls import may_have_store
from tigon_service.errors import StoreError
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings


def erasure_times(settings: Settings) -> list[int]:
    with _store_if_any(settings) as store:
        return list(store.erasures().values()) if store else []


def read_log(
    events: TableSource,
    items: TableSource | None,
    options: InputOptions,
    settings: Settings,
    model_kinds: EventKinds | None = None,
    *,
    keep_future: bool = False,
    shown: TableSource | None = None,
    advance: Advance = unreported,
) -> tuple[Dataset, ReadingReport]:
    """`settings` say where the store is."""
    dataset, report = _read_events(
        events, items, options, settings, model_kinds, keep_future, advance
    )
    if not is_given(shown):
        return dataset, report
    ids = dataset.log.user_ids, dataset.catalogue.item_ids
    with _store_if_any(settings) as store:
        return with_lists(report, lists_in_files(shown, *ids, options, store, report.findings))


def _read_events(
    events: TableSource,
    items: TableSource | None,
    options: InputOptions,
    settings: Settings,
    model_kinds: EventKinds | None,
    keep_future: bool,
    advance: Advance,
) -> tuple[Dataset, ReadingReport]:
    findings = Findings()
    with _store_if_any(settings) as store:
        if store is None or not (store.erasures() or store.merges()):
            return read_dataset(
                events,
                items,
                options,
                model_kinds=model_kinds,
                keep_future=keep_future,
                advance=advance,
            )
        read = read_events(
            events,
            options,
            findings,
            verbatim=True,
            item_fields=not is_given(items),
            model_kinds=model_kinds,
            keep_future=keep_future,
            advance=advance,
        )
        table = with_merges_and_erasures(event_rows(read), store, findings)
    if not len(table):
        raise InputError("all of the log's events are of users who were erased from the store")
    return read_dataset(
        table.lazy(),
        read.item_fields or items,
        table_options(options),
        findings=findings,
        log_column=read.columns["item"],
        model_kinds=read.event_kinds,
        keep_future=keep_future,
    )


@contextmanager
def _store_if_any(settings: Settings) -> Iterator[EventStore | None]:
    """A SQLite file that isn't there has erased nobody. A store that is down is an error."""
    if not may_have_store(settings):
        yield None
        return
    try:
        with closing(open_event_store(settings)) as store:
            yield store
    except StoreError as error:
        raise StoreError(f"can't tell which of the log's users were erased: {error}") from None
