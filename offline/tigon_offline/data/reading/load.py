"""Join a log and its catalogue into a `Dataset`."""

from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np
import orjson
import polars as pl
from numpy.typing import DTypeLike, NDArray

from tigon_models.arrays import Ints
from tigon_models.counts.visits import NO_ORDER
from tigon_models.errors import InputError
from tigon_models.kinds import EventKinds
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Catalogue, Dataset, Indices, Log
from tigon_offline.data.reading.events import Events, read_events
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.grouping.baskets import choose_ties, find_baskets, with_visits
from tigon_offline.data.reading.grouping.coded import Coded, positions
from tigon_offline.data.reading.grouping.ordering import order_events
from tigon_offline.data.reading.items import read_items
from tigon_offline.data.reading.meaning.event_types import with_kinds
from tigon_offline.data.reading.opening.sources import TableSource
from tigon_offline.data.reading.report import ReadingReport
from tigon_offline.data.reading.roles.catalogue import choose_fields, choose_text
from tigon_offline.data.reading.roles.catalogue_id import Clues
from tigon_offline.data.reading.roles.names import GROUP, ORDER, listing
from tigon_offline.data.reading.roles.variant_groups import with_groups
from tigon_offline.data.reading.typing.details import number_orders
from tigon_offline.data.reading.typing.identifiers import loosely, without_decimals
from tigon_offline.data.reading.typing.times.microseconds import MICROSECONDS
from tigon_offline.data.rows import ROW, Rows
from tigon_offline.runtime.progress import Advance, unreported

__all__ = ["ReadingReport", "TableSource", "is_given", "read_dataset"]

MAX_EVENTS = 2**31 - 2  # their positions take four bytes each
_DEFAULTS = InputOptions()


def read_dataset(
    events: TableSource,
    items: TableSource | None = None,
    options: InputOptions = _DEFAULTS,
    *,
    findings: Findings | None = None,
    log_column: str | None = None,
    model_kinds: EventKinds | None = None,
    keep_future: bool = False,
    advance: Advance = unreported,
) -> tuple[Dataset, ReadingReport]:
    """Read a log and, if there is one, its catalogue. Each may be one source or a list of them.

    Users are sorted by ID (as numbers, if all are), as are the items that only the log names,
    so the order of the rows matters only between ties that aren't a basket.

    If `events` was made from files, `findings` are theirs, and `log_column` is their item column.
    Give `model_kinds` to read a log as a trained model reads types and ratings.
    Rows dated in the future are left out, unless `keep_future`.
    """
    findings = findings or Findings()
    read = read_events(
        events,
        options,
        findings,
        item_fields=not is_given(items),
        model_kinds=model_kinds,
        keep_future=keep_future,
        advance=advance,
    )
    items = read.item_fields or items
    if len(read.rows) > MAX_EVENTS:
        raise InputError(f"the log has over {MAX_EVENTS:,} events; give only its newest files")
    columns = dict(read.columns)
    logged_ids, logged = coded(read.rows, pl.col("item_id")).ranks()

    if not is_given(items):
        catalogue, listed = Catalogue(logged_ids.alias("item_id"), pl.DataFrame()), 0
    else:
        given = read_items(
            items, Clues(log_column or columns["item"], logged_ids), options, findings
        )
        columns |= given.columns
        item_ids, rows = _match(logged_ids, given.ids, findings)
        logged, listed = rows.astype(np.int32)[logged], len(given.ids)
        catalogue = replace(
            given.catalogue.padded(item_ids.alias("item_id")),
            embeddings=given.embeddings(len(item_ids), findings),
        )
        del given
    catalogue = replace(
        catalogue,
        text_columns=choose_text(catalogue.attributes, options),
        field_columns=choose_fields(catalogue.attributes, options),
    )
    catalogue = with_groups(catalogue, options, findings)
    if catalogue.group_column is not None:
        columns[GROUP.meaning] = catalogue.group_column

    log, rows = _ordered_log(read, logged)
    del logged
    log = replace(log, ties=choose_ties(read.rows, options, findings))
    baskets = None
    if "order_id" in read.rows:
        order_ids = coded(read.rows, pl.col("order_id"))
        orders = number_orders(order_ids)[rows]
        typed = with_kinds(log, orders != NO_ORDER)
        baskets = find_baskets(typed, orders, order_ids.ids, options, findings)
    # Only an order ID that proved real makes a purchase of an event without a type.
    log = with_kinds(log, None if baskets is None else baskets != NO_ORDER)
    if baskets is None:
        columns.pop(ORDER.meaning, None)
    dataset = Dataset(with_visits(log, baskets), catalogue)
    return dataset, ReadingReport(
        dataset, columns, read.event_types, read.rating_scale, listed, findings
    )


