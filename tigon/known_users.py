"""Makes a training log's users known to the service, so that a list by `user_id` is theirs."""

import shlex
from contextlib import closing
from os import PathLike, fspath
from pathlib import Path

import polars as pl

from tigon.event_tables import SECOND, user_batches
from tigon_models.bundle.manifest import Manifest
from tigon_models.errors import BucketError, InputError
from tigon_models.guests import is_guest
from tigon_models.kinds import Kind
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.event_table import event_rows
from tigon_offline.data.reading.events import read_events
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.sources import TableSource
from tigon_offline.runtime.progress import Advance
from tigon_service.connections.urls import locate_store_if_any
from tigon_service.errors import StoreError
from tigon_service.events.stores.sqlite import SqliteEventStore
from tigon_service.settings import read_settings

_EVENTS_AT_ONCE = 10_000  # a running service's writes wait meanwhile


def store_users(
    events: TableSource,
    options: InputOptions,
    model_dir: str | PathLike[str],
    manifest: Manifest,
    advance: Advance,
) -> str:
    """Add a log to the histories in the SQLite store that serves a directory, and say how it went.

    They go to the store and not into the bundle, so that an erasure removes them. Many services
    may share a Redis, so that is filled only on request.
    """
    settings = read_settings(model_dir=model_dir)
    command = f"tigon events import {shlex.quote(fspath(model_dir))} LOG"
    if (path := locate_store_if_any(settings)) is None:
        return (
            "TIGON_STORE names no store, so no erasures were applied, and no histories are stored. "
            f"To make the log's users known:  {command} --store URL"
        )
    if not isinstance(path, Path):
        return f"To make the log's users known to the store at TIGON_STORE:  {command}"
    findings, kinds = Findings(), manifest.events.kinds
    sources = events if isinstance(events, list | tuple) else [events]
    if any(isinstance(each, str | PathLike) and Path(each).is_fifo() for each in sources):
        return f"A pipe can't be read a second time. To make the log's users known:  {command}"
    try:
        read = read_events(events, options, findings, verbatim=True, model_kinds=kinds)
    except (InputError, BucketError) as error:
        return f"The log can't be read again ({error}). To make its users known:  {command}"
    added, dropped, sent = 0, 0, 0
    try:
        with closing(SqliteEventStore(path, settings)) as store:
            # Before an update, an earlier run stored the rest.
            since = store.log_end() if manifest.trained_on.get("update") else 0
            rows = event_rows(read).filter(pl.col("user_id").is_not_null() & (since <= SECOND))
            for batch in user_batches(rows, _EVENTS_AT_ONCE):
                shows = {
                    n
                    for n in {it.event_type for it in batch}
                    if kinds.of_type(n) == Kind.IMPRESSION
                }
                guests = set(filter(is_guest, {it.user_id for it in batch}))
                acts = [
                    it for it in batch if it.event_type not in shows and it.user_id not in guests
                ]
                new = store.add_log(acts, manifest.events.ties, kinds)
                added, dropped = added + sum(new), dropped + new.dropped
                advance((sent := sent + len(batch)) / len(rows))
    except StoreError as error:
        return f"The log's users are not all stored, since {error}. To store them:  {command}"
    limit = f" TIGON_MAX_USER_EVENTS dropped the oldest {dropped:,}." if dropped else ""
    return f"Added {count_of(added, 'event')} to the users' histories in {path}.{limit}"
