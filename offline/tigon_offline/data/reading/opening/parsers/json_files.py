"""JSON Lines, JSON documents that hold a list of records, and JSON inside a column's cells."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import Any

import orjson
import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.opening.contents import Content, pieces, stream, whole
from tigon_offline.data.reading.opening.limits import (
    check_columns,
    check_json_depth,
    too_deep,
)
from tigon_offline.data.reading.opening.table import MALFORMED, Expectation, Table
from tigon_offline.data.reading.opening.text import Text
from tigon_offline.data.reading.roles.names import leaf
from tigon_offline.data.rows import Rows, lazy_frame
from tigon_offline.data.scratch import kept_bytes

_ARRAY = re.compile(r'\s*\[\s*(?:\{\s*"|\[\s*\[)')
_OBJECTS = re.compile(r'\s*(?:(?:#|//|```).*\s+)*\{\s*["}]')
_SEVERAL_OBJECTS = re.compile(r"\},?\s*\n\s*\{")
_SCALAR_TYPES = {bool: pl.Boolean(), int: pl.Int128(), float: pl.Float64()}
_SAMPLE_ROWS = 1_000


def is_json(text: Text) -> bool:
    return bool(_ARRAY.match(start := text.first_lines) or _OBJECTS.match(start))


def read_json(text: Text, name: str, expectation: Expectation, *, repair: bool) -> Table:
    """If `repair`, first mark the lines that are no JSON, and settle keys of shifting type."""
    options, content = expectation.options, text.content
    if (records := _document_records(text, name, expectation)) is not None:
        try:
            rows = [orjson.dumps(r if isinstance(r, dict) else {MALFORMED: True}) for r in records]
        except orjson.JSONEncodeError:
            raise too_deep(name, options) from None
        frame = _scan(content := kept_bytes([b"\n".join(rows)]), name, options, repair=repair)
        return Table(name=name, form="JSON array", frame=frame, declares=partial(_quoted, content))
    if repair:
        content = kept_bytes(
            b"\n".join(map(_regular_json, piece.split(b"\n"))) for piece in pieces(content)
        )
    frame = _scan(content, name, options, repair=repair)
    lines = partial(_filled_lines, content)
    return Table(
        name=name,
        form="JSON Lines",
        frame=frame,
        unit="line",
        lines=lines,
        declares=partial(_quoted, content),
    )


def _quoted(content: Content, column: str) -> bool:
    """Whether a key only has strings. Polars also makes text of one with numbers and strings."""
    keys = {json.dumps(leaf(column), ensure_ascii=escaped).encode() for escaped in (False, True)}
    patterns = [re.escape(key) + rb"\s*:\s*[-\dtf\[{]" for key in keys]
    return not any(re.search(each, piece) for piece in pieces(content) for each in patterns)


def _document_records(text: Text, name: str, expectation: Expectation) -> list[Any] | None:
    """Return the records of `[...]` or of `{"orders": [...]}`; None for JSON Lines."""
    start = text.first_lines
    is_array = _ARRAY.match(start)
    if not is_array and _SEVERAL_OBJECTS.search("\n".join(start.lstrip().split("\n", 2)[:2])):
        return None
    try:
        document = orjson.loads(whole(text.content).decode("utf-8-sig"))
    except (orjson.JSONDecodeError, UnicodeDecodeError) as error:
        if "recursion" in str(error) or "depth" in str(error):
            raise too_deep(name, expectation.options) from None
        if is_array:
            raise InputError(f"{name} is not valid JSON ({error})") from None
        return None
    if isinstance(document, list):
        return document
    lists = [v for v in document.values() if v and isinstance(v, list) and isinstance(v[0], dict)]
    records = max(lists, key=len, default=[])
    if records and expectation.fit(list(document)) < max(expectation.fit(list(records[0])), 1):
        return records
    return [document] if "\n" in start.strip() else None


def _scan(content: Content, name: str, options: InputOptions, *, repair: bool) -> pl.LazyFrame:
    check_json_depth(pieces(content), name, options)
    if repair:
        schema = _settled_schema(chain.from_iterable(map(_records, pieces(content))))
    else:
        scans = (pl.scan_ndjson(piece, infer_schema_length=None) for piece in _filled(content))
        empty = [pl.DataFrame(), *(scan.collect_schema().to_frame() for scan in scans)]
        schema = pl.concat(empty, how="diagonal_relaxed").schema
    check_columns(name, len(schema), options)
    read = partial(pl.read_ndjson, schema=schema)
    frame = lazy_frame(lambda: map(read, _filled(content)), schema)
    return frame.with_columns(pl.col(MALFORMED).is_not_null()) if MALFORMED in schema else frame


def _filled(content: Content) -> Iterator[bytes]:
    return (piece for piece in pieces(content) if not piece.isspace())


def _records(lines: bytes) -> Iterator[dict[str, Any]]:
    return map(orjson.loads, filter(bytes.strip, lines.split(b"\n")))


def _settled_schema(records: Iterable[dict[str, Any]]) -> pl.Schema:
    """A key that holds objects here and lists there is text, as which any value can be read."""
    shape: dict[str, Any] = {}
    for record in records:
        _widen(shape, record)
    return pl.Schema({key: _data_type(inner) for key, inner in shape.items()})


def _widen(shape: Any, value: Any) -> Any:
    """Return a shape that `value` fits too: a dict or list of shapes, a scalar's type, or None."""
    if value is None:
        return shape
    if isinstance(value, dict) and (shape is None or isinstance(shape, dict)):
        shape = {} if shape is None else shape
        for key, member in value.items():
            shape[key] = _widen(shape.get(key), member)
        return shape
    if isinstance(value, list) and (shape is None or isinstance(shape, list)):
        shape = shape or [None]
        for member in value:
            shape[0] = _widen(shape[0], member)
        return shape
    if shape is None or shape is type(value):
        return type(value)
    return float if shape in (int, float) and type(value) in (int, float) else str


