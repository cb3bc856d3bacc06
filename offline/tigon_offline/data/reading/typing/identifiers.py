"""User and item IDs: as written, but for damage that a spreadsheet or a float column did."""

from collections.abc import Sequence
from typing import TypeVar

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.roles.names import listing
from tigon_offline.data.rows import Rows

MAX_ITEM_ID_LENGTH = 256  # the service's default limit

_FLOAT_SPELLING = r"^(-?(?:0|[1-9]\d*))[.,]0+$"
_SQL_NULL = r"\N"
LIKE_MISSING = ("null", "nan", "none", "n/a", "#n/a", "<na>", "undefined", "(not set)")
_LIKE_MISSING = f"(?i)^(?:{'|'.join(map(pl.escape_regex, LIKE_MISSING))})$"
_Ids = TypeVar("_Ids", pl.Series, pl.Expr)


def id_text(column: str, dtype: pl.DataType, source: str) -> pl.Expr:
    """Spell a column of any type as strings. A whole float gets no decimals."""
    ids = pl.col(column)
    if dtype.is_nested() or dtype == pl.Object:
        raise InputError(f"{source}: column {column!r} holds {dtype} values, which can't be IDs")
    if not dtype.is_float():
        return ids.cast(pl.String)
    exact = ids.abs() < (2**53 if dtype == pl.Float64 else 2**24)
    whole = ids.cast(pl.Int64, strict=False).cast(pl.String)
    # Beyond that a float has lost digits; the exponent makes `tidy_ids` say so.
    rounded = ids.cast(pl.String).str.replace(r"\.0$", ".0e+0")
    return (
        pl.when(ids.is_finite() & ~exact)
        .then(rounded)
        .when(ids == ids.floor())
        .then(whole)
        .otherwise(ids.fill_nan(None).cast(pl.String))
    )


def tidy_ids(ids: pl.Series, label: str, options: InputOptions, findings: Findings) -> pl.Series:
    rows = tidy_column(Rows.held(ids.to_frame("id")), "id", label, options, findings)
    return rows.collect().to_series().alias(ids.name)


def tidy_column(
    rows: Rows, name: str, label: str, options: InputOptions, findings: Findings
) -> Rows:
    """Return one file's IDs without padding, and null where there is none."""
    ids = pl.col(name)
    if rows.any(ids.str.contains(r"^$|[^0-9A-Za-z_-]")):
        tidy = ids.str.strip_chars().str.strip_chars("\0\ufeff\u200b")
        if len(padded := rows.head(1000, ids, where=(tidy != ids) & (tidy != ""))):
            example = listing(padded[name].unique(maintain_order=True).to_list(), 1)
            findings.warnings.append(f"{label}: spaces around IDs were removed ({example})")
        # Exporters write ="007" to stop Excel from dropping the zeros.
        tidy = tidy.str.replace(r'^="(.*)"$', "${1}")
        rows = rows.with_columns(_without(tidy, ["", _SQL_NULL, *options.missing_ids]))
        rows = _undo_floats(rows, name, label, findings)
    elif options.missing_ids:
        rows = rows.with_columns(_without(ids, options.missing_ids))
    is_missing = ids.str.contains(_LIKE_MISSING) & ~ids.is_in(options.real_ids)
    if not (missing := rows.distinct(ids, is_missing).sort().to_list()):
        return rows
    findings.decide(label, f"{listing(missing)} is read as no ID", "--real-id")
    return rows.with_columns(_without(ids, missing))


def _without(ids: pl.Expr, unwanted: Sequence[str]) -> pl.Expr:
    return pl.when(~ids.is_in(unwanted)).then(ids)


def _undo_floats(rows: Rows, name: str, label: str, findings: Findings) -> Rows:
    ids = pl.col(name)
    if len(rounded := rows.distinct(ids, ids.str.contains(r"^\d+(?:[.,]\d+)?[eE]\+\d+$"))):
        findings.warnings.append(
            f"{label}: {count_of(len(rounded), 'ID')} such as {rounded.sort()[0]!r} went "
            "through a float and may have lost digits and merged; export the column as text"
        )
    is_float, whole = ids.str.contains(_FLOAT_SPELLING), without_decimals(ids)
    if not len(floats := rows.head(1000, ids, where=is_float)):
        return rows
    example = floats[name].sort()[0]
    if not rows.any(~is_float):
        findings.warnings.append(f"{label}: IDs such as {example!r} were read as whole numbers")
        return rows.with_columns(whole)
    if rows.count_distinct(whole) < rows.count_distinct(ids):
        findings.warnings.append(
            f"{label}: some IDs are written both with decimals, like {example!r}, and without; "
            "they are different IDs unless the catalogue has just one of the two"
        )
    return rows


def without_decimals(ids: _Ids) -> _Ids:
    return ids.str.replace(_FLOAT_SPELLING, "${1}")


def loosely(ids: pl.Series) -> pl.Series:
    """Undo what spreadsheets and databases tend to change: number formats, zeros and case."""
    ungrouped = without_decimals(ids).str.replace_all(r"[,.\s](\d{3})", "${1}")
    return ungrouped.str.strip_chars_start("0").str.to_lowercase()
