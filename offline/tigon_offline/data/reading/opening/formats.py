"""Open a file or a data frame as a `Table`, recognising its format by its content."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import fastexcel
import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.exported_items import records_of_lines
from tigon_offline.data.reading.opening.contents import (
    ZIP_MAGIC,
    Content,
    head,
    stream,
    unpack,
    whole,
)
from tigon_offline.data.reading.opening.limits import ARROW_STREAM, check_unpacked
from tigon_offline.data.reading.opening.parsers.delimited import read_delimited
from tigon_offline.data.reading.opening.parsers.json_files import is_json, read_json
from tigon_offline.data.reading.opening.table import (
    HEADER_SEARCH_ROWS,
    Expectation,
    Table,
    column_names,
    table_of_records,
)
from tigon_offline.data.reading.opening.text import FORMATS, WINDOWS_1252, Text, as_text
from tigon_offline.data.reading.roles.names import listing

Part = TypeVar("Part")

_ROW_BYTES = 8  # the least that a row takes in memory
# A backup is also a catalogue, without the lines that hold no item.
_BACKUP = re.compile(rb'(?:\xef\xbb\xbf)?(?=\{).*"_tigon": ?\{"format"')
_MARKUP = re.compile(r"\s*<(?:[?!]|[A-Za-z][\w:.-]*(?:\s|/?>(?![,;\t])))")
_WORKBOOK_MAGIC = (ZIP_MAGIC, b"\xd0\xcf\x11\xe0")


def read_file(path: Path, expectation: Expectation, read: Callable[[Table], Part]) -> Part | None:
    """Apply `read` to the file's table. Return None for an empty file."""
    options = expectation.options
    name, content = str(path), unpack(path, options)
    start = head(content)
    if start.startswith((b"PAR1", b"ARROW1", ARROW_STREAM)):
        return read(_read_columnar(_for_library(content), name, options))
    if start.startswith(_WORKBOOK_MAGIC):
        table = _read_workbook(_for_library(content), name, expectation)
        return None if table is None else read(table)
    if _BACKUP.match(start):
        with stream(content) as file:
            records = records_of_lines(file, name)
        return read(table_of_records(records, name)) if records else None
    text = as_text(content, name, options.encoding)
    if not text.first_lines.strip():
        return None
    if _MARKUP.match(start_text := text.first_lines) and re.search("</|/>", start_text):
        language = "HTML" if re.search("(?i)<html|<table", start_text[:500]) else "XML"
        raise InputError(f"{name} is {language}, which is not read; export it as {FORMATS}")
    # Polars is lazy, so a ragged row shows only in `read`. A pipe, which is often several
    # files joined, is repaired at once.
    if path.is_file():
        with suppress(pl.exceptions.PolarsError):
            return read(_read_text(text, name, expectation, repair=False))
    return read(_read_text(text.cleaned(name), name, expectation, repair=True))


def _for_library(content: Content) -> Path | bytes:
    return content if isinstance(content, Path) else whole(content)


def _read_columnar(content: Path | bytes, name: str, options: InputOptions) -> Table:
    if head(content).startswith(b"PAR1"):
        form, frame = "Parquet", pl.scan_parquet(content, glob=False)
    elif head(content).startswith(ARROW_STREAM):
        form, frame = "Arrow stream", pl.read_ipc_stream(content).lazy()
    else:
        form, frame = "Arrow", pl.scan_ipc(content, glob=False)
    packed = len(content) if isinstance(content, bytes) else content.stat().st_size
    check_unpacked(name, frame.select(pl.len()).collect().item() * _ROW_BYTES, packed, options)
    return Table(name=name, form=form, frame=frame, declares=lambda _: True)


def _read_text(text: Text, name: str, expectation: Expectation, *, repair: bool) -> Table:
    """`repair` is slower: it first rewrites the rows that Polars refuses."""
    read = read_json if is_json(text) else read_delimited
    table = read(text, name, expectation, repair=repair)
    if text.encoding == WINDOWS_1252:
        table.warnings.append(
            f"{name} is not UTF-8 and was read as Windows-1252; if that is wrong, give --encoding"
        )
    return table


def open_frame(frame: Any, name: str) -> Table:
    """Take a Polars or pandas frame. pandas is never imported: it is not a dependency."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        return Table(name=name, form="Polars", frame=frame.lazy())
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    names = column_names([str(column) for column in frame.columns])
    columns = {column: _from_pandas(frame.iloc[:, n]) for n, column in enumerate(names)}
    return Table(name=name, form="pandas", frame=pl.LazyFrame(columns))


def _from_pandas(column: Any) -> pl.Series:
    try:
        return pl.Series(pl.from_pandas(column))
    except (ImportError, TypeError, ValueError, OverflowError, pl.exceptions.PolarsError):
        # pyarrow is absent, or the column mixes types. Text loses nothing, and is parsed later.
        cells = zip(column.tolist(), column.isna().tolist(), strict=True)
        return pl.Series([None if gap else _as_cell(cell) for cell, gap in cells], dtype=pl.String)


def _as_cell(value: Any) -> str:
    return str(value.tolist() if hasattr(value, "tolist") else value)


def _read_workbook(content: Path | bytes, name: str, expectation: Expectation) -> Table | None:
    try:
        workbook = fastexcel.read_excel(content)
        if expectation.sheet is not None and expectation.sheet not in workbook.sheet_names:
            raise InputError(
                f"{name}: no sheet {expectation.sheet!r} ({expectation.sheet_flag}) among "
                f"{listing(workbook.sheet_names)}"
            )
        sheets = {
            title: pl.DataFrame(
                workbook.load_sheet(title, header_row=None, skip_rows=0, dtypes="string")
            )
            for title in ([expectation.sheet] if expectation.sheet else workbook.sheet_names)
        }
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{name} can't be read as a workbook ({cause}); save it again") from None
    ranks = {
        title: [expectation.rank(row) for row in cells.head(HEADER_SEARCH_ROWS).iter_rows()]
        for title, cells in sheets.items()
        if cells.height
    }
    if not ranks:
        return None
    best_fit = max(max(rows)[0] for rows in ranks.values())
    title, *others = [title for title, rows in ranks.items() if max(rows)[0] == best_fit]
    if others and best_fit:
        raise InputError(
            f"{name}: the sheets {listing([title, *others])} all have fitting columns; "
            f"choose with {expectation.sheet_flag}"
        )
    header = ranks[title].index(max(ranks[title]))
    cells = sheets[title]
    names = list(cells.row(header))
    if expectation.header and not best_fit:
        header, names = -1, [*expectation.header, *[None] * cells.width][: cells.width]
    cells.columns = column_names(names)
    return Table(
        name=name,
        form=f"workbook, sheet {title!r}",
        frame=cells.slice(header + 1).lazy(),
        lines=lambda rows: [header + row + 2 for row in rows],
    )
