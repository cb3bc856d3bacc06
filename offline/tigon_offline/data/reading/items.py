"""Read a catalogue's files into one row per item."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import orjson
import polars as pl

from tigon_models.arrays import Floats
from tigon_models.attributes import Attributes
from tigon_models.cells import CatalogueReading, ColumnType, types_of
from tigon_models.errors import InputError
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.dataset import Catalogue
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.grouping.coded import positions
from tigon_offline.data.reading.opening.sources import TableSource, read_parts
from tigon_offline.data.reading.opening.table import ID, Expectation
from tigon_offline.data.reading.parts.catalogue import CataloguePart, read_catalogue_part
from tigon_offline.data.reading.parts.stored import stored_items, with_stored
from tigon_offline.data.reading.roles.catalogue import given_columns
from tigon_offline.data.reading.roles.catalogue_id import Clues
from tigon_offline.data.reading.roles.names import CATALOGUE_ID, USER, listing, named, plain
from tigon_offline.data.reading.typing import embeddings

_TYPING_OPTIONS = {"decimal", "cell_types", "list_separator", "path_separator"}
# What a bundle remembers, for `tigon items import`.
_REMEMBERED = _TYPING_OPTIONS | {
    "catalogue_header", "embedding_column", "ignore_columns", "product_column", "property_columns",
    "repeated_ids", "encoding", "separator", "quote_escape", "items_sheet", "missing_ids",
    "real_ids", "excluded_items", "group_column",
}  # fmt: skip


@dataclass(frozen=True)
class Items:
    catalogue: Catalogue  # without embeddings, text columns and fields
    columns: dict[str, str]  # by role
    _parts: list[CataloguePart]

    @property
    def ids(self) -> pl.Series:
        return self.catalogue.item_ids

    def embeddings(self, total: int, findings: Findings) -> Floats | None:
        """Return the given vectors, then zeros up to `total` rows; None if there are none."""
        given = [(part, part.vectors) for part in self._parts if part.vectors is not None]
        if not given:
            return None
        width = pl.concat([vectors.list.len() for _, vectors in given]).drop_nulls().mode().max()
        assert isinstance(width, int)
        matrix = np.zeros((total, width), dtype=np.float32)
        for part, vectors in given:
            items = positions(part.ids, self.ids)
            kept = items.is_not_null()  # an edit of an item that is gone has no row
            vectors, rows = vectors.filter(kept), part.rows.filter(kept)
            embeddings.fill(matrix, items.drop_nulls(), vectors, rows, part.table)
        absent = ~np.asarray(matrix.any(axis=1))
        if (count := int(absent[: len(self.ids)].sum())) > len(self.ids) / 2:
            raise InputError(
                f"{count:,} of the catalogue's {len(self.ids):,} items have no embedding; give "
                f"them one, or use their text with --ignore-column {self.columns['embedding']}"
            )
        if absent.any():
            findings.warnings.append(f"{count_of(int(absent.sum()), 'item')} without an embedding")
        return matrix


def read_items(
    source: TableSource, clues: Clues, options: InputOptions, findings: Findings
) -> Items:
    items = _read(source, clues, options, findings)
    seen = [name for part in items._parts for name in _names(part)]
    for flag, names in (
        ("--ignore-column", options.ignore_columns),
        ("--embedding-column", [options.embedding_column]),
        ("--product-column", [options.product_column]),
        ("--property-columns", options.property_columns or ()),
    ):
        given_columns(
            seen, [name for name in names if name not in (None, NO_COLUMN) and name], flag
        )
    return items


def read_further_items(
    source: TableSource, earlier: CatalogueReading, given: Mapping[str, object], findings: Findings
) -> Items:
    """Read more items for a model, as its catalogue was read, but for the `given` options.

    Cells that `earlier.read` can type are left to it.
    """
    remembered = dict(earlier.options)
    key = remembered.pop("catalogue_id_column", None)
    clues = Clues(key or "item_id", None, earlier.columns, not _TYPING_OPTIONS & set(given))
    return _read(source, clues, InputOptions.from_settings(remembered | dict(given)), findings)


def _read(source: TableSource, clues: Clues, options: InputOptions, findings: Findings) -> Items:
    def fit(cells: Sequence[str]) -> int:
        given = options.catalogue_id_column
        if not CATALOGUE_ID.candidates(cells, given) and not named(
            cells, given or clues.log_column
        ):
            return 0
        return 1 if USER.candidates(cells, options.user_column) else 2  # not a workbook's log

    expectation = Expectation(
        fit=fit,
        header=options.catalogue_header,
        header_optional=True,
        sheet=options.items_sheet,
        sheet_flag="--items-sheet",
        options=options,
    )
    read = partial(read_catalogue_part, clues=clues, options=options, findings=findings)
    parts = read_parts(source, "items", expectation, findings, read)
    merged = _merge([part for part in parts if part.records is None], findings)
    stored = stored_items(merged, parts, clues, options, findings)
    reading = _reading(merged, parts, stored.values(), options)
    catalogue = with_stored(Catalogue(merged[ID], merged.drop(ID), reading=reading), stored)
    if not len(catalogue) and any(part.records is None for part in parts):
        raise InputError(f"{parts[0].table.name} has a header but no items")
    columns = {role: name for part in reversed(parts) for role, name in part.columns.items()}
    return Items(catalogue, columns, parts)


def _names(part: CataloguePart) -> list[str]:
    stored = dict.fromkeys(name for record in part.records or () for name in record.attributes)
    return [*part.table.columns, *part.columns.values(), *stored]


def _reading(
    merged: pl.DataFrame,
    parts: list[CataloguePart],
    stored: Collection[Attributes],
    options: InputOptions,
) -> CatalogueReading:
    """The first file to have a column says how it is read, and so does a bundle for its items."""
    columns, remembered = types_of(stored), {}
    for part in reversed(parts):
        if earlier := part.table.reading:
            columns |= {name: each for name, each in earlier.columns.items() if name in columns}
            remembered = dict(earlier.options)
        elif key := part.columns.get("catalogue ID"):
            remembered = options.model_dump(mode="json", include=_REMEMBERED, exclude_defaults=True)
            remembered["catalogue_id_column"] = key
        for column in part.attributes:
            if column.name in merged:
                found, dtype = part.types[column.name], merged[column.name].dtype
                as_text = found.kind in ("number", "boolean") and dtype in (pl.String, pl.List)
                columns[column.name] = ColumnType(kind="other") if as_text else found
    return CatalogueReading(columns, remembered)


def _merge(parts: list[CataloguePart], findings: Findings) -> pl.DataFrame:
    """Stack the files. For an item in several, each attribute's last filled cell wins."""
    if not parts:
        return pl.DataFrame(schema={ID: pl.String})
    if len(parts) == 1:
        return pl.DataFrame([parts[0].ids, *parts[0].attributes])
    spellings: dict[str, str] = {}
    frames = []
    for part in parts:
        own = [column.name for column in part.attributes]
        names = [spellings.setdefault(plain(name), name) for name in own]
        names = names if len(set(names)) == len(names) else own
        frames.append(pl.DataFrame([part.ids, *map(pl.Series.alias, part.attributes, names)]))
    for name in {name for frame in frames for name in frame.columns}:
        dtypes = {frame.schema[name] for frame in frames if name in frame}
        if len(dtypes) > 1 and not all(dtype.is_numeric() for dtype in dtypes):
            as_list = pl.List(pl.String) in dtypes
            frames = [
                frame.with_columns(_as_strings(frame[name], as_list)) if name in frame else frame
                for frame in frames
            ]
    stacked = pl.concat(frames, how="diagonal_relaxed")
    repeated = stacked[ID].filter(~stacked[ID].is_first_distinct()).unique(maintain_order=True)
    if repeated.is_empty():
        return stacked
    findings.warnings.append(
        f"{count_of(len(repeated), 'item')} in more than one catalogue file "
        f"({listing(repeated.head(4).to_list(), 3)}); the later file's filled cells win"
    )
    return stacked.group_by(ID, maintain_order=True).agg(pl.all().drop_nulls().last())


def _as_strings(column: pl.Series, as_list: bool) -> pl.Series:
    """Bring a column whose type differs between files to text, or to lists of text."""
    if as_list and column.dtype == pl.List(pl.String):
        return column
    if column.dtype.is_nested():
        cells = [orjson.dumps(cell).decode() if cell else None for cell in column.to_list()]
        column = pl.Series(column.name, cells, dtype=pl.String)
    text = column.cast(pl.String)
    return text.str.split("\0") if as_list else text
