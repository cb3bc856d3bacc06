"""How a catalogue file's cells were read, so that the same text means the same in a request."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from tigon_models.attributes import PATH_SEPARATOR, Attributes, as_path
from tigon_models.errors import BundleError

Kind = Literal["number", "boolean", "text", "other"]

READING_FORMAT = 1
NULLS = ("", r"\N", "NULL")
# These mean "no value" among numbers and flags, but could be a brand or a title.
PLACEHOLDERS = ("na", "n/a", "#n/a", "nan", "null", "none", "nil", "-", "–", "—", "?", "<na>")  # noqa: RUF001
TRUE = ("true", "yes", "y", "t", "wahr", "vrai", "ja", "oui")
FALSE = ("false", "no", "n", "f", "falsch", "faux", "nein", "non")
# These patterns serve both Polars and `re`.
CURRENCY = (
    r"(?:[A-Z]{0,2}[$\u00a2-\u00a5\u058f\u060b\u09f3\u0e3f\u17db\u20a0-\u20c0\ufdfc]|kr\.?|zł|Kč"
    "|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|SEK|NOK|DKK|PLN|CZK|HUF|RON|CNY|HKD|TWD|KRW|SGD|NZD|BRL|MXN"
    "|ARS|CLP|COP|ZAR|AED|SAR|ILS|TRY|RUB|UAH|THB|IDR|MYR|PHP|VND)"
)
GROUP_SPACE = r"(\d)[\s'’](\d{3})"  # noqa: RUF001
NUMBER = {
    "point": r"^[+-]?(?:(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:,\d{2,3})*,\d{3})(?:\.\d*)?|\.\d+)"
    r"(?:[eE][+-]\d+)?$",
    "comma": r"^[+-]?(?:(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:\.\d{3})+)(?:,\d*)?|,\d+)"
    r"(?:[eE][+-]\d+)?$",
}
_CURRENCY_CODES = {"$": "USD", "US$": "USD", "€": "EUR", "£": "GBP"}
_LONGEST_NUMBER = 64


@dataclass(frozen=True, kw_only=True)
class ColumnType:
    kind: Kind
    parsed: bool = False  # out of text, and so a request's text is parsed too
    decimal: str | None = None  # "point" or "comma", if the file showed which
    currencies: Sequence[str] = ()
    list_separator: str | None = None
    path_separator: str | None = None  # ">" or "/"
    comma_names: Sequence[str] = ()  # such as "Food, Drink & Tobacco", which are not split

    def read(self, value: Any) -> Any:
        """Return what the value would have been in the file; if that is unclear, the value."""
        if not self.parsed:
            return value
        if self.kind == "boolean" and type(value) is int and value in (0, 1):
            return bool(value)
        if self.path_separator and isinstance(value, list):
            return [self._path(each) if isinstance(each, str) else each for each in value]
        if not isinstance(value, str):
            return value
        if self.kind not in ("number", "boolean"):
            members = self.members(value)
            return members if len(members) > 1 else members[0] if members else value
        text = value.strip()
        if text in NULLS or text.lower() in PLACEHOLDERS:
            return None
        found = self._number(text) if self.kind == "number" else _flag(text.lower())
        return value if found is None else found

    def members(self, cell: str) -> list[str]:
        """Split a cell into a list's members, each respelled if it is a category path."""
        if (mark := self.list_separator) is None:
            return [self._path(cell)]
        for name in self.comma_names:
            cell = cell.replace(name, name.replace(",", r"\,"))
        pieces = re.split(rf"(?<!\\){re.escape(mark)}", cell)
        paths = (self._path(piece.replace(f"\\{mark}", mark).strip()) for piece in pieces)
        return list(filter(None, paths))

    def _path(self, text: str) -> str:
        if self.path_separator is None:
            return text
        return as_path(text, slashes=self.path_separator == "/" and PATH_SEPARATOR not in text)

    def _number(self, text: str) -> int | float | None:
        if len(text) > _LONGEST_NUMBER:
            return None
        text = unicodedata.normalize("NFKC", text)
        known = {_CURRENCY_CODES.get(each, each) for each in self.currencies}
        named = {_CURRENCY_CODES.get(each, each) for each in re.findall(CURRENCY, text)}
        if known and not named <= known:
            return None
        text = re.sub(rf"^(-?){CURRENCY}\s*|\s*{CURRENCY}$", r"\1", text).replace("\u2212", "-")
        text = re.sub(GROUP_SPACE, r"\1\2", re.sub(GROUP_SPACE, r"\1\2", text))
        marks = [mark for mark, pattern in NUMBER.items() if re.match(pattern, text, re.ASCII)]
        if not marks or (len(marks) > 1 and "," in text and self.decimal is None):
            return None
        if (self.decimal if self.decimal in marks else marks[0]) == "comma":
            text = text.replace(".", "").replace(",", ".")
        number = float(text := text.replace(",", ""))
        if not math.isfinite(number):
            return None
        return int(text) if text.lstrip("+-").isdigit() and abs(number) < 2**63 else number


def _flag(text: str) -> bool | None:
    return True if text in (*TRUE, "1", "1.0") else False if text in (*FALSE, "0", "0.0") else None


def kind_of(value: object) -> Kind:
    kinds: dict[type, Kind] = {bool: "boolean", int: "number", float: "number", str: "text"}
    return kinds.get(type(value), "other")


def types_of(items: Iterable[Attributes]) -> dict[str, ColumnType]:
    """Return the types of values that were never a file's text."""
    kinds: dict[str, Kind] = {}
    for attributes in items:
        for name, value in attributes.items():
            if kinds.setdefault(name, kind_of(value)) != kind_of(value):
                kinds[name] = "other"
    return {name: ColumnType(kind=kind) for name, kind in kinds.items()}


@dataclass(frozen=True)
class CatalogueReading:
    """What a bundle remembers of its catalogue's files."""

    columns: Mapping[str, ColumnType] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)  # input options, for another such file

    def read(self, attributes: Attributes) -> Attributes:
        columns = self.columns
        return {n: columns[n].read(v) if n in columns else v for n, v in attributes.items()}

    def misfit(self, attributes: Attributes) -> str | None:
        """Name the values that a filter written for the catalogue's other items would miss."""
        faults = [
            f"{name} is {kind_of(value)} here and {column.kind} in the catalogue"
            + (f" ({', '.join(column.currencies)})" if column.currencies else "")
            for name, value in attributes.items()
            if (column := self.columns.get(name))
            and "other" not in (column.kind, kind_of(value))
            and column.kind != kind_of(value)
        ]
        return f"filters may miss it: {', '.join(faults)}" if faults else None

    def to_json(self) -> dict[str, Any]:
        return {"format": READING_FORMAT, **asdict(self)}

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> "CatalogueReading":
        if values["format"] != READING_FORMAT:
            raise BundleError(f"reading.json has format {values['format']}: upgrade Tigon")
        columns = {name: ColumnType(**column) for name, column in values["columns"].items()}
        return cls(columns, values["options"])