def _data_type(shape: Any) -> pl.DataType:
    if isinstance(shape, dict):
        return pl.Struct({key: _data_type(inner) for key, inner in shape.items()})
    if isinstance(shape, list):
        return pl.List(_data_type(shape[0]))
    return _SCALAR_TYPES.get(shape, pl.String())


def _regular_json(line: bytes) -> bytes:
    """Keep a line that is one JSON object, and mark any other as malformed."""
    line = line.strip().removesuffix(b",")
    if not line or line.startswith((b"#", b"//", b"```")):
        return b""
    # Python's json module writes NaN for a missing number.
    for attempt in (line, re.sub(rb"(?<=[:,\[])\s*(NaN|-?Infinity)(?=\s*[,}\]])", b"null", line)):
        try:
            if isinstance(orjson.loads(attempt), dict):
                return attempt
        except orjson.JSONDecodeError:
            continue
    return orjson.dumps({MALFORMED: True})


def _filled_lines(content: Content, rows: list[int]) -> list[int]:
    """Return each record's line. Polars passes over blank ones."""
    with stream(content) as file:
        filled = (number for number, line in enumerate(file, start=1) if not line.isspace())
        wanted = set(rows)
        lines = {row: n for row, n in enumerate(islice(filled, max(rows) + 1)) if row in wanted}
    return [lines[row] for row in rows]


def decode_cells(cells: pl.Series, name: str, options: InputOptions) -> pl.Series | None:
    """Read a column of JSON objects or lists; None if it holds other things too."""
    decode = cell_decoder(Rows.held(cells.to_frame()), cells.name, name, options)
    return None if decode is None else decode(cells)


def cell_decoder(
    rows: Rows, column: str, name: str, options: InputOptions
) -> Callable[[pl.Series], pl.Series] | None:
    """Return what reads any part of a column of JSON objects or lists, all to one type."""
    text = pl.col(column).str.strip_chars()
    text = pl.when(~text.is_in(["", "[]", "{}", "null", "NULL", r"\N"])).then(text)
    sample = rows.head(_SAMPLE_ROWS, text, where=text.is_not_null()).to_series()
    if sample.is_empty() or not sample.str.contains(r'^(?:\[\s*["{\[\d]|\{\s*")').all():
        return None
    line = '{"cell":' + text.fill_null("null").str.replace_all(r"[\r\n]", " ") + "}"

    def lines(cells: pl.DataFrame) -> bytes:
        return str(cells.select(line.str.join("\n")).item()).encode()

    check_json_depth(map(lines, rows.blocks(column)), name, options)
    try:
        records = chain.from_iterable(_records(lines(block)) for block in rows.blocks(column))
        schema = _settled_schema(records)
    except orjson.JSONDecodeError:
        return None

    def decode(cells: pl.Series) -> pl.Series:
        if cells.is_empty():
            return pl.Series(column, dtype=schema["cell"])
        return pl.read_ndjson(lines(cells.to_frame(column)), schema=schema)["cell"].alias(column)

    return decode if schema["cell"].is_nested() else None
