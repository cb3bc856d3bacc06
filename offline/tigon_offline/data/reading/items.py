"""Read a catalogue's files into one row per item."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import orjson
import polars as pl

from tigon_models.arrays import Floats
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.grouping.coded import positions
from tigon_offline.data.reading.opening.sources import TableSource, read_parts
from tigon_offline.data.reading.opening.table import MALFORMED, Expectation, Table
from tigon_offline.data.reading.parts.faults import BLANK, LONG_ID, UNSPLIT
from tigon_offline.data.reading.roles.catalogue import given_columns
from tigon_offline.data.reading.roles.names import (
    CATALOGUE_ID,
    EMBEDDING,
    USER,
    listing,
    named,
    plain,
)
from tigon_offline.data.reading.typing import embeddings
from tigon_offline.data.reading.typing.identifiers import MAX_ITEM_ID_LENGTH, id_text, tidy_ids
from tigon_offline.data.reading.typing.values import Typing, typed

# Working columns, named so that no attribute can clash with them.
_ID, _ROW, _VECTOR, _DELETED = "\0id", "\0row", "\0vector", "\0deleted"
_EXPORT_STATE = "_tigon"  # what `tigon items export` adds to make its file a backup too
_POLARS_PATTERN = re.compile(r"\*|\^.*\$")  # Polars takes such a name for a set of columns
_FOOTER = r"(?i)^(?:(?:grand |sub)?totals?|sum):?$|^\(?\d+ rows?\b"
_DECORATION = r"^#\s|^```|^-{3,}[-+ ]*$"


@dataclass(frozen=True)
class _Part:
    table: Table
    columns: dict[str, str]
    ids: pl.Series
    rows: pl.Series
    attributes: list[pl.Series]
    vectors: pl.Series | None


@dataclass(frozen=True)
class Items:
    ids: pl.Series  # distinct, in order of first appearance
    attributes: pl.DataFrame
    columns: dict[str, str]  # by role
    _parts: list[_Part]

    def embeddings(self, total: int, findings: Findings) -> Floats | None:
        """Return the given vectors, then zeros up to `total` rows; None if there are none."""
        given = [(part, part.vectors) for part in self._parts if part.vectors is not None]
        if not given:
            return None
        width = pl.concat([vectors.list.len() for _, vectors in given]).drop_nulls().mode().max()
        assert isinstance(width, int)
        matrix = np.zeros((total, width), dtype=np.float32)
        for part, vectors in given:
            embeddings.fill(matrix, positions(part.ids, self.ids), vectors, part.rows, part.table)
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
    source: TableSource, log_column: str, options: InputOptions, findings: Findings
) -> Items:
    """Read the catalogue. `log_column` is what the log calls its item column."""

    def fit(cells: Sequence[str]) -> int:
        given = options.catalogue_id_column
        if not CATALOGUE_ID.candidates(cells, given) and not named(cells, given or log_column):
            return 0
        return 1 if USER.candidates(cells, options.user_column) else 2  # not a workbook's log

    expectation = Expectation(
        fit=fit, sheet=options.items_sheet, sheet_flag="--items-sheet", options=options
    )
    read = partial(_read_part, log_column=log_column, options=options, findings=findings)
    parts = read_parts(source, "items", expectation, findings, read)
    seen = [name for part in parts for name in part.table.columns]
    given_columns(seen, options.ignore_columns, "--ignore-column")
    if options.embedding_column:
        given_columns(seen, [options.embedding_column], "--embedding-column")
    merged = _merge(parts, findings)
    if merged.is_empty():
        raise InputError(f"{parts[0].table.name} has a header but no items")
    columns = {role: name for part in reversed(parts) for role, name in part.columns.items()}
    return Items(merged[_ID], merged.drop(_ID), columns, parts)


def _read_part(table: Table, log_column: str, options: InputOptions, findings: Findings) -> _Part:
    schema = table.frame.collect_schema()
    ignored = {column for name in options.ignore_columns for column in named(table.columns, name)}
    names = [name for name in table.columns if name not in (*ignored, _EXPORT_STATE)]
    key = table.item_column or _id_column(names, log_column, options, table.name)
    columns = {"catalogue ID": key}
    selected = [id_text(key, schema[key], table.name).alias(_ID), table.malformed.alias(MALFORMED)]
    selected.append(_deleted(schema.get(_EXPORT_STATE)).alias(_DELETED))
    for name in EMBEDDING.candidates(names, options.embedding_column)[:1]:
        columns["embedding"] = name
        selected.append(embeddings.as_vectors(table, name).alias(_VECTOR))
    names = [name for name in names if name not in columns.values()]
    opaque = [
        name
        for name in names
        if schema[name] in (pl.Binary, pl.Object) or _POLARS_PATTERN.fullmatch(name)
    ]
    names = [name for name in names if name not in opaque]
    frame = table.collect(*selected, *(pl.nth(schema.names().index(name)) for name in names))
    label = f"{table.name}, column {key!r}"
    frame = frame.with_columns(tidy_ids(frame[_ID], label, options, findings)).with_row_index(_ROW)
    frame = _usable(frame, key, table, options, findings)

    typing = Typing.of(frame[names], table, frame[_ROW], options.decimal, findings)
    attributes = [typed(frame[name], typing).alias(name) for name in names]
    attributes = [column for column in attributes if column.count()]
    unnamed = [column.name for column in attributes if re.match(r"Unnamed: \d|$", column.name)]
    if opaque or unnamed:
        findings.warnings.append(
            f"{table.name}: left out binary or ill-named columns: {listing(opaque + unnamed)}"
        )
    attributes = [column for column in attributes if column.name not in unnamed]
    vectors = frame[_VECTOR] if _VECTOR in frame and frame[_VECTOR].count() else None
    return _Part(table, columns, frame[_ID], frame[_ROW], attributes, vectors)


def _deleted(state: pl.DataType | None) -> pl.Expr:
    column = pl.col(_EXPORT_STATE)
    if state not in (pl.Struct, pl.String):
        return pl.lit(False)
    text = column if state == pl.String else column.struct.json_encode()
    return text.str.json_path_match("$.deleted") == "true"


def _id_column(names: list[str], log_column: str, options: InputOptions, source: str) -> str:
    given = options.catalogue_id_column
    # `tigon items export` always writes item_id, whatever the main catalogue calls it.
    if given is not None and not named(names, given) and "item_id" in names:
        return "item_id"
    # A log's "product" holds IDs, but a catalogue's may well hold names.
    vague = plain(log_column) in CATALOGUE_ID.tiers[-1].split()
    if given is None and not vague and len(same := named(names, log_column)) == 1:
        return same[0]
    return CATALOGUE_ID.require(names, given, source)


def _usable(
    frame: pl.DataFrame, key: str, table: Table, options: InputOptions, findings: Findings
) -> pl.DataFrame:
    ids = pl.col(_ID)
    empty = [
        pl.nth(n).is_null() | (pl.nth(n).str.strip_chars() == "" if dtype == pl.String else False)
        for n, (name, dtype) in enumerate(frame.schema.items())
        if name not in (_ROW, _DELETED, MALFORMED)
    ]
    faults = {
        UNSPLIT: pl.col(MALFORMED),
        BLANK: pl.all_horizontal(empty),
        "a repeated header, a comment or a total": (ids == key)
        | ids.str.contains(_DECORATION)
        | (ids.str.contains(_FOOTER) & (pl.int_range(pl.len()) >= pl.len() - 2)),
        "deleted from the store": pl.col(_DELETED),
        "no item ID": ids.is_null(),
        LONG_ID: ids.str.len_chars() > MAX_ITEM_ID_LENGTH,
        "line break in the item ID": ids.str.contains(r"[\r\n]"),
        "replaced by a later row with the same ID": ~ids.is_last_distinct(),
    }
    skipped = []
    for reason, fault in faults.items():
        faulty = frame.select(fault.fill_null(False)).to_series()
        if faulty.any():
            skipped.append(table.skipped(reason, frame[_ROW].filter(faulty)))
            frame = frame.filter(~faulty)
    findings.skipped.extend(skipped)
    losses = [entry for entry in skipped if entry.reason in (UNSPLIT, "no item ID", LONG_ID)]
    lost = sum(entry.count for entry in losses)
    if lost > options.max_skipped_share * (lost + frame.height):
        raise InputError(
            f"{count_of(lost, 'catalogue row')} of {lost + frame.height:,} can't be used, and the "
            f"limit is {options.max_skipped_share:.0%}; {max(losses, key=lambda e: e.count)}; "
            "correct the file, or raise --max-skipped-share"
        )
    return frame


def _merge(parts: list[_Part], findings: Findings) -> pl.DataFrame:
    """Stack the files. For an item in several, each attribute's last filled cell wins."""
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
    repeated = stacked[_ID].filter(~stacked[_ID].is_first_distinct()).unique(maintain_order=True)
    if repeated.is_empty():
        return stacked
    findings.warnings.append(
        f"{count_of(len(repeated), 'item')} in more than one catalogue file "
        f"({listing(repeated.head(4).to_list(), 3)}); the later file's filled cells win"
    )
    return stacked.group_by(_ID, maintain_order=True).agg(pl.all().drop_nulls().last())


def _as_strings(column: pl.Series, as_list: bool) -> pl.Series:
    """Bring a column whose type differs between files to text, or to lists of text."""
    if as_list and column.dtype == pl.List(pl.String):
        return column
    if column.dtype.is_nested():
        cells = [orjson.dumps(cell).decode() if cell else None for cell in column.to_list()]
        column = pl.Series(column.name, cells, dtype=pl.String)
    text = column.cast(pl.String)
    return text.str.split("\0") if as_list else text
