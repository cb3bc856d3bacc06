"""The files of `tigon items export`, which read back exactly: no value's type is guessed.

In a table, the `_tigon` column says what each row's cells can't: which of them are JSON, and the
values that no cell holds, such as an empty string, a removal, or text that was escaped.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import orjson
import polars as pl

from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_offline.data.table_files import is_safe_text, table_from_rows

STATE = "_tigon"
TABLE_FORMAT = 1
# How a backup's lines start that hold no item.
_OWN_LINE = b'{"_tigon":{"format":'
_FIRST_LINE, _LAST_LINE = _OWN_LINE + b"3}", _OWN_LINE + b'3,"totals"'
_FAULTS = (ValueError, TypeError, KeyError, AttributeError)


def export_table(records: Sequence[ItemRecord], *, as_text: bool) -> pl.DataFrame:
    """`as_text` is for CSV. Each record's attributes and embedding are written."""
    rows = [
        {"item_id": record.item_id, **record.attributes}
        | ({} if record.embedding is None else {"embedding": record.embedding.tolist()})
        for record in records
    ]
    table = table_from_rows(rows or [{"item_id": ""}]).head(len(rows))
    spelled = {column.name for column in table if as_text or column.dtype == pl.String}
    floats = {column.name for column in table if column.dtype in (pl.Float64, pl.List(pl.Float64))}
    states = []
    for record, row in zip(records, rows, strict=True):
        values = {
            name: value
            for name, value in record.attributes.items()
            if value is None
            or not _is_plain_name(name)
            or not _is_plain(value, as_text)
            or (name in floats and _has_integer(value))
        }
        json = [n for n, v in row.items() if n in spelled and not isinstance(v, str | None)]
        state = {"format": TABLE_FORMAT, "registered_at": record.registered_at, "json": json}
        states.append(orjson.dumps(state | ({"values": values} if values else {})).decode())
    return table.with_columns(pl.Series(STATE, states, pl.String))


def _has_integer(value: object) -> bool:
    return any(isinstance(each, int) for each in (value if isinstance(value, list) else [value]))


def _is_plain_name(name: str) -> bool:
    return (
        name == " ".join(name.split()) and name.isprintable() and is_safe_text(name) and name != ""
    )


def _is_plain(value: object, as_text: bool) -> bool:
    if not as_text or not isinstance(value, str):
        return True
    return value.isprintable() and value == value.strip() != "" and is_safe_text(value)


def records_of_table(table: pl.DataFrame, source: str) -> list[ItemRecord]:
    records = []
    for number, row in enumerate(table.iter_rows(named=True), start=1):
        cells = {name: cell for name, cell in row.items() if cell is not None}
        if not cells:
            continue
        try:
            state = orjson.loads(cells.pop(STATE, '{"format": 1, "registered_at": 1}'))
            exact = state.get("values", {})
            for name in state.get("json", ()):
                if isinstance(cell := cells.get(name), str) and name not in exact:
                    # Spreadsheets write TRUE, and mark what they might run with a quote.
                    cell = cell.lower() if cell.isalpha() else cell.removeprefix("'")
                    cells[name] = orjson.loads(cell)
            stand_ins = {f"'{name}" for name in exact} | {" ".join(name.split()) for name in exact}
            cells = {n: cell for n, cell in cells.items() if n not in stand_ins or n in exact}
            records.append(_record(cells | exact, state))
        except _FAULTS as error:
            raise _unreadable(f"{source}, row {number}", error) from None
    return records


def records_of_lines(lines: Iterable[bytes], source: str) -> list[ItemRecord]:
    records, is_open = [], False
    for number, line in enumerate(lines, start=1):
        is_open = (is_open or line.startswith(_FIRST_LINE)) and not line.startswith(_LAST_LINE)
        try:
            if line.strip() and not line.startswith(_OWN_LINE):
                fields = orjson.loads(line.decode("utf-8-sig"))
                orjson.dumps(fields)  # it reads deeper nesting than it writes
                records.append(
                    _record(fields, fields.pop(STATE, {"format": 1, "registered_at": 1}))
                )
        except _FAULTS as error:
            raise _unreadable(f"{source}, line {number}", error) from None
    if is_open:
        raise InputError(f"{source} is a backup that was cut short; export it again")
    return records


def _record(fields: dict[str, Any], state: dict[str, Any]) -> ItemRecord:
    if state["format"] != TABLE_FORMAT:
        raise ValueError(f"it has format {state['format']}")
    vector = fields.pop("embedding", None)
    return ItemRecord(
        item_id=str(fields.pop("item_id")),
        attributes=fields,
        registered_at=state.get("registered_at"),
        deleted=bool(state.get("deleted")),
        embedding=np.array(vector, np.float32).ravel() if vector else None,
    )


def _unreadable(place: str, error: Exception) -> InputError:
    return InputError(
        f"{place} is not as `tigon items export` wrote it ({error}); export it again, or remove "
        f"{STATE!r} to read it as any catalogue"
    )
