"""Give columns their types: flags, numbers, lists, category paths and text."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl
from polars.datatypes import DataTypeClass

from tigon_models.attributes import PATH_SEPARATOR
from tigon_models.cells import (
    CURRENCY,
    FALSE,
    GROUP_SPACE,
    NULLS,
    NUMBER,
    PLACEHOLDERS,
    TRUE,
    ColumnType,
)
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.opening.parsers.json_files import decode_cells
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.catalogue import is_identifier, is_prose
from tigon_offline.data.reading.roles.names import listing, plain, words
from tigon_offline.data.reading.typing.lists import (
    CATEGORY_NAME,
    TAG_NAME,
    find_separators,
    from_brackets,
    split_cells,
)

_INVISIBLE = {"\r\n": "\n", "\xa0": " ", "\0": ""}
_FLAG_NAME = re.compile(r"^(is|has|can) |in ?stock|available|active|enabled|visible|on ?sale")
_MONEY_NAME = re.compile("price|cost|msrp|amount")
_MEASURE_NAME = re.compile(r"\b(weight|width|height|length|rating|stock|qty|quantity|inventory)\b")
_TEXT = ColumnType(kind="text")
_NEARLY_ALL = 0.9


@dataclass(frozen=True)
class Typing:
    """What typing one file's columns needs to know."""

    table: Table
    rows: pl.Series  # where in the table each value came from
    options: InputOptions
    findings: Findings
    comma_country: bool  # the file looks as if a point could be grouping digits
    locate: Callable[[int], str] | None = None  # for a table that joins several files

    @classmethod
    def of(
        cls,
        cells: pl.DataFrame,
        table: Table,
        rows: pl.Series,
        options: InputOptions,
        findings: Findings,
    ) -> "Typing":
        commas = any(
            column.str.contains(r"^[\d.]+,\d\d?$").any()
            for column in cells
            if column.dtype == pl.String
        )
        return cls(table, rows, options, findings, commas or table.separator == ";")

    def place(self, among: pl.Series) -> str:
        return (self.locate or self.table.place)(self.rows.filter(among)[0])


def typed(column: pl.Series, typing: Typing, as_text: bool) -> tuple[pl.Series, ColumnType]:
    """Return the column with values that JSON can hold, and nulls for empty cells."""
    dtype, name, declares = column.dtype, column.name, typing.table.declares
    declares = None if typing.options.cell_types == "guess" else declares
    is_money = bool(_MONEY_NAME.search(plain(name)))
    if isinstance(dtype, pl.Array):
        column = column.arr.to_list()
    if column.dtype.is_nested():
        return _split(_from_nested(column), typing)
    if dtype.is_float() or dtype.is_decimal():
        numbers = as_float64(column)
        numbers = numbers.set(~numbers.is_finite().fill_null(True), None)
        return numbers, ColumnType(kind="number", parsed=is_money)
    if dtype.is_temporal():
        return column.dt.to_string("iso"), _TEXT
    if dtype == pl.Boolean:
        return column, ColumnType(kind="boolean", parsed=_is_flag(name))
    if declares and dtype.is_integer() and not _is_flag(name):
        integers = column.cast(pl.Int64, strict=False)
        if integers.count() == column.count():
            return integers, ColumnType(kind="number", parsed=is_money)
    text = column.cast(pl.String).str.replace_many(_INVISIBLE).str.strip_chars()
    text = _without(text, text.is_in(NULLS))
    if (
        not text.count()
        or (as_text and not dtype.is_integer())
        or typing.options.cell_types == "keep"
    ):
        return (column, ColumnType(kind="number")) if dtype.is_integer() else (text, _TEXT)
    if declares is None or _announces_type(name):
        return _guess(text, typing)
    try:
        quiet = replace(typing, findings=Findings())
        if _guess(text, quiet)[0].dtype == pl.String:
            return text, _TEXT
    except InputError:
        pass
    if not declares(name):
        return _guess(text, typing)
    decision = f"{name!r} stays text, as the file declares it"
    typing.findings.decide(typing.table.name, decision, "--cell-types")
    return text, _TEXT


