"""Read the lists that a site showed: a row for each list, or one for each of its items."""

import time
from functools import partial

import orjson
import polars as pl

from tigon_models.errors import InputError
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_models.shown import MAX_SHOWN_ITEMS
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.sources import TableSource, read_parts
from tigon_offline.data.reading.opening.table import Expectation, Table
from tigon_offline.data.reading.parts.carried import context_cells
from tigon_offline.data.reading.roles.log import choose_time
from tigon_offline.data.reading.roles.names import ITEM, TIME, USER, Role, listing, named
from tigon_offline.data.reading.typing.identifiers import id_text, tidy_ids
from tigon_offline.data.reading.typing.times.column import parse_times
from tigon_offline.data.reading.typing.times.microseconds import MICROSECONDS
from tigon_offline.data.shown import SCHEMA

_RENAME = "the header `shown`"
LIST = Role(
    "list",
    _RENAME,
    (
        "shown",
        "shownitems shownids itemsshown shownlist impressions articleidsinview inview",
        "itemids productids items products results candidates slate list",
    ),
)
POSITION = Role("position", "the header `position`", ("position rank index pos",))
_MARKS = ("|", ",", ";", "\t", "\n", " ")
_WRAPPING = " \r\n\t[](){}'\""
_SAMPLE = 1000


def read_shown(
    source: TableSource,
    user_ids: pl.Series,
    item_ids: pl.Series,
    options: InputOptions,
    findings: Findings,
) -> pl.DataFrame:
    """Return a table of `shown.SCHEMA`. The log's `item_ids` help to tell what separates a list.

    The log's options hold here too, but for the columns that a file doesn't have.
    """
    roles = USER, TIME, LIST, ITEM
    given = [options.user_column, options.time_column, options.item_column]
    expectation = Expectation(
        fit=lambda cells: (
            sum(bool(role.candidates(cells, None)) for role in roles)
            + sum(bool(named(cells, name)) for name in given if name)
        ),
        sheet_flag="a file with that sheet alone",
        options=options,
    )
    read = partial(_read_part, item_ids=item_ids, options=options, findings=findings)
    lists = pl.concat(read_parts(source, "shown lists", expectation, findings, read))
    _check_belongs(lists, user_ids, item_ids)
    return lists


def _check_belongs(lists: pl.DataFrame, user_ids: pl.Series, item_ids: pl.Series) -> None:
    for what, own, logged in (
        ("users", lists["user_id"], user_ids),
        ("items", lists["item_ids"].explode(), item_ids),
    ):
        if len(own) and not own.is_in(logged.implode()).any():
            ours, theirs = (listing(each.head(4).to_list(), 3) for each in (own, logged))
            raise InputError(
                f"--shown: none of its {what} is in the log: it has {ours} and the log {theirs}"
            )


def _read_part(
    table: Table, item_ids: pl.Series, options: InputOptions, findings: Findings
) -> pl.DataFrame:
    options, columns = _for_file(options, table.columns), table.columns
    user = USER.require(columns, options.user_column, table.name)
    _, moment = choose_time(table, options)
    name = LIST.find(columns, None, table.name) or ITEM.find(
        columns, options.item_column, table.name
    )
    name = name or LIST.require(columns, None, table.name)
    position = POSITION.find(columns, None, table.name)
    cells = table.collect(
        id_text(user, table.frame.collect_schema()[user], table.name).alias("user_id"),
        moment.alias("timestamp"),
        pl.col(name).alias("item_ids"),
        (pl.col(position) if position else pl.lit(None)).alias("position"),
        table.malformed.alias("malformed"),
    )
    label = f"{table.name}, column {name!r}"
    members = _members(cells["item_ids"], item_ids, label)
    rows = cells.with_columns(
        tidy_ids(cells["user_id"], f"{table.name}, column {user!r}", options, findings),
        timestamp=parse_times(cells["timestamp"], options, table.place, findings) // MICROSECONDS,
        item_ids=members,
        context=context_cells(table, len(cells), options, findings),
        row=pl.int_range(pl.len()),
    )
    shows = _usable(rows, table, options, findings).explode("item_ids")
    shows = shows.with_columns(tidy_ids(shows["item_ids"], label, options, findings))
    shows = shows.drop_nulls("item_ids")
    if shows.is_empty():
        raise InputError(f"{label} holds no list")
    key = ["row"]
    if shows["row"].is_unique().all():  # a row for each item
        key = ["user_id", "timestamp"]
        order = pl.col("position").cast(pl.String).cast(pl.Float64, strict=False)
        shows = shows.sort(order, maintain_order=True)
    firsts = (pl.col(n).first() for n in ("user_id", "timestamp", "context") if n not in key)
    lists = shows.group_by(key, maintain_order=True).agg("item_ids", *firsts)
    if long := int((lists["item_ids"].list.len() > MAX_SHOWN_ITEMS).sum()):
        findings.warnings.append(
            f"{table.name}: read only the first {MAX_SHOWN_ITEMS} items of {count_of(long, 'list')}"
        )
    return lists.with_columns(offset=0).select(SCHEMA.names()).cast(SCHEMA)


