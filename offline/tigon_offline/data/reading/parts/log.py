"""A log's files, through the steps: flatten, find roles, join, type the IDs, and fill down."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.filling.orders import fill_orders, find_order_column
from tigon_offline.data.reading.filling.users import find_guests, stand_in
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.flattening.item_cells import find_item_separator, split_items
from tigon_offline.data.reading.flattening.nested import flatten_log, naming_deep_lists
from tigon_offline.data.reading.opening.table import SHARERS, Table
from tigon_offline.data.reading.parts.log_part import LogFile, LogPart
from tigon_offline.data.reading.parts.meanings import with_meanings
from tigon_offline.data.reading.parts.streams import sort_out_stream
from tigon_offline.data.reading.roles.log import (
    choose_anonymous,
    choose_main,
    choose_types,
    find_details,
)
from tigon_offline.data.reading.roles.names import CLICKED, EVENT_TYPE, ORDER, OTHER_TYPE
from tigon_offline.data.reading.roles.rival_times import check_rival_times
from tigon_offline.data.reading.typing.details import with_ids
from tigon_offline.data.reading.typing.identifiers import LIKE_MISSING, id_text, tidy_column
from tigon_offline.data.reading.typing.times.column import refuse_rounded_times
from tigon_offline.data.rows import Rows
from tigon_offline.data.scratch import Scratch

_USER, _ITEM, _TIME = map(pl.col, ("user", "item", "time"))
_ORDER = ORDER.meaning


def read_log_file(
    table: Table, scratch: Scratch, options: InputOptions, findings: Findings
) -> LogPart:
    """Take a file's columns as they are written."""
    return _read_columns(flatten_log(table, options, findings), scratch, options, findings)


def read_log_parts(
    files: Sequence[LogPart], options: InputOptions, findings: Findings
) -> list[LogPart]:
    alike: dict[Hashable, list[int]] = {}
    # Beside a file with a type column, a flag such as `clicked` would go unread.
    has_flags = any(
        role.likeliest(file.table.columns)
        for file in files
        if EVENT_TYPE.meaning not in file.columns
        for role in (CLICKED, OTHER_TYPE)
    )
    for number, file in enumerate(files):
        table, main = file.table, tuple(file.columns[role] for role in ("user", "item", "time"))
        # A JSON file lacks the keys that none of its records happens to have.
        header = None if table.form.startswith("JSON") else frozenset(table.columns)
        is_apart = has_flags and EVENT_TYPE.meaning in file.columns
        key = main, header, table.separator, file.is_export, is_apart
        alike.setdefault(key, []).append(number)
    return [
        replace(_read_part(LogPart.join([files[n] for n in own]), options, findings), numbers=own)
        for own in alike.values()
    ]


def _read_part(written: LogPart, options: InputOptions, findings: Findings) -> LogPart:
    if options.time_column is None:
        check_rival_times(written.table, *(written.columns[n] for n in ("user", "item", "time")))
    trial = Findings()
    part = _with_tidy_ids(written, options, trial)
    name = part.columns["item"]
    label = f"{part.table.name}, column {name!r}"
    items = part.rows.sample("item").to_series().unique(maintain_order=True)
    if not part.is_export and (mark := find_item_separator(items, label, options)):
        decision = f"{mark!r} separates a cell's items, which share its quantity and value equally"
        findings.decide(label, decision, "--item-separator")
        tables = (split_items(file.table, name, mark) for file in part.files)
        files = [_read_columns(each, part.rows.scratch, options, Findings()) for each in tables]
        part = _with_tidy_ids(LogPart.join(files), options, findings)
    else:
        findings.extend(trial)
    if part.rows.any(_USER.is_null() | _ITEM.is_null()):
        part = sort_out_stream(part, choose_types(part.table, options), options, findings)
    if part.is_export:
        part = part.with_rows(part.rows.with_columns(guest=pl.lit(True)))
    elif part.rows.any(_USER.is_null() | _TIME.is_null()):
        part = _fill_blanks(part, options, findings)
    return with_meanings(part, options, findings)


