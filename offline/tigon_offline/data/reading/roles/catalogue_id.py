"""Choose a catalogue's ID column: by its name, or else by the IDs that the log has."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

import polars as pl

from tigon_models.cells import ColumnType
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.flattening.nested import scalar_columns
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.names import CATALOGUE_ID, leaf, named, plain
from tigon_offline.data.reading.typing.identifiers import loosely

_OTHER_IDS = re.compile(
    "(?:product|item|url|entity|post)?(?:handle|slug|key|code|id|ref|reference)"
)
_SAMPLE_IDS = 1_000
_MOST_SEARCHED = 20  # columns


@dataclass(frozen=True)
class Clues:
    """What is known of the items before a catalogue's file is opened."""

    log_column: str = "item_id"
    logged: pl.Series | None = None  # the log's distinct items
    # For a further file of a model's catalogue: its attributes, and those that it will type itself.
    attributes: Mapping[str, ColumnType] = field(default_factory=dict)
    follows_types: bool = False

    def left_as_text(self, name: str) -> bool:
        column = self.attributes.get(name) if self.follows_types else None
        return bool(column and column.kind != "other" and (column.parsed or column.kind == "text"))


def choose_id(table: Table, clues: Clues, options: InputOptions, findings: Findings) -> str:
    _check_header(table, clues)
    names = [name for name in table.columns if name not in table.ignored]
    inner = [name for name in scalar_columns(table) if name not in table.columns]
    if (given := options.catalogue_id_column) is not None:
        # `tigon items export` always writes item_id, whatever the main catalogue calls it.
        if not named(names + inner, given) and "item_id" in names:
            return "item_id"
        return CATALOGUE_ID.require(
            names if named(names, given) else names + inner, given, table.name
        )
    # A log's "product" holds IDs, but a catalogue's may well hold names.
    vague = plain(clues.log_column) in CATALOGUE_ID.tiers[-1].split()
    if not vague and len(same := named(names + inner, clues.log_column)) == 1:
        return same[0]
    names = [name for name in names if name not in clues.attributes or name == "item_id"]
    found = CATALOGUE_ID.candidates(names, None)
    if len(found) == 1 and found[0] in scalar_columns(table):
        return found[0]
    return (
        _matching(table, clues, 0, findings)
        or (None if found and not inner else CATALOGUE_ID.likeliest(inner))
        or _require(table, names, clues)
    )


def _check_header(table: Table, clues: Clues) -> None:
    """Refuse a file whose header is an item's row, since it heads the log's items with another."""
    if clues.logged is not None:
        for name in clues.logged.filter(clues.logged.is_in(table.columns)).head(3):
            if name == _column_of_items(table, [name], clues):
                raise _no_header(table, name)


def _require(table: Table, names: list[str], clues: Clues) -> str:
    if (found := CATALOGUE_ID.find(names, None, table.name)) is not None:
        return found
    holder = _column_of_items(table, names[:_MOST_SEARCHED], clues)
    if holder is not None and re.search(r"\d", holder):
        raise _no_header(table, holder)
    try:
        return CATALOGUE_ID.require(names, None, table.name)
    except InputError as error:
        hints = [str(error), *([f"the log's items are in {holder!r}"] if holder else [])]
        if CATALOGUE_ID.header_flag not in hints[0]:
            hints.append(f"if the file has no header row, give {CATALOGUE_ID.header_flag}")
        raise InputError("; ".join(hints)) from None


def _column_of_items(table: Table, names: list[str], clues: Clues) -> str | None:
    schema = table.frame.collect_schema()
    if clues.logged is None or not (names := [n for n in names if schema[n] == pl.String]):
        return None
    sample = _sample(clues.logged)
    cells = table.collect(*(pl.col(name).str.strip_chars() for name in names))
    return next(
        (ids.name for ids in cells if 2 * _shared(ids, sample) >= max(len(sample) - 1, 1)), None
    )


def _no_header(table: Table, name: str) -> InputError:
    return InputError(
        f"{table.name} seems to have no header row, since it starts with the item {name!r}; name "
        f"its columns with {CATALOGUE_ID.header_flag}, as in item_id,title,price"
    )


def better_id(
    table: Table, key: str, ids: pl.Series, clues: Clues, options: InputOptions, findings: Findings
) -> str | None:
    """Return a column with far more of the log's items than the one that was chosen by name."""
    if options.catalogue_id_column is not None or clues.logged is None:
        return None
    sample = _sample(clues.logged)
    if 2 * _shared(ids, sample) >= len(sample):
        return None
    # IDs that a spreadsheet damaged are still the right column, and are reported as damaged.
    found = _matching(table, clues, 3 * _shared(loosely(ids), loosely(sample)) // 2, findings)
    return None if found == key else found


def _matching(table: Table, clues: Clues, beyond: int, findings: Findings) -> str | None:
    """Return the one ID-like column that has the most of the log's items, and at least half."""
    if clues.logged is None:
        return None
    sample, counts = _sample(clues.logged), {}
    for name, values in scalar_columns(table).items():
        fits = CATALOGUE_ID.candidates([name], None) or _OTHER_IDS.fullmatch(plain(leaf(name)))
        if fits and name not in table.ignored and not re.search("categor|image|brand", plain(name)):
            ids = table.collect(values.cast(pl.String)).to_series()
            counts[name] = _shared(ids.str.strip_chars(), sample)
    most = max(counts.values(), default=0)
    best = [name for name, count in counts.items() if count == most]
    if len(best) != 1 or most <= beyond or 2 * most < len(sample):
        return None
    findings.decide(table.name, f"the log's items are in {best[0]!r}", CATALOGUE_ID.flag)
    return best[0]


def _sample(logged: pl.Series) -> pl.Series:
    return logged.gather_every(len(logged) // _SAMPLE_IDS + 1)


def _shared(ids: pl.Series, sample: pl.Series) -> int:
    return ids.filter(ids.is_in(sample.implode()).fill_null(False)).n_unique()
