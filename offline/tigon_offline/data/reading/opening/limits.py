"""Refuse a file that is too large, too long in the line or too deep, before it takes the memory."""

import io
import re
from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl
from polars.datatypes import DataTypeClass

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions

BLOCK_BYTES = 1 << 20
ALWAYS_UNPACKED = 256 << 20
_MOST_UNPACKED = 16 << 30
_PACKING_RATIO = 200  # real logs reach about 20, and gzip's best is 1,000
_JSON_DOCUMENT = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\{[^\[\n]{0,999})?\[\s*\{\s*"')
ARROW_STREAM = b"\xff\xff\xff\xff"
_BINARY = (b"PAR1", b"ARROW1", ARROW_STREAM, b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_NO_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"\n'))
_STEPS = np.array([(byte in b"[{") - (byte in b"]}") for byte in range(256)], dtype=np.int8)


def _refusal(name: str, fault: str, flag: str) -> InputError:
    return InputError(f"{name} {fault}; if that is meant, raise {flag}")


def check_size(name: str, size: int, options: InputOptions) -> None:
    if size > (limit := options.max_file_bytes):
        raise _refusal(name, f"has over {limit:,} bytes", "--max-file-bytes")


def check_unpacked(name: str, size: int, packed: int | None, options: InputOptions) -> None:
    """`packed` is None for a pipe."""
    usual = _MOST_UNPACKED if packed is None else max(packed * _PACKING_RATIO, ALWAYS_UNPACKED)
    if size > (limit := options.max_unpacked_bytes or min(usual, _MOST_UNPACKED)):
        raise _refusal(name, f"unpacks to over {limit:,} bytes", "--max-unpacked-bytes")


def check_columns(name: str, count: int, options: InputOptions) -> None:
    if count > options.max_columns:
        raise _refusal(name, f"has over {options.max_columns:,} columns", "--max-columns")


def checked_blocks(file: io.BufferedIOBase, name: str, options: InputOptions) -> Iterator[bytes]:
    """Yield a stream's bytes while its lines are short enough."""
    limit, length = options.max_line_bytes, 0
    block = file.read(BLOCK_BYTES)
    binary = block.startswith(_BINARY)
    # A JSON array often has no line break at all, so there each object counts as a line.
    ends = b"\n\r}" if _JSON_DOCUMENT.match(block) else b"\n\r"
    while block:
        # A line that is too long crosses the edge of a window of this size.
        for start in () if binary else range(0, len(block), limit):
            stop = min(start + limit, len(block))
            firsts = [at for end in ends if (at := block.find(end, start, stop)) >= 0]
            length += min(firsts, default=stop) - start
            if length > limit:
                raise _refusal(name, f"has a line of over {limit:,} bytes", "--max-line-bytes")
            if firsts:
                length = stop - 1 - max(block.rfind(end, min(firsts), stop) for end in ends)
        yield block
        block = file.read(BLOCK_BYTES)


def too_deep(name: str, options: InputOptions) -> InputError:
    return _refusal(name, f"is nested over {options.max_nesting} levels deep", "--max-nesting")


def check_json_depth(blocks: Iterable[bytes], name: str, options: InputOptions) -> None:
    """Each block is whole lines of JSON. Parsers recurse, so this comes before any of them."""
    for block in blocks:
        if b"\\" in block:
            block = block.replace(b"\\\\", b"").replace(b'\\"', b"")
        brackets = block.translate(None, _NO_STRUCTURE).replace(b'""', b"")
        for line in set(re.sub(rb'"[^"\n]*"', b"", brackets).split(b"\n")):
            depth = 0
            for start in range(0, len(line) if len(line) > options.max_nesting else 0, BLOCK_BYTES):
                steps = _STEPS[np.frombuffer(line[start : start + BLOCK_BYTES], np.uint8)]
                if depth + steps.cumsum().max() > options.max_nesting:
                    raise too_deep(name, options)
                depth += int(steps.sum())


def check_schema(schema: pl.Schema, name: str, options: InputOptions) -> None:
    level: list[pl.DataType | DataTypeClass] = list(schema.values())
    for _ in range(options.max_nesting):
        check_columns(name, len(level), options)
        level = [inner for dtype in level for inner in _inner_types(dtype)]
    if level:
        raise too_deep(name, options)


def _inner_types(dtype: pl.DataType | DataTypeClass) -> list[pl.DataType | DataTypeClass]:
    if isinstance(dtype, pl.Struct):
        return [field.dtype for field in dtype.fields]
    return [dtype.inner] if isinstance(dtype, pl.List | pl.Array) else []
