"""CSV and its relatives: find the separator and the header, and leave the parsing to libraries."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from tigon_offline.data.reading.findings import count_of
from tigon_offline.data.reading.opening.contents import Content, find, if_small, pieces, text_lines
from tigon_offline.data.reading.opening.limits import check_columns
from tigon_offline.data.reading.opening.table import (
    HEADER_SEARCH_ROWS,
    MALFORMED,
    Expectation,
    Table,
    column_names,
)
from tigon_offline.data.reading.opening.text import Text
from tigon_offline.data.reading.roles.names import plain
from tigon_offline.data.rows import ROW, lazy_frame
from tigon_offline.data.scratch import kept_bytes

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "pipes"}
_RARE_SEPARATORS = ("::", "^", "~", " ")
_UNIT_SEPARATOR = "\x1f"  # stands in for a separator of several characters
_ROWS_PAST_ESCAPE = 1_000
_RECBOLE_TYPE = re.compile(r":(token|float)(_seq)?$")
_ROWS_AT_ONCE = 10_000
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
    options = expectation.options
    header = _find_header(text.first_lines, name, expectation)
    marks = _SEPARATORS.get(header.separator, repr(header.separator))
    if len(separator := header.separator.encode()) > 1:
        replaced = kept_bytes(
            piece.replace(separator, _UNIT_SEPARATOR.encode()) for piece in pieces(text.content)
        )
        text, header = replace(text, content=replaced), replace(header, separator=_UNIT_SEPARATOR)
    start = text.first_lines
    backslashes = options.quote_escape == "backslash"
    if options.quote_escape is None and not header.recbole:
        backslashes = _escapes_with_backslashes(text.content, header)
    names = column_names([_RECBOLE_TYPE.sub("", cell) for cell in header.cells])
    above = header.lines_above + header.lines
    warnings: list[str] = []
    # A file that had to be converted has been through Python anyway, so all of it is searched.
    checked = [start.encode()] if isinstance(text.content, Path) else pieces(text.content)
    # Polars would take a quote that follows a space as part of the value.
    padded = any(f'{header.separator} "'.encode() in each.replace(b'""', b"") for each in checked)
    if repair or padded or backslashes:
        stray_quotes: list[int] = []
        content = kept_bytes(_rewrite(text.content, header, backslashes, stray_quotes))
        frame = _scan(content, [*names, MALFORMED], ",", '"', 0, options.max_file_bytes)
        frame = frame.with_columns(pl.col(MALFORMED).is_not_null())
        if stray_quotes:
            warnings.append(
                f"{name}: {count_of(len(stray_quotes), 'line')} with unbalanced quotes, which "
                f"were read as part of the text (first on line {stray_quotes[0]})"
            )
    else:
        quote = None if header.recbole else '"'
        frame = _scan(text.content, names, header.separator, quote, above, options.max_line_bytes)
    form = f"{text.encoding}, separated by {marks}"
    return Table(
        name=name,
        form=form + (f", header on line {above}" if header.lines_above and header.lines else ""),
        frame=frame.with_columns(_recbole_lists(header, names)),
        unit="line",
        lines=partial(_lines, frame, above),
        separator=header.separator,
        warnings=warnings,
        decisions=[("a backslash escapes the next character", "--quote-escape")] * backslashes,
    )


def _scan(
    content: Content, names: list[str], separator: str, quote: str | None, skip: int, longest: int
) -> pl.LazyFrame:
    schema = pl.Schema(dict.fromkeys(names, pl.String))  # so that 007 and NA stay as written
    scan = partial(
        pl.scan_csv,
        has_header=False,
        separator=separator,
        quote_char=quote,
        schema=schema,
        raise_if_empty=False,
        glob=False,
    )
    if (small := if_small(content)) is not None:
        return scan(small, skip_lines=skip)
    # Polars treats a first row in its own way, so each later piece gets one to spare.
    spare = separator.join("x" * len(names)).encode() + b"\n"

    def blocks() -> Iterator[pl.DataFrame]:
        for number, rows in enumerate(_whole_rows(content, quote, skip, longest)):
            frame = scan(spare + rows) if number else scan(rows, skip_lines=skip)
            yield frame.collect().slice(min(number, 1))

    return lazy_frame(blocks, schema)


def _whole_rows(content: Content, quote: str | None, skip: int, longest: int) -> Iterator[bytes]:
    """Yield pieces that end outside quotes. The first has the `skip` lines above the rows too."""
    held, is_open = b"", False
    for piece in pieces(content):
        *above, rows = piece.split(b"\n", skip)
        skip -= len(above)
        is_open ^= bool(quote and rows.count(quote.encode()) % 2)
        cut, is_open_there = len(rows), is_open
        while quote and is_open_there and cut:
            line = rows.rfind(b"\n", 0, cut - 1) + 1
            is_open_there ^= rows.count(quote.encode(), line, cut) % 2 == 1
            cut = line
        if cut:
            cut += len(piece) - len(rows)
            yield held + piece[:cut]
            held = b""
        held += piece[cut:]
        if len(held) > longest:
            raise pl.exceptions.ComputeError("a quote is never closed")
    if held:
        yield held


def _split(lines: Iterable[str], separator: str, backslashes: bool = False, **dialect: Any) -> Any:
    if len(separator) > 1:
        lines = (line.replace(separator, _UNIT_SEPARATOR) for line in lines)
    return csv.reader(
        lines,
        delimiter=_UNIT_SEPARATOR if len(separator) > 1 else separator,
        escapechar="\\" if backslashes else None,
        skipinitialspace=True,
        **dialect,
    )


def _find_header(start: str, name: str, expectation: Expectation) -> _Header:
    lines = start.split("\n", HEADER_SEARCH_ROWS)[:HEADER_SEARCH_ROWS]
    lines = [line.rstrip("\r") + "\n" for line in lines]
    given = expectation.options.separator
    # One --separator serves the log and the catalogue, so it holds where most lines have it.
    if given and 2 * sum(given in line for line in lines) > sum(map(bool, map(str.strip, lines))):
        usual, rare = [given], list[str]()
    else:
        usual, rare = list(_SEPARATORS), list(_RARE_SEPARATORS)
    check_columns(name, max(map(lines[0].count, usual)) + 1, expectation.options)
    if expectation.header:
        (fit, _), first = _best_header(lines[:1], usual + rare, expectation)
        # An item's row may have a cell such as "Product", but it starts with an ID.
        if not (expectation.header_optional and fit) or re.fullmatch(r"\S*\d", first.cells[0]):
            return _given_header(lines, usual + rare, expectation)
    rank, header = _best_header(lines, usual, expectation)
    if not rank[0]:
        rare_rank, rare_header = _best_header(lines[:1], rare, expectation)
        if rare_rank[0] and len(header.cells) == 1:
            header = rare_header
    check_columns(name, len(header.cells), expectation.options)
    return header


def _best_header(
    lines: list[str], separators: list[str], expectation: Expectation
) -> tuple[tuple[int, int], _Header]:
    best, best_rank = _Header(",", [""], 0, 1), (0, 0)
    for position, line in enumerate(lines):
        for separator in [mark for mark in separators if mark in line] or [","]:
            reader = _split(lines[position:], separator)
            cells = next(reader)
            shown = cells[: expectation.options.max_columns]
            rank = expectation.rank([_RECBOLE_TYPE.sub("", cell) for cell in shown])
            if rank > best_rank:
                best, best_rank = _Header(separator, cells, position, reader.line_num), rank
    return best_rank, best


def _given_header(lines: list[str], separators: list[str], expectation: Expectation) -> _Header:
    """Choose the separator that splits most lines alike, into enough cells for the names."""
    names = list(expectation.header)

    def usual_width(separator: str) -> tuple[int, int]:
        widths = Counter(map(len, filter(None, _split(lines, separator))))
        return widths.most_common(1)[0] if widths else (0, 0)

    def rank(separator: str) -> tuple[bool, bool, int]:
        width, rows = usual_width(separator)
        return width > 1 and separator != " ", width >= len(names), rows * (width > 1)

    separator = max(separators, key=rank)
    if expectation.header_optional:  # a catalogue's last columns may go without names
        names += [""] * (usual_width(separator)[0] - len(names))
    return _Header(separator, names, 0, 0)


def _escapes_with_backslashes(content: Content, header: _Header) -> bool:
    """Whether more rows come out whole if `\\"` is a quote, as MySQL and PHP write it."""
    if find(content, b"\\") < 0:
        return False
    places = [find(content, f"\\{mark}".encode()) for mark in ('"', header.separator, "\n")]
    if max(places) < 0:
        return False
    # Read up to the last kind's first use, and some way on.
    span = header.lines_above + header.lines, max(places) + _ROWS_PAST_ESCAPE

    def broken_rows(backslashes: bool) -> int:
        lines = islice(text_lines(content), *span)
        reader, count = _split(lines, header.separator, backslashes, strict=True), 0
        while True:
            try:
                for cells in reader:
                    count += len(cells) not in (0, len(header.cells))
                return count
            except csv.Error:
                count += 1

    return (doubled := broken_rows(False)) > 0 and broken_rows(True) < doubled


def _keep_letters(text: str) -> str:
    """Keep the backslash of `\\N`, which means no value, and of other letters."""
    return re.sub(r"\\(?:(\w)|\\)", lambda match: "\\\\" + (match[1] or ""), text)


def _rewrite(
    content: Content, header: _Header, backslashes: bool, stray_quotes: list[int]
) -> Iterator[bytes]:
    """Yield regular CSV on the same lines, with a last column that marks overlong rows."""
    width = len(header.cells)
    above = header.lines_above + header.lines
    lines: Iterator[str] = islice(text_lines(content), above, None)
    lines = map(_keep_letters, lines) if backslashes else lines
    rows = _rows(lines, above, header, backslashes, stray_quotes)
    while some := list(islice(rows, _ROWS_AT_ONCE)):
        regular = io.StringIO()
        writer = csv.writer(regular, lineterminator="\n")
        for cells in some:
            overlong = "x" if any(cell.strip() for cell in cells[width:]) else ""
            writer.writerow([*cells[:width], *[""] * (width - len(cells)), overlong])
        yield regular.getvalue().encode()


def _rows(
    lines: Iterator[str], position: int, header: _Header, backslashes: bool, stray_quotes: list[int]
) -> Iterator[list[str]]:
    """Yield each row's cells. A stray quote spoils nothing beyond its own line."""
    split = partial(_split, separator=header.separator, backslashes=backslashes)
    quoting = csv.QUOTE_NONE if header.recbole else csv.QUOTE_MINIMAL
    taken: list[str] = []  # the lines of the row that is being read
    returned: deque[str] = deque()

    def rest() -> Iterator[str]:
        for line in chain((returned.popleft() for _ in range(len(returned))), lines):
            taken.append(line)
            yield line

    while True:
        try:
            for cells in split(rest(), strict=True, quoting=quoting):
                yield cells
                position += len(taken)
                taken.clear()
            return
        except csv.Error:
            line, position = taken[0], position + 1
            returned.extendleft(reversed(taken[1:]))
            taken.clear()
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
    counts = frame.head(max(rows) + 1).select(breaks=breaks).with_row_index(ROW)
    sums = (pl.col("breaks").filter(pl.col(ROW) < row).sum().alias(str(row)) for row in set(rows))
    earlier = counts.filter(pl.col("breaks") > 0).select(sums).collect()
    return [above + row + earlier[str(row)].item() + 1 for row in rows]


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