def is_given(source: TableSource | None) -> TypeGuard[TableSource]:
    return source is not None and not (isinstance(source, list | tuple) and not source)


def coded(rows: Rows, column: pl.Expr) -> Coded:
    name = column.meta.output_name()
    ids = rows if column.meta.is_column() else rows.with_columns(column)
    return Coded.of_blocks(lambda: map(pl.DataFrame.to_series, ids.blocks(name)), len(rows))


def _ordered_log(read: Events, items: Indices) -> tuple[Log, Indices]:
    """Sort by user and time. Also return each event's row."""
    table = read.rows
    user_ids, users = coded(table, _with_guests_as_users(table)).ranks()
    offsets, rows, timestamps = order_events(users, _array(table, pl.col("timestamp"), np.int64))
    del users
    timestamps //= MICROSECONDS
    items = items[rows].astype(np.int64)
    amounts = {"quantities": "quantity", "values": "value", "ratings": "rating"}
    details: dict[str, Any] = {
        name: _array(table, pl.col(column), np.float32)[rows]
        for name, column in amounts.items()
        if column in table
    }
    if read.type_numbers is not None:
        dtype = np.min_scalar_type(-len(read.type_names) - 8)  # with room for a few more
        details["types"] = _array(table, read.type_numbers, dtype)[rows]
    details |= {"type_names": read.type_names, "event_kinds": read.event_kinds}
    if "context" in table and len(values := table.distinct(pl.col("context")).sort()):
        codes = pl.col("context").replace_strict(values, np.arange(len(values)), default=-1)
        details["contexts"] = _array(table, codes, np.int32)[rows]
        details["context_values"] = tuple(map(orjson.loads, values))
    return Log(user_ids.alias("user_id"), offsets, items, timestamps, **details), rows


def _with_guests_as_users(rows: Rows) -> pl.Expr:
    """Make a user of each guest's order, and of each other event without a user."""
    if not rows.any((user := pl.col("user_id")).is_null()):
        return user
    orders = ["guest order " + pl.col("order_id")] if "order_id" in rows else []
    return pl.coalesce(user, *orders, "guest event " + pl.col(ROW).cast(pl.String))


def _array(rows: Rows, column: pl.Expr, dtype: DTypeLike) -> NDArray[Any]:
    array, start = np.empty(len(rows), dtype), 0
    for block in rows.select(column):
        array[start : (start := start + len(block))] = block.to_series().to_numpy()
    return array


def _match(logged: pl.Series, listed: pl.Series, findings: Findings) -> tuple[pl.Series, Ints]:
    """Return the catalogue's IDs then those only the log has, and each logged ID's position."""
    rows = positions(logged, listed)
    if rows.has_nulls():
        rows = _reconcile_decimals(logged, listed, rows, findings)
    strays = logged.filter(rows.is_null())
    if len(strays) and len(listed):
        _report_strays(strays, len(logged), listed, findings)
    numbers = rows.fill_null(0).to_numpy().astype(np.int64)
    numbers[rows.is_null().to_numpy()] = len(listed) + np.arange(len(strays))
    return pl.concat([listed, strays]), numbers


def _reconcile_decimals(
    logged: pl.Series, listed: pl.Series, rows: pl.Series, findings: Findings
) -> pl.Series:
    """Match 17850.0 in one file with 17850 in the other."""
    whole = without_decimals(listed)
    whole = whole.set(whole.is_duplicated(), None)
    matches = positions(without_decimals(logged), whole)
    if (gained := rows.is_null() & matches.is_not_null()).any():
        first = gained.arg_true()[0]
        findings.warnings.append(
            f"{count_of(int(gained.sum()), 'item ID')} matched to the catalogue by ignoring "
            f"decimals ({logged[first]!r} to {listed[matches[first]]!r})"
        )
    return rows.fill_null(matches)


def _report_strays(strays: pl.Series, logged: int, listed: pl.Series, findings: Findings) -> None:
    loose = loosely(listed)
    near = positions(loosely(strays), loose.set(~loose.is_first_distinct(), None))
    hint = ""
    if near.count():
        first = near.is_not_null().arg_true()[0]
        hint = (
            f"; {near.count():,} differ from a catalogue ID only in zeros, case or commas "
            f"({strays[first]!r} and {listed[near[first]]!r}), so export both columns as text"
        )
    examples = listing(strays.head(4).to_list(), 3)
    if len(strays) == logged:
        raise InputError(
            f"the catalogue has none of the log's items: the log has {examples} and the catalogue "
            f"{listing(listed.head(4).to_list(), 3)}"
            + (hint or "; name the ID columns with --item-column and --catalogue-id-column")
        )
    findings.warnings.append(
        f"no catalogue row for {len(strays):,} of the log's {logged:,} items ({examples}), "
        f"which are kept without attributes{hint}"
    )
