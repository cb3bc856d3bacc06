"""Gives a data set its shown lists, from files and from a store."""

from collections.abc import Mapping
from dataclasses import replace

import orjson
import polars as pl

from tigon.event_tables import with_merges_and_erasures
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Dataset
from tigon_offline.data.reading.event_table import TIME_TYPE
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.load import ReadingReport, TableSource
from tigon_offline.data.reading.shown import read_shown
from tigon_offline.data.rows import Rows
from tigon_offline.data.shown import SCHEMA, tidy_lists
from tigon_service.events.stores.base import EventStore


def lists_in_files(
    source: TableSource,
    user_ids: pl.Series,
    item_ids: pl.Series,
    options: InputOptions,
    store: EventStore | None,
    findings: Findings,
) -> pl.DataFrame:
    """The store's erasures and merges apply, as they do to a log's files."""
    lists = read_shown(source, user_ids, item_ids, options, findings)
    if store is None:
        return lists
    dated = lists.with_columns((pl.col("timestamp") * 10**6).cast(TIME_TYPE))
    kept = with_merges_and_erasures(Rows.held(dated), store, findings).collect()
    return kept.with_columns(pl.col("timestamp").dt.epoch("s"))


def stored_lists(store: EventStore) -> pl.DataFrame:
    tables = [SCHEMA.to_frame()]
    for block in store.shown.scan():
        rows = [
            (each.user_id, each.timestamp, list(each.item_ids), each.offset, _json(each.context))
            for each in block
        ]
        tables.append(pl.DataFrame(rows, SCHEMA, orient="row"))
    return pl.concat(tables)


def _json(context: Mapping[str, str] | None) -> str | None:
    return orjson.dumps(context).decode() if context else None


def with_lists(report: ReadingReport, lists: pl.DataFrame) -> tuple[Dataset, ReadingReport]:
    dataset = replace(report.dataset, shown=tidy_lists(lists))
    return dataset, replace(report, dataset=dataset)
