"""Give columns their types: flags, numbers, lists, category paths and text."""

import ast
import csv
import re
import warnings
from dataclasses import dataclass, replace

import orjson
import polars as pl
from polars.datatypes import DataTypeClass

from tigon_models.attributes import PATH_SEPARATOR, spell
from tigon_models.errors import InputError
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.grouping.coded import positions
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.catalogue import is_identifier, is_prose
from tigon_offline.data.reading.roles.names import listing, plain, words

_INVISIBLE = {"\r\n": "\n", "\xa0": " ", "\0": ""}
_NULLS = ("", r"\N", "NULL")
# These mean "no value" among numbers and flags, but could be a brand or a title.
_PLACEHOLDERS = ("na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "–", "—", "?", "<na>")  # noqa: RUF001
_TRUE = ("true", "yes", "y", "t", "wahr", "vrai", "ja", "oui")
_FALSE = ("false", "no", "n", "f", "falsch", "faux", "nein", "non")
_FLAG_NAME = re.compile(r"^(is|has|can) |in ?stock|available|active|enabled|visible|on ?sale")
_MONEY_NAME = re.compile("price|cost|msrp|amount")
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł)"
_GROUP_SPACE = r"(\d)[\s'’](\d{3})"  # noqa: RUF001
_NUMBER = {
    "point": r"^[+-]?(?:(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)"
    r"(?:[eE][+-]\d+)?$",
    "comma": r"^[+-]?(?:(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)"
    r"(?:[eE][+-]\d+)?$",
}
_NEARLY_ALL = 0.9
_CATEGORY_NAME = re.compile("categor|taxonom|breadcrumb|producttype|department")
_TAG_NAME = re.compile("tags|genre|keyword|labels")


@dataclass(frozen=True)
class Typing:
    """What typing one file's columns needs to know."""

    table: Table
    rows: pl.Series  # where in the table each value came from
    decimal: str | None
    findings: Findings
    comma_country: bool  # the file looks as if a point could be grouping digits

    @classmethod
    def of(
        cls,
        cells: pl.DataFrame,
        table: Table,
        rows: pl.Series,
        decimal: str | None,
        findings: Findings,
    ) -> "Typing":
        commas = any(
            column.str.contains(r"^[\d.]+,\d\d?$").any()
            for column in cells
            if column.dtype == pl.String
        )
        return cls(table, rows, decimal, findings, commas or table.separator == ";")

    def place(self, among: pl.Series) -> str:
        return self.table.place(self.rows.filter(among)[0])


def typed(column: pl.Series, typing: Typing) -> pl.Series:
    """Return the column with values that JSON can hold, and nulls for empty cells."""
    dtype = column.dtype
    if isinstance(dtype, pl.Array):
        column = column.arr.to_list()
    if column.dtype.is_nested():
        return _from_nested(column)
    if dtype.is_float() or dtype.is_decimal():
        # By way of text, or a float32 9.99 would become 9.989999771118164.
        numbers = column if dtype == pl.Float64 else column.cast(pl.String).cast(pl.Float64)
        return numbers.set(~numbers.is_finite().fill_null(True), None)
    if dtype.is_temporal():
        return column.dt.to_string("iso")
    if dtype == pl.Boolean:
        return column
    text = column.cast(pl.String).str.replace_many(_INVISIBLE).str.strip_chars()
    text = _without(text, text.is_in(_NULLS))
    if not text.count():
        return text.cast(pl.Null) if dtype == pl.Null else text
    if (lists := _from_brackets(text)) is not None:
        return lists
    if is_prose(column.name) or is_identifier(column.name):
        return text
    filled = _without(text, text.str.to_lowercase().is_in(_PLACEHOLDERS))
    if filled.count():
        if (flags := _as_flags(filled)) is not None:
            return flags
        # One "call us" among prices is a missing price; one "XL" among sizes makes them all text.
        least = _NEARLY_ALL / 2 if _MONEY_NAME.search(plain(text.name)) else 1
        if (numbers_in_text := _as_numbers(filled, typing, least)) is not None:
            return numbers_in_text
    return _as_steps(text)


