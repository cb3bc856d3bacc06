"""User and item IDs: as written, but for damage that a spreadsheet or a float column did."""

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.roles.names import listing

MAX_ITEM_ID_LENGTH = 256  # the service's default limit

_FLOAT_SPELLING = r"^(-?(?:0|[1-9]\d*))[.,]0+$"
_SQL_NULL = r"\N"
LIKE_MISSING = ("null", "nan", "none", "n/a", "#n/a", "<na>", "undefined", "(not set)")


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
    """Return one file's IDs without padding, and null where there is none."""
    tidy = ids
    if not ids.str.contains(r"^$|[^0-9A-Za-z_-]").any():
        blank = ids.is_in(options.missing_ids)
    else:
        tidy = ids.str.strip_chars().str.strip_chars("\0\ufeff\u200b")
        if (padded := (tidy != ids) & (tidy != "")).any():
            example = listing(ids.filter(padded).to_list(), 1)
            findings.warnings.append(f"{label}: spaces around IDs were removed ({example})")
        # Exporters write ="007" to stop Excel from dropping the zeros.
        tidy = tidy.str.replace(r'^="(.*)"$', "${1}")
        blank = tidy.is_in(["", _SQL_NULL, *options.missing_ids])
        tidy = _undo_floats(tidy.set(blank.fill_null(False), None), label, findings)
    if blank.any():
        tidy = tidy.set(blank.fill_null(False), None)
    suspects = tidy.filter(tidy.str.contains(r"^[nNuU#<(]"))
    is_missing = suspects.str.to_lowercase().is_in(LIKE_MISSING) & ~suspects.is_in(options.real_ids)
    if not (missing := suspects.filter(is_missing).unique().sort().to_list()):
        return tidy
    findings.decide(label, f"{listing(missing)} is read as no ID", "--real-id")
    return tidy.set(tidy.is_in(missing).fill_null(False), None)


def _undo_floats(ids: pl.Series, label: str, findings: Findings) -> pl.Series:
    if len(rounded := ids.filter(ids.str.contains(r"^\d+(?:[.,]\d+)?[eE]\+\d+$"))):
        findings.warnings.append(
            f"{label}: {count_of(rounded.n_unique(), 'ID')} such as {rounded.sort()[0]!r} went "
            "through a float and may have lost digits and merged; export the column as text"
        )
    floats = ids.str.contains(_FLOAT_SPELLING)
    if not floats.any():
        return ids
    example, whole = ids.filter(floats).sort()[0], without_decimals(ids)
    if floats.all():
        findings.warnings.append(f"{label}: IDs such as {example!r} were read as whole numbers")
        return whole
    if whole.n_unique() < ids.n_unique():
        findings.warnings.append(
            f"{label}: some IDs are written both with decimals, like {example!r}, and without; "
            "they are different IDs unless the catalogue has just one of the two"
        )
    return ids


def without_decimals(ids: pl.Series) -> pl.Series:
    return ids.str.replace(_FLOAT_SPELLING, "${1}")


def loosely(ids: pl.Series) -> pl.Series:
    """Undo what spreadsheets and databases tend to change: number formats, zeros and case."""
    ungrouped = without_decimals(ids).str.replace_all(r"[,.\s](\d{3})", "${1}")
    return ungrouped.str.strip_chars_start("0").str.to_lowercase()