def _is_flag(name: str) -> bool:
    return _FLAG_NAME.search(" ".join(words(name))) is not None


def _announces_type(name: str) -> bool:
    """Feeds in JSON quote their prices, and join their categories."""
    patterns = _MONEY_NAME, CATEGORY_NAME, TAG_NAME, _FLAG_NAME, _MEASURE_NAME
    return any(p.search(each) for p in patterns for each in (plain(name), " ".join(words(name))))


def _guess(text: pl.Series, typing: Typing) -> tuple[pl.Series, ColumnType]:
    if not is_prose(text.name) and text.drop_nulls().head(1).str.contains(r'^\[?\s*\{\s*"').all():
        objects = decode_cells(text, typing.table.name, typing.options)
        if objects is not None:
            return _split(_from_nested(objects), typing)
    if (lists := from_brackets(text)) is not None:
        return _split(lists, typing)
    if is_prose(text.name) or is_identifier(text.name):
        return text, _TEXT
    filled = _without(text, text.str.to_lowercase().is_in(PLACEHOLDERS))
    if filled.count():
        if (flags := _as_flags(filled)) is not None:
            return flags, ColumnType(kind="boolean", parsed=True)
        # One "call us" among prices is a missing price; one "XL" among sizes makes them all text.
        least = _NEARLY_ALL / 2 if _MONEY_NAME.search(plain(text.name)) else 1
        if (numbers := _as_numbers(filled, typing, least)) is not None:
            return numbers
    return _split(text, typing)


def _split(column: pl.Series, typing: Typing) -> tuple[pl.Series, ColumnType]:
    if column.dtype not in (pl.String, pl.List(pl.String)) or typing.options.cell_types == "keep":
        return column, ColumnType(kind="other")
    found = find_separators(column, typing.options)
    for mark, parts, flag in (
        (found.list_separator, "members", "--list-separator"),
        (found.path_separator, "steps", "--path-separator"),
    ):
        if mark not in (None, ">"):
            decision = f"{mark!r} separates the {parts} in {column.name!r}"
            typing.findings.decide(typing.table.name, decision, flag)
    return split_cells(column, found), found


def as_float64(numbers: pl.Series) -> pl.Series:
    if numbers.dtype != pl.Float64 and not numbers.dtype.is_integer():
        numbers = numbers.cast(pl.String)  # or a float32 9.99 would become 9.989999771118164
    return numbers.cast(pl.Float64).fill_nan(None)


def read_numbers(cells: pl.Series, counts: pl.Series, typing: Typing) -> pl.Series:
    """Return the floats of a column's distinct cells, or raise an InputError.

    A log repeats a few spellings very often, so each comes once, with its count.
    """
    text = cells.cast(pl.String).str.replace_many(_INVISIBLE).str.strip_chars()
    text = _without(text, text.is_in(NULLS) | text.str.to_lowercase().is_in(PLACEHOLDERS))
    if not text.count():
        return text.cast(pl.Float64)
    quiet = replace(typing, findings=Findings())
    found = _as_numbers(text, quiet, 0)
    numbers = None if found is None else found[0].cast(pl.Float64)
    if numbers is None or _total(counts, numbers) < _NEARLY_ALL * _total(counts, text):
        raise InputError(
            f"{typing.table.name}: column {cells.name!r} holds other things than numbers "
            f"({listing(text.drop_nulls().head(4).to_list(), 3)})"
        )
    typing.findings.warnings.extend(quiet.findings.warnings)
    return numbers


def _total(counts: pl.Series, values: pl.Series) -> float:
    return float(counts.filter(values.is_not_null()).sum())


def _without(text: pl.Series, unwanted: pl.Series) -> pl.Series:
    return text.set(unwanted.fill_null(False), None) if unwanted.any() else text


