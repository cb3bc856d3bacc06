"""Between a store's events and the tables that the reader and the trainer take."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import orjson
import polars as pl

from tigon_offline.data.reading.event_table import SCHEMA, TIME_TYPE
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_service.events.event import Event
from tigon_service.events.stores.appending import context_json
from tigon_service.events.stores.base import EventStore
from tigon_service.events.stores.merges import Merges, account_at, user_digest

_BATCH = 1_000  # small enough that a running service's writes don't wait long
_SECOND = pl.col("timestamp").dt.epoch("s")
_OPTIONAL = ("quantity", "value", "order_id", "recommendation_id", "event_id", "rating", "context")


def stored_events(store: EventStore) -> pl.DataFrame:
    """Return all of a store's events, oldest first."""
    return table_of_events(store.scan())


def table_of_events(scanned: Iterable[list[Event]]) -> pl.DataFrame:
    schema = dict(SCHEMA) | {"timestamp": pl.Int64()}
    blocks = [pl.DataFrame(schema=schema)]
    for block in filter(None, scanned):
        columns = dict(zip(Event._fields, zip(*block, strict=True), strict=True))
        columns["context"] = tuple(
            context_json(event).decode() if event.context else None for event in block
        )
        blocks.append(pl.DataFrame({name: columns[name] for name in schema}, schema, strict=False))
    table = pl.concat(blocks, rechunk=True).sort("timestamp", "user_id", maintain_order=True)
    return table.with_columns((pl.col("timestamp") * 10**6).cast(TIME_TYPE))


def with_merges_and_erasures(
    table: pl.DataFrame, store: EventStore, findings: Findings
) -> pl.DataFrame:
    """Return a file's events as the store would take them."""
    erasures = store.erasures()
    table = without_erased(table, erasures, findings)
    if merges := store.merges():
        table = without_erased(with_accounts(table, merges), erasures, findings)
    return table


def with_accounts(table: pl.DataFrame, merges: Merges) -> pl.DataFrame:
    """Give each merged visitor's events to the account."""
    rows = table["user_id"].is_in(list(merges)).fill_null(False).arg_true()
    accounts = [
        account_at(merges.get, user_id, second)
        for user_id, second in table[rows].select("user_id", _SECOND).iter_rows()
    ]
    return (
        table.with_columns(table["user_id"].clone().scatter(rows, accounts)) if accounts else table
    )


def without_erased(
    table: pl.DataFrame, erasures: Mapping[str, int], findings: Findings
) -> pl.DataFrame:
    """Leave out what erased users did before their erasure, which a file may still hold."""
    users = table["user_id"].drop_nulls().unique() if erasures else ()
    erased = {user: at for user in users if (at := erasures.get(user_digest(user)))}
    if not erased:
        return table
    until = pl.col("user_id").replace_strict(erased, default=None, return_dtype=pl.Int64)
    kept = table.remove(until >= _SECOND)
    if left_out := len(table) - len(kept):
        findings.warnings.append(
            f"left out {count_of(left_out, 'event')} of users who were erased from the store; "
            "remove them from the files too"
        )
    return kept


def without_stored(table: pl.DataFrame, store: EventStore) -> pl.DataFrame:
    """Leave out users' events that the store has with more fields than the file has columns.

    A shop's export has no `recommendation_id`, yet its lines are the events that were sent live.
    """
    lacking = [name for name in _OPTIONAL if name not in table or not table[name].count()]
    users = table["user_id"].drop_nulls().unique() if store.count_histories() else ()
    stored = table_of_events(map(store.events_of, users))
    if not any(stored[name].count() for name in lacking if name in stored):
        return table
    names = [name for name in table.columns if name not in lacking]

    def identities(events: pl.DataFrame) -> pl.DataFrame:
        folded = pl.col("event_type").str.to_lowercase()
        fields = events.with_columns(_SECOND, folded).select(names)
        return fields.with_columns(copy=pl.int_range(pl.len()).over(names))

    lines, key = identities(table).with_row_index(), [*names, "copy"]
    new = lines.join(identities(stored), key, "anti", nulls_equal=True, maintain_order="left")
    # The store numbers identical lines within a call, so those that remain must keep their numbers.
    remaining = table[new["index"]].with_columns(new["copy"])
    if "event_id" in lacking:
        return remaining
    return remaining.with_columns(copy=pl.col("copy") * pl.col("event_id").is_null())


def event_batches(table: pl.DataFrame) -> Iterator[list[Event]]:
    """Yield a table's events in time order. No visit is split, so its pairs are as training's."""
    owners = [name for name in ("user_id", "order_id", "event_id", "item_id") if name in table]
    visit = _SECOND, pl.coalesce(owners)
    return _batches(table.sort(*visit, "timestamp", maintain_order=True), visit, _BATCH)


def user_batches(table: pl.DataFrame, size: int) -> Iterator[list[Event]]:
    """Yield whole users' events."""
    table = table.sort("user_id", "timestamp", maintain_order=True)
    return _batches(table, [pl.col("user_id")], size)


def _batches(table: pl.DataFrame, together: Sequence[pl.Expr], size: int) -> Iterator[list[Event]]:
    groups = table.select(pl.struct(together).rle_id()).to_series().to_numpy()
    rows = table.with_columns(_SECOND).select(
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
