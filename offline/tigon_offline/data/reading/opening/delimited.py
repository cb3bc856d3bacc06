"""CSV and its relatives: find the separator and the header, and leave the parsing to libraries."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import polars as pl

from tigon_offline.data.reading.findings import count_of
from tigon_offline.data.reading.names import plain
from tigon_offline.data.reading.opening.contents import Content, whole
from tigon_offline.data.reading.opening.text import WINDOWS_1252, Text
from tigon_offline.data.reading.table import (
    HEADER_SEARCH_ROWS,
    MALFORMED,
    Expectation,
    Table,
    column_names,
)

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_LONGEST_CELL = 2**31 - 1


@dataclass(frozen=True)
class _Header:
    separator: str
    cells: list[str]
    lines_above: int
    lines: int  # more than one if a name has a line break; none if the user gave the names

    @property
    def recbole(self) -> bool:
        return all(_RECBOLE_TYPE.search(cell) for cell in self.cells)


def read_delimited(text: Text, name: str, expectation: Expectation, *, repair: bool) -> Table:
    """Scan with Polars. If `repair`, first rewrite the rows that it refuses."""
    csv.field_size_limit(_LONGEST_CELL)
    start = text.first_lines
    header = _find_header(start, expectation)
    names = column_names([_RECBOLE_TYPE.sub("", cell) for cell in header.cells])
    above = header.lines_above + header.lines
    warnings: list[str] = []
    # Rows appended by another program, in its encoding, may come long after the start.
    checked = whole(text.content) if text.encoding == WINDOWS_1252 else start.encode()
    # Polars would take a quote that follows a space as part of the value.
    if repair or f'{header.separator} "'.encode() in checked.replace(b'""', b""):
        content, stray_quotes = _rewrite(text.content, header)
        frame = _scan(content, [*names, MALFORMED], ",", '"', 0)
        frame = frame.with_columns(pl.col(MALFORMED).is_not_null())
        if stray_quotes:
            warnings.append(
                f"{name}: {count_of(len(stray_quotes), 'line')} with unbalanced quotes, which "
                f"were read as part of the text (first on line {stray_quotes[0]})"
            )
    else:
        frame = _scan(text.content, names, header.separator, None if header.recbole else '"', above)
    form = f"{text.encoding}, separated by {_SEPARATORS[header.separator]}"
    return Table(
        name=name,
        form=form + (f", header on line {above}" if header.lines_above and header.lines else ""),
        frame=frame.with_columns(_recbole_lists(header, names)),
        unit="line",
        lines=partial(_lines, frame, above),
        separator=header.separator,
        warnings=warnings,
    )


def _scan(
    content: Content, names: list[str], separator: str, quote: str | None, skip: int
) -> pl.LazyFrame:
    return pl.scan_csv(
        content,
        has_header=False,
        skip_lines=skip,
        separator=separator,
        quote_char=quote,
        schema=dict.fromkeys(names, pl.String),  # so that 007 and NA stay as written
        raise_if_empty=False,
        glob=False,
    )


def _find_header(start: str, expectation: Expectation) -> _Header:
    lines = start.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    if expectation.header:
        separator = max(_SEPARATORS, key=lambda mark: sum(mark in line for line in lines))
        return _Header(separator, list(expectation.header), 0, 0)
    lines = [line.rstrip("\r") + "\n" for line in lines]
    best, best_rank = _Header(",", [""], 0, 1), (0, 0)
    for position, line in enumerate(lines):
        for separator in [mark for mark in _SEPARATORS if mark in line] or [","]:
            reader = csv.reader(lines[position:], delimiter=separator, skipinitialspace=True)
            cells = next(reader)
            rank = expectation.rank([_RECBOLE_TYPE.sub("", cell) for cell in cells])
            if rank > best_rank:
                best, best_rank = _Header(separator, cells, position, reader.line_num), rank
    return best


def _rewrite(content: Content, header: _Header) -> tuple[bytes, list[int]]:
    """Write regular CSV on the same lines, with a last column that marks overlong rows."""
    width = len(header.cells)
    above = header.lines_above + header.lines
    lines = io.StringIO(whole(content).decode("utf-8-sig"), newline=None).readlines()
    stray_quotes: list[int] = []
    regular = io.StringIO()
    writer = csv.writer(regular, lineterminator="\n")
    for cells in _rows(lines, above, header, stray_quotes):
        overlong = any(cell.strip() for cell in cells[width:])
        writer.writerow([*cells[:width], *[""] * (width - len(cells)), "x" if overlong else ""])
    return regular.getvalue().encode(), stray_quotes


def _rows(
    lines: list[str], position: int, header: _Header, stray_quotes: list[int]
) -> Iterator[list[str]]:
    """Yield each row's cells. A stray quote spoils nothing beyond its own line."""
    split = partial(csv.reader, delimiter=header.separator, skipinitialspace=True)
    while position < len(lines):
        first = position
        rest = (lines[number] for number in range(first, len(lines)))
        reader = split(
            rest, strict=True, quoting=csv.QUOTE_NONE if header.recbole else csv.QUOTE_MINIMAL
        )
        try:
            for cells in reader:
                yield cells
                position = first + reader.line_num
        except csv.Error:
            line = lines[position]
            position += 1
            # Perhaps spaces follow a closing quote, or quotes are escaped as MySQL does it.
            unpadded = re.sub(rf'" +(?={re.escape(header.separator)}|$)', '"', line)
            try:
                yield from split([unpadded.replace('\\"', '""')], strict=True)
            except csv.Error:
                stray_quotes.append(position)
                yield from split([line], quoting=csv.QUOTE_NONE)


def _lines(frame: pl.LazyFrame, above: int, rows: list[int]) -> list[int]:
    """Return the line that each row starts on, counting line breaks inside quotes."""
    breaks = pl.sum_horizontal(pl.col(pl.String).str.count_matches("\n", literal=True))
    earlier = frame.head(max(rows) + 1).select(breaks.cum_sum() - breaks).collect().to_series()
    return [above + row + earlier[row] + 1 for row in rows]


def _recbole_lists(header: _Header, names: list[str]) -> list[pl.Expr]:
    """RecBole's `token_seq` is a list separated by spaces, except where it holds prose."""
    return [
        pl.col(name).str.extract_all(r"'[^']*'|\S+").list.eval(_unquoted_tokens())
        for cell, name in zip(header.cells, names, strict=True)
        if cell.endswith(":token_seq") and not re.search("title|name|descr|text", plain(name))
    ]


def _unquoted_tokens() -> pl.Expr:
    token = pl.element().str.strip_chars("',")
    return token.filter(token != "")
