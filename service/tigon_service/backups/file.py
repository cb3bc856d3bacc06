"""A backup's lines. The same file is a catalogue to train on, since only items' lines name one.

    {"_tigon": {"format": 3}}
    {"item_id": ..., "_tigon": {...}}                          one for each item
    {"_tigon": {"format": 3, "section": NAME, "rows": [...]}}  any number for each section
    {"_tigon": {"format": 3, "totals": {NAME: ROWS}, "crc32": ...}}

Format 1 had only the items' lines. Format 2 added lines of erasures and events, with a total.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from zlib import crc32

import orjson
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_service.items.backups import item_line, record_of
from tigon_service.items.editing import STATE_FIELD

FORMAT = 3
ITEMS = "items"
_OWN_LINE = b'{"_tigon":{"format":'
_FORMAT_2_FIELDS = (
    *("item_id", "timestamp", "user_id", "event_type", "quantity", "value"),
    *("order_id", "recommendation_id", "received_at"),
)

Block = tuple[str, Sequence[Any]]  # a section's name, and some of its rows


class _Line(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    format: Literal[2, 3]
    section: str | None = None
    rows: list[Any] = []
    totals: dict[str, int] | None = None
    crc32: int | None = None  # of the lines before, without their line ends


@dataclass(frozen=True)
class Backup:
    """A file that has been read through once, so that a damaged one restores nothing."""

    path: Path
    row_types: Mapping[str, TypeAdapter[Any]]
    items: list[ItemRecord]
    has_total: bool  # of its items; earlier releases wrote none

    def blocks(self) -> Iterator[Block]:
        for number, _, line in _lines(self.path):
            if line and line.section:
                yield line.section, _rows(self.path, number, line, self.row_types)


def write_backup(path: Path, items: Iterable[ItemRecord], blocks: Iterable[Block]) -> Counter[str]:
    """Return how many rows each section has."""
    totals, checksum = Counter({ITEMS: 0}), 0
    with path.open("wb") as file:

        def write(line: bytes) -> None:
            nonlocal checksum
            checksum = crc32(line, checksum)
            file.write(line + b"\n")

        write(_own_line())
        for record in items:
            write(item_line(record))
            totals[ITEMS] += 1
        for section, rows in blocks:
            write(_own_line(section=section, rows=rows))
            totals[section] += len(rows)
        write(_own_line(totals=totals, crc32=checksum))
    return totals


def is_backup(path: Path) -> bool:
    with path.open("rb") as file:
        line = file.readline()
    # A start too short to tell is that of a cut backup, which `read_backup` then refuses.
    return _OWN_LINE.startswith(line) or (line.startswith(b"{") and b'"_tigon":' in line)


def read_backup(path: Path, row_types: Mapping[str, TypeAdapter[Any]]) -> Backup:
    """`row_types` checks each section's list of rows."""
    items, found, checksum = [], Counter[str](), 0
    formats, end, end_checksum = set(), None, 0
    for number, text, line in _lines(path):
        end, end_checksum, checksum = line, checksum, crc32(text, checksum)
        if line is None:
            items.append(_item(path, number, text))
            continue
        formats.add(line.format)
        if line.section:
            found[line.section] += len(_rows(path, number, line, row_types))
    if FORMAT in formats:
        found[ITEMS] = len(items)
    else:
        del found["erasures"]  # format 2 counted only its events
    if not (items or formats):
        raise InputError(f"{path} is empty, so it holds nothing to restore; use another backup")
    if formats and (end is None or end.totals is None or Counter(end.totals) != found):
        raise InputError(f"{path} is cut short, or lacks some of its lines; use another backup")
    if end and FORMAT in formats and end.crc32 != end_checksum:
        raise InputError(f"{path} doesn't match its checksum; use another backup")
    return Backup(path, row_types, items, has_total=FORMAT in formats)


def _own_line(**fields: object) -> bytes:
    return orjson.dumps({STATE_FIELD: {"format": FORMAT, **fields}}, default=tuple)


def _lines(path: Path) -> Iterator[tuple[int, bytes, _Line | None]]:
    """Yield each line's number and text, and its fields unless it is an item's."""
    with path.open("rb") as file:
        for number, text in enumerate((each.rstrip() for each in file), start=1):
            if not text.startswith(_OWN_LINE):
                yield number, text, None
                continue
            try:
                fields = orjson.loads(text)[STATE_FIELD]
                if isinstance(found := fields["format"], int) and found > FORMAT:
                    raise InputError(f"{path} is a backup of format {found}: upgrade Tigon")
                line = _Line.model_validate(_from_format_2(fields) if found == 2 else fields)
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise _invalid(path, number, error) from None
            yield number, text, line


def _from_format_2(fields: dict[str, Any]) -> dict[str, Any]:
    if "total" in fields:
        return {"format": 2, "totals": {"events": fields["total"]}}
    if "erasures" in fields:
        return {"format": 2, "section": "erasures", "rows": list(fields["erasures"].items())}
    events = [dict(zip(_FORMAT_2_FIELDS, row, strict=True)) for row in fields["events"]]
    return {"format": 2, "section": "events", "rows": events}


def _item(path: Path, number: int, text: bytes) -> ItemRecord:
    try:
        return record_of(text)
    except ValueError as error:
        raise _invalid(path, number, error) from None


def _rows(
    path: Path, number: int, line: _Line, row_types: Mapping[str, TypeAdapter[Any]]
) -> list[Any]:
    if (row_type := row_types.get(line.section or "")) is None:
        raise InputError(f"{path} has a section {line.section!r} that is unknown: upgrade Tigon")
    try:
        return list(row_type.validate_python(line.rows))
    except ValidationError as error:
        raise _invalid(path, number, error) from None


def _invalid(path: Path, number: int, error: Exception) -> InputError:
    cause = str(error)
    if isinstance(error, orjson.JSONDecodeError):
        cause = f"not JSON ({error.msg}), so the file is damaged or cut short"
    elif isinstance(error, ValidationError):
        problem = error.errors()[0]
        cause = f"{'.'.join(map(str, problem['loc'])) or 'the line'}: {problem['msg']}"
    return InputError(f"{path}, line {number}: {cause}")