def _from_nested(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List(pl.String):
        return pl.select(pl.when(pl.lit(column).list.len() > 0).then(column)).to_series()
    if column.dtype == pl.List(pl.List(pl.String)):
        return _from_nested(column.list.eval(pl.element().list.join(PATH_SEPARATOR)))
    return column.cast(_json_type(column.dtype))


def _json_type(dtype: pl.DataType | DataTypeClass) -> pl.DataType | DataTypeClass:
    if isinstance(dtype, pl.List | pl.Array):
        return pl.List(_json_type(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _json_type(field.dtype) for field in dtype.fields})
    if dtype.is_decimal():
        return pl.Float64
    return dtype if dtype.is_numeric() or dtype in (pl.Boolean, pl.Null) else pl.String


def _as_flags(text: pl.Series) -> pl.Series | None:
    lower = text.str.to_lowercase()
    true, false = list(TRUE), list(FALSE)
    if _is_flag(text.name):
        true, false = [*true, "1", "1.0"], [*false, "0", "0.0"]
    elif lower.drop_nulls().n_unique() == 1 and (lower.str.len_chars() == 1).all():
        return None  # a lone F is as likely a gender
    return lower.is_in(true) if lower.is_in(true + false).all() else None


def _as_numbers(
    text: pl.Series, typing: Typing, least: float
) -> tuple[pl.Series, ColumnType] | None:
    """Return None unless the `least` share of the values are numbers."""
    digits = text.drop_nulls().head(1000).str.contains(r"\d")
    if digits.sum() < len(digits) / 10:
        return None
    bare = text.str.normalize("NFKC").str.replace_all(rf"^(-?){CURRENCY}\s*|\s*{CURRENCY}$", "${1}")
    bare = bare.str.replace("\u2212", "-", literal=True)
    for _ in range(2):  # matches can't overlap, so one pass takes every other gap
        bare = bare.str.replace_all(GROUP_SPACE, "${1}${2}")
    fits = {mark: bare.str.contains(pattern) for mark, pattern in NUMBER.items()}
    either = fits["point"] | fits["comma"]
    if either.sum() < text.count() * least:
        return None
    mark = typing.options.decimal or _decimal_mark(text, bare, fits, typing)
    # A value that reads only the other way, such as 9.5 among decimal commas, still reads.
    as_comma = fits["comma"] if mark == "comma" else ~fits["point"]
    pointed = bare.str.replace_all(",", "", literal=True)
    converted = bare.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
    spelled = _without(converted.zip_with(as_comma.fill_null(False), pointed), ~either)
    if len(lost := text.filter(~either)):
        typing.findings.warnings.append(
            f"{typing.place(~either)}: {count_of(len(lost), 'value')} of column {text.name!r} "
            f"left empty for not being a number ({listing(lost.to_list(), 3)})"
        )
    currencies = text.str.extract(f"({CURRENCY})").drop_nulls().unique().sort()
    if len(currencies) > 1:
        typing.findings.warnings.append(
            f"{typing.table.name}: column {text.name!r} mixes the currencies "
            f"{listing(currencies.to_list())}, which were not converted"
        )
    integers = spelled.cast(pl.Int64, strict=False)
    numbers = integers if integers.count() == spelled.count() else spelled.cast(pl.Float64)
    return numbers, ColumnType(
        kind="number", parsed=True, decimal=mark, currencies=list(currencies)
    )


def _decimal_mark(
    text: pl.Series, bare: pl.Series, fits: dict[str, pl.Series], typing: Typing
) -> str | None:
    """Decide for the whole column whether 1,234 and 1.234 are near one or over a thousand."""
    only_point = (fits["point"] & ~fits["comma"]).any()
    only_comma = (fits["comma"] & ~fits["point"]).any()
    if only_point != only_comma:
        return "point" if only_point else "comma"
    doubt = "[.,]" if typing.comma_country or only_comma else ","
    doubtful = fits["point"] & fits["comma"] & bare.str.contains(doubt)
    if doubtful.any():
        raise InputError(
            f"{typing.place(doubtful)}: {text.filter(doubtful)[0]!r} in column {text.name!r} could "
            "have a decimal mark or a thousands separator; give --decimal point or --decimal comma"
        )
    return None