def _for_file(options: InputOptions, columns: list[str]) -> InputOptions:
    kept: dict[str, object] = {
        option: name if (name := getattr(options, option)) and named(columns, name) else None
        for option in ("user_column", "time_column", "item_column")
    }
    present = (n for n in options.context_columns if n == NO_COLUMN or named(columns, n))
    return options.model_copy(update=kept | {"context_columns": tuple(present)})


def _members(cells: pl.Series, item_ids: pl.Series, label: str) -> pl.Series:
    """Split cells such as `a|b`, `["a", "b"]`, `{a,b}` or `[1 2]`."""
    if isinstance(dtype := cells.dtype, pl.List | pl.Array):
        cells = cells.arr.to_list() if isinstance(dtype, pl.Array) else cells
        flat = cells.rename("id").to_frame().with_row_index().explode("id")
        if isinstance(inner := flat["id"].dtype, pl.Struct):
            fields = [field.name for field in inner.fields]
            name = ITEM.find(fields, None, label) or ITEM.require(fields, "id", label)
            flat = flat.with_columns(id=pl.col("id").struct.field(name))
        flat = flat.with_columns(id=id_text("id", flat["id"].dtype, label))
        return flat.group_by("index", maintain_order=True).agg("id")["id"]
    text = cells.rename("id").to_frame().select(id=id_text("id", dtype, label))["id"]
    if (sample := text.drop_nulls().head(_SAMPLE)).str.contains(r'^\s*\[\s*"').any():
        try:
            decoded = [cell and list(map(str, orjson.loads(cell))) for cell in text]
            return pl.Series([each or [] for each in decoded], dtype=pl.List(pl.String))
        except (orjson.JSONDecodeError, TypeError):
            pass  # Python's quotes are mixed in, and the cells split as text does

    def known(mark: str) -> int:
        return int(_split(sample, mark).explode().is_in(item_ids.implode()).sum())

    if known("\0") >= max(counts := [known(mark) for mark in _MARKS]) > 0:
        return _split(text, "\0")  # each cell is one ID, whatever marks it has
    return _split(text, _MARKS[counts.index(max(counts))])


def _split(cells: pl.Series, mark: str) -> pl.Series:
    member = pl.element().str.strip_chars(_WRAPPING)
    return cells.str.split(mark).list.eval(member.filter(member != ""))


def _usable(
    rows: pl.DataFrame, table: Table, options: InputOptions, findings: Findings
) -> pl.DataFrame:
    """A list that was shown to no known user can't be joined to a click, and is no fault."""
    faults = {
        "can't be split into cells": pl.col("malformed"),
        "has no time": pl.col("timestamp").is_null(),
        "is dated in the future": pl.col("timestamp") > time.time() + CLOCK_SKEW,
        "has no user": pl.col("user_id").is_null(),
    }
    total = len(rows)
    for reason, is_faulty in faults.items():
        if len(faulty := rows.filter(is_faulty)):
            place = table.place(faulty["row"][0])
            message = f"{place} {reason}, as for {len(faulty):,} of {count_of(total, 'row')}"
            if reason != "has no user" and len(faulty) > options.max_skipped_share * total:
                raise InputError(f"{message}; correct them, or raise --max-skipped-share")
            findings.warnings.append(f"{message}, which were left out")
            rows = rows.remove(is_faulty)
    return rows