def _read_columns(
    table: Table, scratch: Scratch, options: InputOptions, findings: Findings
) -> LogPart:
    schema = table.frame.collect_schema()
    with naming_deep_lists(table):
        columns, time = choose_main(table, options)
    types = choose_types(table, options)
    if types:
        columns[EVENT_TYPE.meaning] = types[0]
    details = find_details(table, columns, options, findings)

    def text(name: str) -> pl.Expr:
        return id_text(name, schema[name], table.name)

    def number(name: str) -> pl.Expr:
        # Widened beside another file's float64, a float32 9.99 would become 9.989999771118164.
        cells = pl.col(name)
        return cells.cast(pl.String).cast(pl.Float64) if schema[name] == pl.Float32 else cells

    kinds = [text(name).str.strip_chars() for name in types] + [pl.lit(None, pl.String)] * 2
    blocks = table.blocks(
        *(text(columns[role]).alias(role) for role in ("user", "item")),
        time.alias("time"),
        *map(pl.Expr.alias, kinds, ("type", "subtype")),
        table.malformed.alias("malformed"),
        *((text if role == _ORDER else number)(name).alias(role) for role, name in details.items()),
        *(pl.col(name) for name in [SHARERS] if name in schema),
        *(pl.lit(False).alias(mark) for mark in ("guest", "itemless", "record")),
        check=True,
    )
    rows = Rows.of(blocks, scratch)
    if len(rows):
        refuse_rounded_times(rows.schema["time"], table.place)
    return LogPart(table, [LogFile(table, rows.heights)], columns | details, rows)


def _with_tidy_ids(part: LogPart, options: InputOptions, findings: Findings) -> LogPart:
    """File by file, since one of them may have been through a spreadsheet."""
    tidied = []
    for table, rows in part.with_rows(find_guests(part, options, findings)).each_file():
        for role in ("user", "item"):
            label = f"{table.name}, column {part.columns[role]!r}"
            rows = tidy_column(rows, role, label, options, findings)
        tidied.append(with_ids(rows, _ORDER, options) if _ORDER in rows else rows)
    return part.with_rows(Rows.concat(tidied))


def _fill_blanks(part: LogPart, options: InputOptions, findings: Findings) -> LogPart:
    table, columns = part.table, dict(part.columns)
    schema = table.frame.collect_schema()

    def ids(name: str, alias: str) -> Rows:
        return part.with_cells(id_text(name, schema[name], table.name).alias(alias))

    time = _TIME
    if part.rows.schema["time"] == pl.String:
        time = pl.when(time.str.contains(r"\S")).then(time)
    part = part.with_rows(
        part.rows.with_columns(time, line=_ITEM.is_not_null() & ~pl.col("record"))
    )
    if options.order_column is None and _ORDER not in columns:
        found = find_order_column(table, part.rows, list(columns.values()))
        if found is not None:
            findings.decide(table.name, f"{found!r} tells the orders apart", ORDER.flag)
            columns[_ORDER] = found
            part = part.with_rows(with_ids(ids(found, _ORDER), _ORDER, options))
    part = part.with_rows(rows := fill_orders(part.rows, table, options, findings))
    if name := choose_anonymous(table, list(columns.values()), options):
        rows = with_ids(ids(name, "anonymous"), "anonymous", options, LIKE_MISSING)
        given = options.anonymous_column is not None
        rows = stand_in(rows, columns, name, given, table.name, findings)
    is_guests = pl.col("guest_order") & _USER.is_null() & pl.col("line")
    if _ORDER in rows and len(
        lines := rows.only("guest_order", "user", "line", _ORDER).filter(is_guests)
    ):
        orders = count_of(lines.count_distinct(pl.col(_ORDER)), "order")
        decision = f"{count_of(len(lines), 'line')} without a user are guests', in {orders}"
        findings.decide(table.name, decision, ORDER.flag)
    rows = rows.with_columns(pl.col("guest") | pl.col("guest_order"))
    return replace(part, columns=columns, rows=rows.drop("line", "guest_order", "anonymous"))
