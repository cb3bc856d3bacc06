"""One row for an item that has several. A sparse row never wipes a full one."""

import re

import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.table import (
    ID,
    ROW,
    Table,
    attribute_names,
    without_blanks,
)
from tigon_offline.data.reading.roles.catalogue import is_title
from tigon_offline.data.reading.roles.names import plain

_SCOPE = re.compile("(?:store(?:view)?|locale|lang|language|scope|market)(?:code|id)?")
_OF_VARIANT = re.compile("variant|option|position")
_SPARSE, _MAIN = "\0sparse", "\0main"


def merge_repeats(
    frame: pl.DataFrame, table: Table, options: InputOptions, findings: Findings
) -> pl.DataFrame:
    """An item's last full row is its main one. Its sparse rows complete or amend that."""
    repeated = frame[ID].is_duplicated()
    if not repeated.any():
        return frame
    rows, names = without_blanks(frame.filter(repeated)), attribute_names(frame)
    scopes = [name for name in names if _SCOPE.fullmatch(plain(name))]
    sparse = pl.lit(False) if options.repeated_ids == "last" else _is_sparse(names, scopes)
    rows = rows.with_columns(sparse.alias(_SPARSE))
    last_full = pl.col(ROW).filter(~pl.col(_SPARSE)).max().over(ID)
    rows = rows.with_columns((pl.col(ROW) == last_full).alias(_MAIN))
    used = pl.col(_MAIN) | pl.col(_SPARSE)
    if len(replaced := rows.filter(~used)[ROW]):
        findings.skipped.append(table.skipped("replaced by a later row with the same ID", replaced))
    rows = rows.filter(used)
    mode = options.repeated_ids or ("complete" if _continue(rows, names, scopes) else "amend")
    if count := int(rows[_SPARSE].sum()):
        effect = "amended" if mode == "amend" else "only filled the blanks of"
        decision = f"{count_of(count, 'sparse row')} {effect} a fuller row with the same ID"
        findings.decide(table.name, decision, "--repeated-ids")
    rows = rows.reverse() if mode == "amend" else rows.sort(_SPARSE, maintain_order=True)
    merged = rows.group_by(ID).agg(
        pl.col(ROW, *scopes).filter(_MAIN).first(),
        pl.exclude(ID, ROW, *scopes).drop_nulls().first(),
    )
    return pl.concat([frame.filter(~repeated), merged.select(frame.columns)]).sort(ROW)


def _is_sparse(names: list[str], scopes: list[str]) -> pl.Expr:
    """Against the item's fullest row: lacks the title or over a third, or is one store's own."""
    scoped = pl.any_horizontal(False, *(pl.col(name).is_not_null() for name in scopes))
    filled = [pl.col(name).is_not_null() for name in names if name not in scopes]
    if not filled:
        return pl.lit(False)
    titled = pl.any_horizontal(False, *(pl.col(n).is_not_null() for n in names if is_title(n)))
    count = pl.sum_horizontal(filled).cast(pl.Int64)
    # The row that the others are measured by: unscoped, then titled, then the fullest.
    rank = count + len(names) * (titled.cast(pl.Int64) + 2 * (~scoped).cast(pl.Int64)) * 2

    def fullest(values: pl.Expr) -> pl.Expr:
        return values.sort_by(rank, ROW).last().over(ID)

    lacking = pl.sum_horizontal(fullest(cell) & ~cell for cell in filled)
    sparse = 3 * lacking > fullest(count)
    if any(map(is_title, names)):
        sparse |= fullest(titled) & ~titled
    return sparse | (scoped & ~fullest(scoped)) if scopes else sparse


def _continue(rows: pl.DataFrame, names: list[str], scopes: list[str]) -> bool:
    """Whether the sparse rows are variants or translations, rather than later changes."""
    sparse, main = rows.filter(_SPARSE), rows.filter(_MAIN)
    return any(
        sparse[name].count()
        and (name in scopes or _OF_VARIANT.search(plain(name)) or not main[name].count())
        for name in names
    )
