"""JSON Lines, JSON documents that hold a list of records, and JSON inside a column's cells."""

import json
import re
from collections.abc import Iterable
from functools import partial
from typing import Any

import orjson
import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.opening.contents import Content, stream, whole
from tigon_offline.data.reading.opening.limits import (
    BLOCK_BYTES,
    check_columns,
    check_json_depth,
    too_deep,
)
from tigon_offline.data.reading.opening.table import MALFORMED, Expectation, Table
from tigon_offline.data.reading.opening.text import Text
from tigon_offline.data.reading.roles.names import leaf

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
        frame = _scan(content := b"\n".join(rows), name, options, repair=repair)
        return Table(name=name, form="JSON array", frame=frame, declares=partial(_quoted, content))
    if repair:
        content = b"\n".join(map(_regular_json, whole(content).split(b"\n")))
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
    data = whole(content)
    return not any(re.search(re.escape(key) + rb"\s*:\s*[-\dtf\[{]", data) for key in keys)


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
    with stream(content) as file:
        blocks = iter(lambda: file.read(BLOCK_BYTES) + file.readline(), b"")
        check_json_depth(blocks, name, options)
    if repair:
        records = map(orjson.loads, filter(bytes.strip, whole(content).split(b"\n")))
        schema = _settled_schema(records)
    else:
        schema = pl.scan_ndjson(content, infer_schema_length=None).collect_schema()
    check_columns(name, len(schema), options)
    frame = pl.scan_ndjson(content, schema=schema)
    return frame.with_columns(pl.col(MALFORMED).is_not_null()) if MALFORMED in schema else frame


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
    lines = pl.scan_lines(content, name="text").with_row_index("line", offset=1)
    filled = lines.filter(pl.col("text").str.contains(r"\S")).head(max(rows) + 1)
    return filled.select("line").collect().to_series().gather(rows).to_list()


def decode_cells(cells: pl.Series, name: str, options: InputOptions) -> pl.Series | None:
    """Read a column of JSON objects or lists; None if it holds other things too."""
    text = cells.str.strip_chars()
    text = text.set(text.is_in(["", "[]", "{}", "null", "NULL", r"\N"]).fill_null(False), None)
    sample = text.drop_nulls().head(_SAMPLE_ROWS)
    if sample.is_empty() or not sample.str.contains(r'^(?:\[\s*["{\[\d]|\{\s*")').all():
        return None
    lines = '{"cell":' + text.fill_null("null").str.replace_all(r"[\r\n]", " ") + "}"
    try:
        frame = _scan(lines.str.join("\n").item().encode(), name, options, repair=True)
    except orjson.JSONDecodeError:
        return None
    decoded = frame.collect()["cell"].alias(cells.name)
    return decoded if decoded.dtype.is_nested() else None
