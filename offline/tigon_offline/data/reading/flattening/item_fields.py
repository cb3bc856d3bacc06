"""A catalogue out of the item fields that a log repeats on its rows, or has records for."""

import re
from collections.abc import Sequence

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.catalogue import given_columns, is_identifier
from tigon_offline.data.reading.roles.names import (
    leaf,
    listing,
    named,
    parent,
    plain,
)
from tigon_offline.data.rows import ROW, Rows, own_strings

_ITEM, _WEIGHT, _RECORD, _ROW = "\0item", "\0weight", "\0record", "\0position"
_OF_ITEM = r"(?:line)?item|product|article|movie|book|variant"
_FIELD = re.compile(
    rf"({_OF_ITEM})?(?:title|name|desc|description|brand|vendor|manufacturer|(?:sub)?categor\w*"
    r"|genres?|department|colou?r|size|material|tags|author|artist|(?:unit)?price)"
    rf"|({_OF_ITEM})(?:type|variant|group|family|groupid)|parent(?:id|sku)"
)
_STEADY_SHARE = 0.7  # of an item's further rows, which must repeat its usual value


def field_cells(
    part: LogPart, keep: pl.Expr, options: InputOptions, *, any_name: bool = False
) -> Rows | None:
    """Return the cells that may describe items, of the rows to `keep` and of items' records.

    With `any_name`, so does a column that varies between items and never within one.
    """
    table, columns = part.table, part.columns
    item, record = pl.col(_ITEM), pl.col(_RECORD)

    def cells(names: list[str]) -> Rows:
        marks = {
            _ITEM: pl.when(keep | pl.col("record")).then("item"),
            _WEIGHT: pl.col("user").is_not_null(),
            _RECORD: pl.col("record"),
        }
        marked = part.with_rows(part.rows.with_columns(**marks).only(*marks))
        return marked.with_cells(*map(pl.col, names)) if names else marked.rows

    if options.item_fields is not None:
        if options.item_fields == (NO_COLUMN,):
            return None
        names = list(given_columns(table.columns, options.item_fields, "--item-fields", "log"))
    else:
        taken = [name for role, name in columns.items() if role not in ("unit price", "rating")]
        ignored = [name for each in options.ignore_columns for name in named(table.columns, each)]
        free = [name for name in table.columns if name not in (*taken, *ignored)]
        beside = ("", parent(columns["item"]))
        names = [
            name
            for name in free
            if _FIELD.fullmatch(plain(name))
            or (parent(name) in beside and _FIELD.fullmatch(plain(leaf(name))))
        ]
        if part.rows.any(pl.col("record")):
            rows = cells(others := [name for name in free if name not in names])
            names += [
                name
                for name in others
                if not is_identifier(name)
                and plain(name) != "entitytype"
                # A user's record may have a `name` too.
                and 0
                < rows.count(pl.col(name).is_not_null() & item.is_not_null())
                == rows.count(pl.col(name).is_not_null() & record)
            ]
        if any_name:
            rows = cells(others := [name for name in free if name not in names])
            names += [name for name in others if _follows_item(rows.collect(_ITEM, name))]
        if all(_is_price(name) for name in names):
            return None
    return cells(names).filter(item.is_not_null())


def usual_fields(
    cells: Sequence[Rows], table: Table, options: InputOptions, findings: Findings
) -> Table | None:
    """Return a row for each item: its last record's values, or else its commonest ones."""
    stacked = Rows.concat(cells)
    if not len(stacked):
        return None
    fields = list(stacked.drop(_ITEM, _WEIGHT, _RECORD).schema)
    groups = stacked.with_columns(pl.col(ROW).alias(_ROW)).grouped(pl.col(_ITEM))
    found = [[_usual(group, name) for name in fields] for group in groups]
    items = Coded.of(stacked.distinct(pl.col(_ITEM))).ranks()[0].to_frame(_ITEM)
    for name, usual in zip(fields, map(pl.concat, zip(*found, strict=True)), strict=True):
        further, agreeing = (usual[each].sum() - len(usual) for each in ("\0filled", "\0count"))
        sure = options.item_fields or _is_price(name) or usual[_RECORD].count()
        # Without repeats to go by, a bare `title` may be a review's.
        steady = (
            agreeing >= _STEADY_SHARE * further if further else re.search(_OF_ITEM, plain(name))
        )
        if len(usual) and (sure or steady):
            items = items.join(usual.select(_ITEM, name), _ITEM, "left", maintain_order="left")
    names = items.columns[1:]
    if options.item_fields and not names:
        raise InputError(
            f"--item-fields: {listing(options.item_fields)} is blank on every item's row"
        )
    if not options.item_fields and all(_is_price(name) for name in names):
        return None
    decision = f"the items' attributes are their usual values of {listing(names)}"
    findings.decide(table.name, decision, "--item-fields")
    return Table(
        name=f"{table.name}'s items",
        form=table.form,
        frame=items.rename({_ITEM: "item_id"}).lazy(),
        separator=table.separator,
        item_column="item_id",
    )


def _usual(cells: pl.DataFrame, name: str) -> pl.DataFrame:
    filled = cells.drop_nulls(name)
    if filled[name].dtype == pl.String:
        filled = filled.filter(pl.col(name).str.contains(r"\S"))
    # Stock-keepers' notes are on rows without a customer, so customers' rows count first.
    counts = filled.group_by(_ITEM, name).agg(
        pl.col(_ROW).filter(_RECORD).max().alias(_RECORD),
        pl.col(_WEIGHT).sum(),
        pl.len().alias("\0count"),
        pl.col(_ROW).max(),
    )
    counts = counts.with_columns(pl.sum("\0count").over(_ITEM).alias("\0filled"))
    return own_strings(counts.sort(_RECORD, _WEIGHT, "\0count", _ROW).unique(_ITEM, keep="last"))


def _is_price(name: str) -> bool:
    return plain(name).endswith("price")


def _follows_item(cells: pl.DataFrame) -> bool:
    filled = cells.drop_nulls()
    pairs, name = filled.unique(), cells.columns[1]
    steady = len(pairs) - pairs[_ITEM].n_unique() <= (len(filled) - len(pairs)) / 100
    return steady and len(filled) > 1.5 * len(pairs) and pairs[name].n_unique() > 1
