"""One file of a log, through the steps: flatten, find roles, fill down, and type its IDs."""

from dataclasses import replace

import numpy as np
import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.filling.orders import fill_orders, find_order_column
from tigon_offline.data.reading.filling.users import find_guests, stand_in
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.flattening.item_cells import find_item_separator, split_items
from tigon_offline.data.reading.flattening.nested import flatten_log, naming_deep_lists
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.grouping.side_by_side import side_by_side
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.parts.meanings import with_meanings
from tigon_offline.data.reading.parts.streams import sort_out_stream
from tigon_offline.data.reading.roles.log import (
    choose_anonymous,
    choose_main,
    choose_types,
    find_details,
)
from tigon_offline.data.reading.roles.names import EVENT_TYPE, ORDER
from tigon_offline.data.reading.roles.rival_times import check_rival_times
from tigon_offline.data.reading.typing.details import read_ids
from tigon_offline.data.reading.typing.identifiers import LIKE_MISSING, id_text, tidy_ids


def read_log_part(table: Table, options: InputOptions, findings: Findings) -> LogPart:
    table = flatten_log(table, options, findings)
    trial = Findings()
    part = _read_columns(table, options, trial)
    name = part.columns["item"]
    label = f"{table.name}, column {name!r}"
    if not part.is_export and (mark := find_item_separator(part.items.ids, label, options)):
        decision = f"{mark!r} separates a cell's items, which share its quantity and value equally"
        findings.decide(label, decision, "--item-separator")
        table, sharers = split_items(table, name, mark)
        part = replace(_read_columns(table, options, findings), sharers=sharers)
    else:
        findings.extend(trial)
    placeholders = part.guests
    if part.users.has_blanks() or part.items.has_blanks():
        part = sort_out_stream(part, choose_types(table, options), options, findings)
    if not part.is_export and (part.users.has_blanks() or part.rest["time"].has_nulls()):
        part = _fill_blanks(part, options, findings)
    part = replace(part, guests=part.guests | placeholders | part.is_export)
    return with_meanings(part, options, findings)


def _read_columns(table: Table, options: InputOptions, findings: Findings) -> LogPart:
    schema = table.frame.collect_schema()
    with naming_deep_lists(table):
        columns, time = choose_main(table, options)
    if options.time_column is None:
        check_rival_times(table, columns["user"], columns["item"], columns["time"])
    types = choose_types(table, options)
    if types:
        columns[EVENT_TYPE.meaning] = types[0]
    details = find_details(table, columns, options, findings)

    def text(name: str) -> pl.Expr:
        return id_text(name, schema[name], table.name)

    kinds = [text(name).str.strip_chars() for name in types] or [pl.lit(None, pl.String)]
    frame = table.collect(
        *(text(columns[role]).alias(role) for role in ("user", "item")),
        time.alias("time"),
        *map(pl.Expr.alias, kinds, ("type", "subtype")),
        table.malformed.alias("malformed"),
        *(pl.col(name).alias(role) for role, name in details.items()),
    )

    def tidy(role: str, coded: Coded) -> Coded:
        label = f"{table.name}, column {columns[role]!r}"
        return Coded(tidy_ids(coded.ids, label, options, findings), coded.codes)

    roles = "user", "item"
    users, items = side_by_side(Coded.of, *frame[roles])
    users, guests = find_guests(users, table, columns["user"], options, findings)
    users, items = map(tidy, roles, (users, items))
    cells = frame.select(list(details)).rename(details)
    none = np.zeros(len(frame), dtype=np.bool_)
    rest = frame.drop(*roles, *details)
    return LogPart(table, columns | details, users, items, rest, cells, guests, none, none)


def _fill_blanks(part: LogPart, options: InputOptions, findings: Findings) -> LogPart:
    table, columns, details = part.table, dict(part.columns), part.details
    time = pl.col("time")
    if part.rest["time"].dtype == pl.String:
        time = pl.when(time.str.contains(r"\S")).then(time)
    item = part.items.column().set(pl.Series(part.records), None)
    lines = part.rest.select(time, "type", user=part.users.column(), item=item)
    if options.order_column is None and ORDER.meaning not in columns:
        found = find_order_column(table, lines, list(columns.values()))
        if found is not None:
            findings.decide(table.name, f"{found.name!r} tells the orders apart", ORDER.flag)
            columns[ORDER.meaning], details = found.name, pl.DataFrame([*details, found])
    order = columns.get(ORDER.meaning)
    order_ids = read_ids(details[order], table, options) if order else pl.lit(None, pl.String)
    lines = fill_orders(lines.with_columns(order=order_ids), table, options, findings)
    if name := choose_anonymous(table, list(columns.values()), options):
        cells = table.collect(pl.col(name)).to_series()
        lines = lines.with_columns(anonymous=read_ids(cells, table, options, LIKE_MISSING))
        given = options.anonymous_column is not None
        lines = lines.with_columns(user=stand_in(lines, columns, name, given, table.name, findings))
    guests = lines.filter("guest", pl.col("user").is_null(), pl.col("item").is_not_null())
    if len(guests):
        orders = count_of(guests["order"].n_unique(), "order")
        decision = f"{count_of(len(guests), 'line')} without a user are guests', in {orders}"
        findings.decide(table.name, decision, ORDER.flag)
    return replace(
        part,
        columns=columns,
        users=Coded.of(lines["user"]),
        rest=part.rest.with_columns(lines["time", "type"]),
        details=details.with_columns(lines["order"].alias(order)) if order else details,
        guests=lines["guest"].to_numpy(),
    )
