"""A cell that lists several items, such as `MUG|TEA`, becomes a row for each."""

import re
from collections.abc import Sequence

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.flattening.nested import explode
from tigon_offline.data.reading.opening.table import SHARERS, Table
from tigon_offline.data.reading.roles.names import listing

_FLAG = "--item-separator"
_MARKS = ("\n", "|", ";", "\t", ",", " + ", " / ", " & ", "+", "/", " ")
_WRAPPING = " \r\t[]{}'\""
_KEY = re.compile(r"([^\W\d][\w ]{1,30}?)\s*[:=](?![/:])")
_QUANTITY = (  # 2 x MUG, MUG x2, MUG:2, MUG (2)
    r"(?i)^\d+\s*[x\u00d7*]\s+|^\d+[x\u00d7*]|\s+[x\u00d7*]\s*\d+$|[*:=]\s*\d{1,3}$"
    r"|\s*\((?:x|qty:? ?)?\d{1,3}x?\)$"
)
_SAMPLE_IDS = 5_000


def find_item_separator(ids: pl.Series, label: str, options: InputOptions) -> str | None:
    """Return what separates the items in a column's distinct cells, if any holds several.

    A list's members come in any position. The parts of an ID such as `shirt|red` keep theirs.
    """
    if options.item_separator is not None:
        return None if options.item_separator == NO_COLUMN else options.item_separator
    if not ids.str.contains(r"[^0-9A-Za-z_.-]").any():
        return None
    cells = ids.drop_nulls().gather_every(len(ids) // _SAMPLE_IDS + 1)
    if len(described := [cell for cell in cells if _repeats_keys(cell)]) > len(cells) / 10:
        raise _refusal(label, described, "each with fields of its own")
    for mark in _MARKS:
        members = cells.to_frame().select(_members(pl.first(), mark)).to_series()
        several = members.list.len() > 1
        if several.sum() < max(len(cells) / 50, 2):
            continue
        bare = members.list.eval(pl.element().str.replace(_QUANTITY, ""))
        firsts, later = bare.list.first(), bare.filter(several).list.slice(1).explode()
        are_codes = bare.explode().str.contains(r"^\S*\d\S*$").all()
        recurs = later.is_in(firsts.implode()).sum() > len(later) / 2
        if mark in ("+", "/", " "):  # names and paths have these too
            recurs &= are_codes and bare.list.len().n_unique() > 1
        if recurs and bare.equals(members):
            return mark
        if recurs:
            raise _refusal(label, cells.filter(several).to_list(), "with their quantities")
        shapes = bare.explode().str.replace_all(r"\d+", "0").str.replace_all(r"\pL+", "a")
        if are_codes and mark in "|;,\n" and shapes.n_unique() == 1 < bare.list.len().n_unique():
            raise InputError(
                f"{label}: cells such as {listing(cells.filter(several).to_list(), 1)} seem to "
                f"hold several items; give {_FLAG} {mark!r}, or {_FLAG} none if each is one ID"
            )
    return None


def split_items(table: Table, name: str, mark: str) -> Table:
    """Return a row for each item. The column SHARERS says how many shared its cell."""
    members = _members(pl.col(name).cast(pl.String), mark)
    counts = members.list.len().fill_null(1).clip(1).alias(SHARERS)
    return explode(table, table.frame.with_columns(members, counts), name)


def _members(cells: pl.Expr, mark: str) -> pl.Expr:
    member = pl.element().str.strip_chars(_WRAPPING)
    return cells.str.split(mark).list.eval(member.filter(member != ""))


def _repeats_keys(cell: str) -> bool:
    keys = [key.strip() for key in _KEY.findall(cell[:2_000])]
    return len(set(keys)) < len(keys)


def _refusal(label: str, examples: Sequence[str], how: str) -> InputError:
    return InputError(
        f"{label}: cells such as {listing(examples, 1)} hold several items, {how}; export a row "
        f"for each item, or give {_FLAG} none if each cell is one ID"
    )
