"""Lists and category paths that are spelled in one cell."""

import ast
import csv
import re
import warnings
from collections import Counter
from itertools import pairwise

import orjson
import polars as pl

from tigon_models.attributes import ARROW, PATH_SEPARATOR, spell
from tigon_models.cells import ColumnType
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.grouping.coded import positions
from tigon_offline.data.reading.roles.catalogue import is_prose
from tigon_offline.data.reading.roles.names import plain

CATEGORY_NAME = re.compile("categor|taxonom|breadcrumb|producttype|department")
TAG_NAME = re.compile("tags|genre|keyword|labels")
_SEVERAL_NAME = re.compile("categories|paths|types|departments")
_LINK_NAME = re.compile("url|link|image|icon")
_NO_PATH = re.compile(r"://|^\d+/\d+/\d{2,4}\b|^(?i:n/a)$")
_COMMA = re.compile(r"(?<!\\),")
_ENUMERATION = re.compile(r" (?:&|&amp;|and|und|et|y|e|en) ")
_SAMPLE_CELLS = 20_000


def from_brackets(text: pl.Series) -> pl.Series | None:
    """Read lists as JSON, Python, NumPy and PostgreSQL write them."""
    # In prose, brackets alone make no list: [REC] is a title.
    pattern = r"""^\[(?:['"].*)?\]$""" if is_prose(text.name) else r"^(?:\[.*\]|\{[^:]*\})$"
    bracketed = text.str.contains(f"(?s){pattern}")
    if bracketed.sum() <= text.count() / 2:
        return None
    distinct = text.drop_nulls().unique()
    with warnings.catch_warnings(action="ignore"):  # about escapes in the literals
        lists = [_members(cell) or None for cell in distinct]
    return pl.Series(text.name, lists, pl.List(pl.String)).gather(positions(text, distinct))


def _members(cell: str) -> list[str]:
    if cell[0] + cell[-1] not in ("[]", "{}"):
        return [cell]
    # NumPy leaves out the commas, and Python would then join the strings into one.
    for parse, spelling in (
        (orjson.loads, cell),
        (ast.literal_eval, re.sub(r"'\s+'", "','", cell)),
    ):
        try:
            parsed = parse(spelling)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(parsed, list):
            return [
                PATH_SEPARATOR.join(map(str, member)) if isinstance(member, list) else spell(member)
                for member in parsed
                if member not in (None, "")
            ]
    cells = next(csv.reader([" ".join(cell[1:-1].split())], skipinitialspace=True), [])
    return [member.strip() for member in cells if member.strip()]


def find_separators(column: pl.Series, options: InputOptions) -> ColumnType:
    """Work out what separates the members and the steps in a column of text, or of lists of it."""
    name, is_list = plain(column.name), column.dtype != pl.String
    category, tags = CATEGORY_NAME.search(name), TAG_NAME.search(name)
    text = (column.explode() if is_list else column).drop_nulls()
    cells = text.unique().sort() if category else text.clear()
    sample = cells.gather_every(len(cells) // _SAMPLE_CELLS + 1).to_list()
    steps = options.path_separator or ("/" if _has_slashes(name, sample) else ">")
    marks = "" if is_list else "|;," if tags else "|;" if category else "|"
    least = len(text) * (0.05 if tags or category else 0.2)
    mark = next((m for m in marks if text.str.contains(m, literal=True).sum() >= least), None)
    names: list[str] | None = None
    if (
        marks
        and options.list_separator
        and (tags or category or options.list_separator == NO_COLUMN)
    ):
        mark = None if options.list_separator == NO_COLUMN else options.list_separator
    elif marks and category and not mark:
        names = _names_with_commas(sample, steps, several=bool(_SEVERAL_NAME.search(name)))
        mark = None if names is None else ","
    steps_mark = steps if category and steps != NO_COLUMN else None
    return ColumnType(
        kind="other" if mark or is_list else "text",
        parsed=bool(mark or steps_mark),
        list_separator=mark,
        path_separator=steps_mark,
        comma_names=names or (),
    )


def split_cells(column: pl.Series, found: ColumnType) -> pl.Series:
    if not found.parsed:
        return column
    cells = (column if column.dtype == pl.String else column.explode()).drop_nulls().unique()
    lists = pl.Series(column.name, [found.members(c) or None for c in cells], pl.List(pl.String))
    if column.dtype != pl.String:
        return column.list.eval(pl.element().replace(cells, lists.list.first()))
    return (lists if found.list_separator else lists.list.first()).gather(positions(column, cells))


def _has_slashes(name: str, cells: list[str]) -> bool:
    """Whether `/` separates steps, and doesn't only join words as in "Audio/Video"."""
    if _LINK_NAME.search(name) or any(ARROW.search(cell) for cell in cells):
        return False
    pieces = (piece for cell in cells for piece in re.split("[|;,]", cell))
    paths = {piece.strip(" /") for piece in pieces if not _NO_PATH.search(piece)}
    deep = [path for path in paths if "/" in path]
    roots = Counter(path.split("/")[0].strip() for path in paths)
    branching = sum(roots[path.split("/")[0].strip()] > 1 for path in deep)
    return len(deep) == len(paths) > 1 or (
        3 * len(deep) >= len(paths) and 2 * branching > len(deep)
    )


def _names_with_commas(cells: list[str], steps: str, *, several: bool) -> list[str] | None:
    """If commas separate a cell's paths, return the names whose own commas don't; else None.

    A comma separates if the name before it ends a step elsewhere, or the one after it is a root.
    """
    step = re.compile(rf"\s*(?:{'/' if steps == '/' else ARROW.pattern})\s*")
    split = [[step.split(piece) for piece in _COMMA.split(cell)] for cell in cells]
    roots = {pieces[0][0] for pieces in split}
    ends = {name for pieces in split for piece in pieces for name in piece[:-1]}
    ends |= {pieces[-1][-1] for pieces in split}
    separates: dict[str, bool] = {}
    names = set()
    for pieces in split:
        in_name = False
        for after, before in pairwise(reversed(pieces)):
            left, right = before[-1], after[0]
            is_root = right.strip() in roots or not re.match(r"[\s\d]", right)
            has_ended = left.strip() in ends
            # As in "Creams, Gels & Lotions".
            in_name = not is_root and bool(
                _ENUMERATION.search(right) or (in_name and not after[1:])
            )
            separates[f"{left},{right}"] = not in_name and (several or is_root or has_ended)
            in_name &= not has_ended
            if in_name:
                names.add(f"{left.strip()},{right}")
    if any("\\," in cell for cell in cells):
        return []
    return sorted(names) if 0 < len(separates) <= 2 * sum(separates.values()) else None
