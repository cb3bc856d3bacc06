"""Between a store's events and the tables that the reader and the trainer take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

import numpy as np
import orjson
import polars as pl

from tigon_offline.data.reading.event_table import SCHEMA, TIME_TYPE
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.rows import ROW, Rows
from tigon_service.events.event import Event
from tigon_service.events.stores.appending import context_json
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.merges import Merges, account_at, user_digest

_BATCH = 1_000  # small enough that a running service's writes don't wait long
SECOND = pl.col("timestamp").dt.epoch("s")
_OPTIONAL = ("quantity", "value", "order_id", "recommendation_id", "event_id", "rating", "context")


def stored_rows(scanned: Iterable[list[Event]]) -> Rows:
    """Return a store's events, oldest first."""
    rows = Rows.of(chain([SCHEMA.to_frame()], map(_table, filter(None, scanned))))
    return Rows.of(rows.in_order(SECOND, pl.col("user_id")))


def _table(events: Sequence[Event]) -> pl.DataFrame:
    if not events:
        return SCHEMA.to_frame()
    schema = dict(SCHEMA) | {"timestamp": pl.Int64()}
    columns = dict(zip(Event._fields, zip(*events, strict=True), strict=True))
    columns["context"] = tuple(
        context_json(event).decode() if event.context else None for event in events
    )
    table = pl.DataFrame({name: columns[name] for name in schema}, schema, strict=False)
    return table.with_columns((pl.col("timestamp") * 10**6).cast(TIME_TYPE))


def with_merges_and_erasures(rows: Rows, store: EventStore, findings: Findings) -> Rows:
    """Return a file's events as the store would take them."""
    erasures, merges = store.erasures(), store.merges()
    if not (erasures or merges):
        return rows

    def taken(table: pl.DataFrame) -> pl.DataFrame:
        table = without_erased(table, erasures)
        return without_erased(with_accounts(table, merges), erasures) if merges else table

    kept = rows.map(taken)
    if left_out := len(rows) - len(kept):
        findings.warnings.append(
            f"left out {count_of(left_out, 'event')} of users who were erased from the store; "
            "remove them from the files too"
        )
    return kept


def with_accounts(table: pl.DataFrame, merges: Merges) -> pl.DataFrame:
    """Give each merged visitor's events to the account."""
    merged = [user for user in table["user_id"].unique() if user in merges]
    rows = table["user_id"].is_in(merged).fill_null(False).arg_true()
    accounts = [
        account_at(merges.get, user_id, second)
        for user_id, second in table[rows].select("user_id", SECOND).iter_rows()
    ]
    return (
        table.with_columns(table["user_id"].clone().scatter(rows, accounts)) if accounts else table
    )


def without_erased(table: pl.DataFrame, erasures: Mapping[str, int]) -> pl.DataFrame:
    """Leave out what erased users did before their erasure, which a file may still hold."""
    users = table["user_id"].drop_nulls().unique() if erasures else ()
    erased = {user: at for user in users if (at := erasures.get(user_digest(user)))}
    if not erased:
        return table
    until = pl.col("user_id").replace_strict(erased, default=None, return_dtype=pl.Int64)
    return table.remove(until >= SECOND)


def without_stored(rows: Rows, store: EventStore) -> Rows:
    """Leave out users' events that the store has with more fields than the file has columns.

    A shop's export has no `recommendation_id`, yet its lines are the events that were sent live.
    """
    if not store.count_histories():
        return rows
    lacking = [name for name in _OPTIONAL if not rows.any(pl.col(name).is_not_null())]
    numbered = rows.with_columns(line=pl.col(ROW))
    groups = numbered.grouped(pl.coalesce("user_id", pl.col("line").cast(pl.String)))
    return Rows.of(_without_stored(group, lacking, store) for group in groups)


def _without_stored(table: pl.DataFrame, lacking: list[str], store: EventStore) -> pl.DataFrame:
    users = table["user_id"].drop_nulls().unique()
    tables = [
        _table([event for user in users[start : start + _BATCH] for event in store.events_of(user)])
        for start in range(0, len(users), _BATCH)
    ]
    stored = pl.concat([SCHEMA.to_frame(), *tables])
    if not any(stored[name].count() for name in lacking):
        return table.with_columns(copy=pl.lit(0, pl.Int64))
    names = [name for name in SCHEMA if name not in lacking]

    def identities(events: pl.DataFrame) -> pl.DataFrame:
        folded = pl.col("event_type").str.to_lowercase()
        fields = events.with_columns(SECOND, folded).select(names)
        return fields.with_columns(copy=pl.int_range(pl.len()).over(names))

    lines, key = identities(table).with_row_index(), [*names, "copy"]
    new = lines.join(identities(stored), key, "anti", nulls_equal=True, maintain_order="left")
    # The store numbers identical lines within a call, so those that remain must keep their numbers.
    remaining = table[new["index"]].with_columns(new["copy"])
    if "event_id" in lacking:
        return remaining
    return remaining.with_columns(copy=pl.col("copy") * pl.col("event_id").is_null())


def event_batches(rows: Rows) -> Iterator[list[Event]]:
    """Yield events in time order. No visit is split, so its pairs are as training's."""
    visit = SECOND, pl.coalesce("user_id", "order_id", "event_id", "item_id")
    ties = map(pl.col, ["timestamp", "line"] if "line" in rows else ["timestamp"])
    for table in rows.in_order(*visit, *ties):
        yield from _batches(table, visit, _BATCH)


def user_batches(rows: Rows, size: int) -> Iterator[list[Event]]:
    """Yield whole users' events."""
    for table in rows.grouped(user := pl.col("user_id")):
        yield from _batches(table.sort(user, "timestamp", maintain_order=True), [user], size)


def _batches(table: pl.DataFrame, together: Sequence[pl.Expr], size: int) -> Iterator[list[Event]]:
    groups = table.select(pl.struct(together).rle_id()).to_series().to_numpy()
    rows = table.with_columns(SECOND).select(
        name if name in table else pl.lit(Event._field_defaults[name]).alias(name)
        for name in Event._fields
    )
    start = 0
    while start < len(rows):
        stop = int(np.searchsorted(groups, groups[min(start + size, len(rows)) - 1], "right"))
        yield [
            event._replace(context=orjson.loads(str(event.context))) if event.context else event
            for event in map(Event._make, rows[start:stop].iter_rows())
        ]
        start = stop
