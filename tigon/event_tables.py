"""Between a store's events and the tables that the reader and the trainer take."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import polars as pl

from tigon_models.ranking.history import CLOCK_SKEW
from tigon_offline.data.reading.event_table import SCHEMA, TIME_TYPE
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_service.events.event import Event
from tigon_service.events.stores.base import EventStore, user_digest

_BATCH = 1_000  # small enough that a running service's writes don't wait long


def stored_events(store: EventStore) -> pl.DataFrame:
    """Return all of a store's events, oldest first."""
    return table_of_events(store.scan())


def table_of_events(scanned: Iterable[list[Event]]) -> pl.DataFrame:
    schema = dict(SCHEMA) | {"timestamp": pl.Int64()}
    blocks = [pl.DataFrame(schema=schema)]
    for block in filter(None, scanned):
        columns = dict(zip(Event._fields, zip(*block, strict=True), strict=True))
        blocks.append(pl.DataFrame({name: columns[name] for name in schema}, schema, strict=False))
    table = pl.concat(blocks, rechunk=True).sort("timestamp", "user_id", maintain_order=True)
    return table.with_columns((pl.col("timestamp") * 10**6).cast(TIME_TYPE))


def without_erased(
    table: pl.DataFrame, erasures: Mapping[str, int], findings: Findings
) -> pl.DataFrame:
    """Leave out what erased users did before their erasure, which a file may still hold."""
    users = table["user_id"].drop_nulls().unique() if erasures else ()
    erased = {user: at for user in users if (at := erasures.get(user_digest(user)))}
    if not erased:
        return table
    until = pl.col("user_id").replace_strict(erased, default=None, return_dtype=pl.Int64)
    kept = table.remove(pl.col("timestamp").dt.epoch("s") <= until + CLOCK_SKEW)
    findings.warnings.append(
        f"left out {count_of(len(table) - len(kept), 'event')} of users who were erased from the "
        "store; remove them from the files too"
    )
    return kept


def event_batches(table: pl.DataFrame) -> Iterator[list[Event]]:
    """Yield a table's events in time order. No visit is split, so its pairs are as training's."""
    visit = pl.col("timestamp").dt.epoch("s"), pl.coalesce("user_id", "order_id", "item_id")
    table = table.sort(*visit, "timestamp", maintain_order=True)
    visits = table.select(pl.struct(visit).rle_id()).to_series().to_numpy()
    rows = table.with_columns(visit[0]).select(name for name in Event._fields if name in SCHEMA)
    start = 0
    while start < len(rows):
        stop = int(np.searchsorted(visits, visits[min(start + _BATCH, len(rows)) - 1], "right"))
        yield [Event(*row) for row in rows[start:stop].iter_rows()]
        start = stop