def read_numbers(column: pl.Series, typing: Typing) -> pl.Series:
    """Return a column that should hold numbers as floats, or raise an InputError."""
    if column.dtype.is_numeric():
        return column.cast(pl.Float64).fill_nan(None)
    # A log repeats a few spellings very often, so each is read once.
    cells = column.cast(pl.String)
    firsts = cells.arg_unique()
    text = cells.gather(firsts).str.replace_many(_INVISIBLE).str.strip_chars()
    text = _without(text, text.is_in(_NULLS) | text.str.to_lowercase().is_in(_PLACEHOLDERS))
    if not text.count():
        return column.clear(len(column)).cast(pl.Float64)
    places = positions(cells, cells.gather(firsts))
    distinct = replace(typing, rows=typing.rows.gather(firsts), findings=Findings())
    numbers = _as_numbers(text, distinct, 0)
    if numbers is not None:
        numbers = numbers.cast(pl.Float64).gather(places)
    if numbers is None or numbers.count() < _NEARLY_ALL * text.gather(places).count():
        raise InputError(
            f"{typing.table.name}: column {column.name!r} holds other things than numbers "
            f"({listing(text.drop_nulls().head(4).to_list(), 3)})"
        )
    typing.findings.warnings.extend(distinct.findings.warnings)
    return numbers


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
    true, false = list(_TRUE), list(_FALSE)
    if _FLAG_NAME.search(" ".join(words(text.name))):
        true, false = [*true, "1", "1.0"], [*false, "0", "0.0"]
    elif lower.drop_nulls().n_unique() == 1 and (lower.str.len_chars() == 1).all():
        return None  # a lone F is as likely a gender
    return lower.is_in(true) if lower.is_in(true + false).all() else None


def _as_numbers(text: pl.Series, typing: Typing, least: float) -> pl.Series | None:
    """Return None unless the `least` share of the values are numbers."""
    digits = text.drop_nulls().head(1000).str.contains(r"\d")
    if digits.sum() < len(digits) / 10:
        return None
    bare = text.str.normalize("NFKC").str.replace_all(
        rf"^(-?){_CURRENCY}\s*|\s*{_CURRENCY}$", "${1}"
    )
    bare = bare.str.replace("\u2212", "-", literal=True)
    for _ in range(2):  # matches can't overlap, so one pass takes every other gap
        bare = bare.str.replace_all(_GROUP_SPACE, "${1}${2}")
    fits = {mark: bare.str.contains(pattern) for mark, pattern in _NUMBER.items()}
    either = fits["point"] | fits["comma"]
    if either.sum() < text.count() * least:
        return None
    mark = typing.decimal or _decimal_mark(text, bare, fits, typing)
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
    currencies = text.str.extract(f"({_CURRENCY})").drop_nulls().unique().sort()
    if len(currencies) > 1:
        typing.findings.warnings.append(
            f"{typing.table.name}: column {text.name!r} mixes the currencies "
            f"{listing(currencies.to_list())}, which were not converted"
        )
    integers = spelled.cast(pl.Int64, strict=False)
    return integers if integers.count() == spelled.count() else spelled.cast(pl.Float64)


def _decimal_mark(
    text: pl.Series, bare: pl.Series, fits: dict[str, pl.Series], typing: Typing
) -> str:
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
    return "point"


def _from_brackets(text: pl.Series) -> pl.Series | None:
    """Read lists as JSON, Python, NumPy and PostgreSQL write them."""
    # In prose, brackets alone make no list: [REC] is a title.
    pattern = r"""^\[(?:['"].*)?\]$""" if is_prose(text.name) else r"^(?:\[.*\]|\{[^:]*\})$"
    bracketed = text.str.contains(f"(?s){pattern}")
    if bracketed.sum() <= text.count() / 2:
        return None
    distinct = text.drop_nulls().unique()
    with warnings.catch_warnings(action="ignore"):  # about escapes in the literals
        lists = [_members(cell) or None for cell in distinct]
    return pl.Series(lists, dtype=pl.List(pl.String)).gather(positions(text, distinct))


def _members(cell: str) -> list[str]:
    if cell[0] + cell[-1] not in ("[]", "{}"):
        return [cell]
    # NumPy leaves out the commas, and Python would then join the strings into one.
    for parse, spelling in (
        (orjson.loads, cell),
        (ast.literal_eval, re.sub(r"'\s+'", "','", cell)),
    ):
        try:
            parsed = parse(spelling)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(parsed, list):
            return [
                PATH_SEPARATOR.join(map(str, member)) if isinstance(member, list) else spell(member)
                for member in parsed
                if member not in (None, "")
            ]
    cells = next(csv.reader([" ".join(cell[1:-1].split())], skipinitialspace=True), [])
    return [member.strip() for member in cells if member.strip()]


def _as_steps(text: pl.Series) -> pl.Series:
    """Respell category paths as `A > B`, and split `A|B` into a list."""
    name = plain(text.name)
    category, tags = _CATEGORY_NAME.search(name), _TAG_NAME.search(name)
    if category:
        text = text.str.replace_all(r"\s*(?:->|>+|[»›→]|&gt;)\s*", PATH_SEPARATOR)  # noqa: RUF001
    # Commas are common inside a category's name, so they split only tags.
    for separator in "|;," if tags else "|;" if category else "|":
        share = text.str.contains(separator, literal=True).sum() / text.count()
        if share >= (0.05 if tags or category else 0.2):
            member = pl.element().str.strip_chars()
            return _from_nested(text.str.split(separator).list.eval(member.filter(member != "")))
    return text
