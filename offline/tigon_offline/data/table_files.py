"""Writes tables for people and programs: IDs stay exact, and no text becomes a formula."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import orjson
import polars as pl

from tigon_models.errors import InputError
from tigon_offline.data.rows import Rows

# Spreadsheets run a cell that starts this way, unless it is a plain number.
_FORMULA = r"^[\t\r]|^\s*[=+\-@]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"
_SHEET_ROWS = 2**20


def table_from_rows(rows: Sequence[Mapping[str, object]]) -> pl.DataFrame:
    """Make a table of JSON objects. A column whose values fit no one type becomes text."""
    names = dict.fromkeys(name for row in rows for name in row)
    return pl.DataFrame([_column(name, [row.get(name) for row in rows]) for name in names])


def write_table(table: pl.DataFrame | Rows, path: Path, *, id_columns: Sequence[str]) -> None:
    """Write Parquet, CSV or a workbook, by the file's suffix."""
    rows = table if isinstance(table, Rows) else Rows.held(table)
    match path.suffix.lower():
        case ".parquet":
            with path.open("wb") as file:
                rows.lazy().sink_parquet(file)
        case ".csv":
            with path.open("wb") as file:
                for number, block in enumerate(rows.blocks()):
                    columns = [_for_csv(column, column.name in id_columns) for column in block]
                    file.write(pl.DataFrame(columns).write_csv(include_header=not number).encode())
        case ".xlsx":
            _write_workbook(rows.collect(), path)
        case _:
            raise InputError(f"{path.name}: the name must end in .csv or .parquet")


def _write_workbook(table: pl.DataFrame, path: Path) -> None:
    """Text goes into text cells, so `007` keeps its zeros and `=1+1` doesn't run."""
    from xlsxwriter import Workbook

    if len(table) >= _SHEET_ROWS:
        raise InputError(f"{path.name}: a sheet holds under {_SHEET_ROWS:,} rows; write .csv")
    with Workbook(path) as book:
        sheet, text = book.add_worksheet(), book.add_format({"num_format": "@"})
        for across, column in enumerate(table):
            for down, cell in enumerate([column.name, *column]):
                if isinstance(cell, str):
                    sheet.write_string(down, across, cell, text)
                else:
                    sheet.write(down, across, cell)


def _column(name: str, values: list[object]) -> pl.Series:
    present = [value for value in values if value is not None]
    lists = [value for value in present if isinstance(value, list)]
    is_list = bool(lists) and len(lists) == len(present)
    kinds = set(map(type, [member for one in lists for member in one] if is_list else present))
    if kinds == {int, float}:
        return pl.Series(name, values, pl.List(pl.Float64) if is_list else pl.Float64, strict=False)
    if len(kinds) == 1 and kinds <= {str, int, float, bool}:
        return pl.Series(name, values)
    return pl.Series(name, map(_as_text, values), pl.String)


def _as_text(value: object) -> str | None:
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()


def is_safe_text(text: str) -> bool:
    """Whether a CSV file holds it without an escape."""
    return not re.search(_FORMULA, text) or re.fullmatch(_NUMBER, text, re.ASCII) is not None


def _is_formula(text: pl.Series) -> pl.Series:
    return (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)


def _for_csv(column: pl.Series, is_id: bool) -> pl.Series:
    name = f"'{column.name}" if _is_formula(pl.Series([column.name])).item() else column.name
    if column.dtype.is_nested():
        return pl.Series(name, map(_as_text, column.to_list()), pl.String)
    if column.dtype != pl.String or not (risky := _is_formula(column)).any():
        return column.alias(name)
    if is_id:
        raise InputError(
            f"{column.name} {column.filter(risky)[0]!r} would run as a formula in a spreadsheet, "
            "and escaping it would change the ID; write .parquet instead"
        )
    return ("'" + column).zip_with(risky, column).alias(name)
