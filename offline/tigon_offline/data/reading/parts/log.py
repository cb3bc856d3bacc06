"""One file of a log, through the steps: flatten, find roles, fill down, and type its IDs."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from tigon_models.arrays import Mask
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.filling.orders import fill_orders, find_order_column
from tigon_offline.data.reading.filling.users import stand_in, warn_of_placeholders
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.flattening.item_fields import field_cells
from tigon_offline.data.reading.flattening.nested import flatten_log
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.grouping.side_by_side import side_by_side
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.log import (
    choose_anonymous,
    choose_main,
    choose_types,
    find_details,
)
from tigon_offline.data.reading.roles.names import EVENT_TYPE, ORDER, listing, words
from tigon_offline.data.reading.typing.details import read_ids
from tigon_offline.data.reading.typing.identifiers import LIKE_MISSING, id_text, tidy_ids

# The header of `tigon events export`. In such a file, a row without a user is a guest's.
EXPORT_COLUMNS = [
    "user_id", "item_id", "timestamp", "event_type", "quantity", "value", "order_id",
    "recommendation_id",
]  # fmt: skip
_RECORD_WORDS = {
    *("item", "items", "product", "products", "catalog", "catalogue", "metadata", "properties"),
    *("set", "upsert", "create", "created", "update", "updated", "record"),
}


@dataclass(frozen=True)
class LogPart:
    table: Table
    columns: dict[str, str]
    users: Coded
    items: Coded
    rest: pl.DataFrame  # time, type, malformed, recommendation_id
    details: pl.DataFrame  # quantity, value, order ID and rating, as the file has and names them
    guests: Mask  # the rows that may go without a user
    itemless: Mask  # the rows that aren't about an item, such as page views
    records: Mask  # the rows that describe an item, and are no user's event

    @property
    def is_export(self) -> bool:
        return _is_export(self.table)

    def field_cells(
        self, keep: Mask, options: InputOptions, *, any_name: bool = False
    ) -> pl.DataFrame | None:
        def rows() -> pl.DataFrame:
            user = ~self.users.where(self.users.ids.is_null())
            item = self.items.column().set(pl.Series(~(keep | self.records)), None)
            return pl.DataFrame({"item": item, "user": user})

        return field_cells(self.table, self.columns, self.records, rows, options, any_name)


def read_log_part(
    table: Table, options: InputOptions, findings: Findings, *, verbatim: bool = False
) -> LogPart:
    table = flatten_log(table, options, findings)
    schema = table.frame.collect_schema()
    columns, time = choose_main(table, options)
    types = choose_types(table, options)
    if types:
        columns[EVENT_TYPE.meaning] = types[0]
    details = find_details(table, columns, options, findings)

    def text(name: str) -> pl.Expr:
        return id_text(name, schema[name], table.name)

    kinds = [text(name).str.strip_chars() for name in types] or [pl.lit(None, pl.String)]
    quoted = pl.col("recommendation_id") if "recommendation_id" in schema else pl.lit(None)
    frame = table.collect(
        *(text(columns[role]).alias(role) for role in ("user", "item")),
        time.alias("time"),
        *map(pl.Expr.alias, kinds, ("type", "subtype")),
        table.malformed.alias("malformed"),
        *([quoted.cast(pl.String).alias("recommendation_id")] if verbatim else []),
        *(pl.col(name).alias(role) for role, name in details.items()),
    )

    def tidy(role: str, coded: Coded) -> Coded:
        label = f"{table.name}, column {columns[role]!r}"
        return Coded(tidy_ids(coded.ids, label, options, findings), coded.codes)

    roles = "user", "item"
    users, items = map(tidy, roles, side_by_side(Coded.of, *frame[roles]))
    cells = frame.select(list(details)).rename(details)
    none = np.zeros(len(frame), dtype=np.bool_)
    guests = ~none if _is_export(table) else none
    part = LogPart(
        table,
        columns | details,
        users,
        items,
        frame.drop(*roles, *details),
        cells,
        guests,
        none,
        none,
    )
    if users.has_blanks() or items.has_blanks():
        part = _sort_out_stream(part, types, options, findings)
    if not guests.any() and (users.has_blanks() or part.rest["time"].has_nulls()):
        part = _fill_blanks(part, options, findings)
    warn_of_placeholders(part.users, f"{table.name}, column {part.columns['user']!r}", findings)
    return part


def _is_export(table: Table) -> bool:
    """Whether `tigon events export` wrote it. Its later columns came with later releases."""
    return table.columns[: len(EXPORT_COLUMNS)] == EXPORT_COLUMNS


def _sort_out_stream(
    part: LogPart, types: list[str], options: InputOptions, findings: Findings
) -> LogPart:
    """Mark the types of row that aren't about an item, and those that only describe one."""
    table, rest = part.table, part.rest
    rows = pl.DataFrame(
        {
            "type": rest["type"],
            "user": ~part.users.where(part.users.ids.is_null()),
            "item": ~part.items.where(part.items.ids.is_null()),
        }
    )
    shares = rows.group_by("type", maintain_order=True).mean()
    if not rows["item"].any():
        return part
    unrelated = shares.filter(pl.col("item") < 0.5)["type"]
    itemless = ~rows["item"]
    if part.columns["item"] not in table.nested:
        itemless &= rows["type"].is_in(unrelated.implode(), nulls_equal=True) & (len(shares) > 1)
    described = [
        name
        for name in shares.filter(pl.col("user") == 0)["type"].drop_nulls()
        if set(words(name)) <= _RECORD_WORDS
    ]
    records = rows["type"].is_in(described).fill_null(False)
    if passed := [*described, *unrelated.drop_nulls()]:
        decision = f"rows of type {listing(passed)} are passed over unless a user and an item meet"
        findings.decide(table.name, decision, "--event-type")
    part = replace(part, itemless=itemless.to_numpy(), records=records.to_numpy())

    events = rest.filter(rows["item"] & ~records)
    kinds = events["type"].drop_nulls().unique().str.to_lowercase().to_list()
    asked = {name.lower() for name in options.event_types}
    if not passed or len(types) < 2 or len(kinds) != 1 or kinds[0] in asked:
        return part
    if events["subtype"].count() < rest["subtype"].count() or not events["subtype"].count():
        return part
    decision = f"every event is of type {kinds[0]!r}, so the types are those of {types[1]!r}"
    findings.decide(table.name, decision, EVENT_TYPE.flag)
    columns = part.columns | {EVENT_TYPE.meaning: types[1]}
    return replace(part, rest=rest.with_columns(type="subtype"), columns=columns)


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
