"""Choose the catalogue's columns that the text encoder reads, and those that are fields."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from tigon_models.attributes import elements, inner_values
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.roles.names import leaf, listing, named, plain, words

_SAMPLE_ROWS = 2_000
_SAMPLE_ITEMS = 20_000
_TITLE = re.compile(r"(product|item|lineitem|movie|book|article|track|prod|display)?(title|name)")
_DESCRIPTION = re.compile(r"descr|desc$|summary|overview|synopsis|plot|abstract|^body|^text$")
_CATEGORICAL = re.compile(r"brand|categor|genre|manufacturer|vendor|department")
_IDENTIFIER = re.compile(
    r"id|ids|uuid|guid|sku|asin|ean|upc|gtin|isbn\d*|mpn|barcode|code|key|slug|handle|hash|zip"
)
# Links say nothing about an item, and the rest change while the item stays the same.
_NOT_TEXT = re.compile(
    r"urls?|uri|links?|href|images?|img|photos?|thumbnail|stock|instock|availability|available"
    r"|inventory|status|hidden|price|currency|created|updated|modified"
)
_LINK_OR_DATE = (
    r"(?i)^(?:[a-z0-9]+://|www\.|/\S+$|\S+\.(?:jpe?g|png|gif|webp|html?)$"
    r"|\d{4}-\d\d-\d\d|\d\d?[./]\d\d?[./]\d{2,4}|\d{4}/\d\d/\d\d"
    r"|(?:\d\d?[ -])?(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[ \d,.-]{3,}$)"
)


def is_title(name: str) -> bool:
    return not is_categorical(name) and any(_TITLE.fullmatch(plain(n)) for n in (name, leaf(name)))


def is_prose(name: str) -> bool:
    return is_title(name) or _DESCRIPTION.search(plain(name)) is not None


def is_identifier(name: str) -> bool:
    return any(_IDENTIFIER.fullmatch(word) for word in words(name)[-1:])


def is_categorical(name: str) -> bool:
    return _CATEGORICAL.search(plain(name)) is not None


def choose_text(attributes: pl.DataFrame, options: InputOptions) -> tuple[str, ...]:
    """The title first and descriptions last, since an encoder reads only so many words."""
    if options.text_columns is not None:
        return given_columns(all_names(attributes), options.text_columns, "--text-column")
    names = [column.name for column in _telling(attributes) if _is_text(column)]
    return tuple(sorted(names, key=lambda name: (not is_title(name), is_prose(name))))


def choose_fields(attributes: pl.DataFrame, options: InputOptions) -> tuple[str, ...]:
    if options.field_columns is not None:
        return given_columns(all_names(attributes), options.field_columns, "--field-column")
    return tuple(column.name for column in _telling(attributes) if _is_field(column))


def _inner_columns(attributes: pl.DataFrame) -> Iterator[pl.Series]:
    """Yield the text inside objects, and inside lists of them, by dotted name."""
    for column in attributes:
        if column.dtype.is_nested() and column.dtype != pl.List(pl.String):
            found: dict[str, list[str]] = defaultdict(list)
            for value in column.gather_every(len(column) // _SAMPLE_ITEMS + 1).to_list():
                for name, inner in inner_values(column.name, value):
                    found[name] += [each for each in elements(inner) if isinstance(each, str)]
            yield from (pl.Series(name, texts, pl.String) for name, texts in found.items())


def all_names(attributes: pl.DataFrame) -> list[str]:
    return [*attributes.columns, *(column.name for column in _inner_columns(attributes))]


def _telling(attributes: pl.DataFrame) -> Iterator[pl.Series]:
    """Objects hold much that says nothing about an item, so there only the usual names count."""
    yield from attributes
    titled = any(map(is_title, attributes.columns))
    for column in _inner_columns(attributes):
        last = leaf(column.name)
        # Beside a title, a `name` is that of an option, an image or the like.
        usual = is_prose(last) and not (titled and is_title(last))
        if column.name not in attributes and (
            usual or is_categorical(column.name) or last in ("tags", "topics")
        ):
            yield column


def given_columns(
    columns: Sequence[str], names: Sequence[str], flag: str, file: str = "catalogue"
) -> tuple[str, ...]:
    for name in names:
        if not named(columns, name):
            raise InputError(
                f"{flag}: the {file} has no column {name!r}; it has {listing(columns) or 'none'}"
            )
    return tuple(dict.fromkeys(named(columns, name)[0] for name in names))


def _strings(column: pl.Series) -> pl.Series:
    """The column's strings, and its lists' members. Empty for other types."""
    if column.dtype == pl.List(pl.String):
        return column.explode().drop_nulls()
    return column.drop_nulls() if column.dtype == pl.String else pl.Series(dtype=pl.String)


def _is_text(column: pl.Series) -> bool:
    values = _strings(column)
    sample = values.gather_every(len(values) // _SAMPLE_ROWS + 1)
    if sample.is_empty() or is_title(column.name):
        return not sample.is_empty()
    if is_identifier(column.name) or any(map(_NOT_TEXT.fullmatch, words(column.name))):
        return False
    code = sample.str.contains(r"^\S*\d\S*$").sum() > 0.9 * len(sample)
    if code and sample.n_unique() > 0.9 * len(sample) and not is_categorical(column.name):
        return False
    return sample.str.contains(_LINK_OR_DATE).sum() < len(sample) / 2


def _is_field(column: pl.Series) -> bool:
    if is_prose(column.name):
        return False
    known = is_categorical(column.name)
    if known and is_identifier(column.name) and not column.dtype.is_nested():
        values = column.drop_nulls()  # category_id is no text, but it is a category
    elif _is_text(column):
        values = _strings(column)
    else:
        return False
    return 1 < values.n_unique() <= len(values) * (1 if known else 0.2)
