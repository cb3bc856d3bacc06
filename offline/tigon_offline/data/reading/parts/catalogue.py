"""One file of a catalogue, through the steps: find its IDs, flatten, fill down, and type."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import polars as pl

from tigon_models.catalogue.items import ItemRecord
from tigon_models.cells import ColumnType
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.exported_items import STATE, records_of_table
from tigon_offline.data.reading.filling.repeats import merge_repeats
from tigon_offline.data.reading.filling.variants import fill_variants
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.flattening.item_fields import field_cells, usual_fields
from tigon_offline.data.reading.flattening.nested import expose, naming_deep_lists, unnest
from tigon_offline.data.reading.flattening.properties import spread_properties
from tigon_offline.data.reading.opening.table import (
    ID,
    MALFORMED,
    ROW,
    Table,
    attribute_names,
    is_usable_name,
)
from tigon_offline.data.reading.parts.faults import BLANK, EXCLUDED, LONG_ID, UNSPLIT
from tigon_offline.data.reading.parts.log import read_log_file, read_log_parts
from tigon_offline.data.reading.roles.catalogue_id import Clues, better_id, choose_id
from tigon_offline.data.reading.roles.names import EMBEDDING, TIME, USER, listing, named
from tigon_offline.data.reading.typing import embeddings
from tigon_offline.data.reading.typing.identifiers import MAX_ITEM_ID_LENGTH, id_text, tidy_ids
from tigon_offline.data.reading.typing.values import Typing, typed
from tigon_offline.data.scratch import Scratch

_VECTOR, _DELETED = "\0vector", "\0deleted"
_FOOTER = r"(?i)^(?:(?:grand |sub)?totals?|sum):?$|^\(?\d+ rows?\b"
_DECORATION = r"^#\s|^```|^-{3,}[-+ ]*$"
_NO_ID = "no item ID"


@dataclass(frozen=True)
class CataloguePart:
    table: Table
    columns: dict[str, str]  # by role
    ids: pl.Series
    rows: pl.Series
    vectors: pl.Series | None
    attributes: list[pl.Series] = field(default_factory=list)
    types: Mapping[str, ColumnType] = field(default_factory=dict)
    records: Sequence[ItemRecord] | None = None  # a store's, in place of `attributes`


def read_catalogue_part(
    table: Table, clues: Clues, options: InputOptions, findings: Findings
) -> CataloguePart:
    if (records := _stored_records(table)) is not None:
        return _stored_part(table, records, options, findings)
    table = _items_of_log(table, options, findings) or table
    ignored = {column for name in options.ignore_columns for column in named(table.columns, name)}
    table = replace(table, ignored=frozenset({*ignored, STATE}))
    with naming_deep_lists(table):
        key = table.item_column or choose_id(table, clues, options, findings)
    columns, frame = _collect(table := expose(table, key), key, options)
    if not table.item_column and (
        better := better_id(table, key, frame[ID], clues, options, findings)
    ):
        columns, frame = _collect(table := expose(table, key := better), key, options)
    label = f"{table.name}, column {key!r}"
    frame = frame.with_columns(tidy_ids(frame[ID], label, options, findings)).with_row_index(ROW)

    first = len(findings.skipped)
    frame = _without(frame, _non_items(frame, key), table, findings)
    frame = fill_variants(frame, table, options, findings)
    frame = _without(frame, _id_faults(), table, findings)
    _check_losses(len(frame), first, options, findings)
    frame = _without(frame, {EXCLUDED: pl.col(ID).is_in(options.excluded_items)}, table, findings)
    if (spread := spread_properties(frame, table, options, findings)) is not None:
        frame, table = spread, replace(table, declares=None)
    frame = merge_repeats(frame, table, options, findings)

    cells = frame[attribute_names(frame)]
    typing = Typing.of(cells, table, frame[ROW], options, findings)
    attributes, types = [], {}
    for column in cells:
        values, types[column.name] = typed(column, typing, clues.left_as_text(column.name))
        attributes += [values.alias(column.name)] if values.count() else []
    unnamed = [column.name for column in attributes if re.match(r"Unnamed: \d|$", column.name)]
    if left_out := _opaque(table) + unnamed:
        findings.warnings.append(
            f"{table.name}: left out binary or ill-named columns: {listing(left_out)}"
        )
    attributes = [column for column in attributes if column.name not in unnamed]
    vectors = frame[_VECTOR] if _VECTOR in frame and frame[_VECTOR].count() else None
    if table.item_column:
        del columns["catalogue ID"]
    return CataloguePart(table, columns, frame[ID], frame[ROW], vectors, attributes, types)


def _stored_records(table: Table) -> Sequence[ItemRecord] | None:
    if table.records is not None or table.frame.collect_schema().get(STATE) != pl.String:
        return table.records
    cells = table.collect(pl.exclude(MALFORMED))
    if len(cells) and not cells[STATE].str.starts_with('{"format"').any():
        return None
    return records_of_table(cells, table.name)


def _stored_part(
    table: Table, records: Sequence[ItemRecord], options: InputOptions, findings: Findings
) -> CataloguePart:
    records = [record for record in records if record.item_id not in options.excluded_items]
    deleted = pl.Series([record.deleted for record in records], dtype=pl.Boolean)
    if deleted.any():
        findings.skipped.append(table.skipped("deleted from the store", deleted.arg_true()))
    live = [record for record in records if not record.deleted]
    columns, vectors = {}, None
    if (
        any(each.embedding is not None for each in live)
        and "embedding" not in options.ignore_columns
    ):
        lists = [None if each.embedding is None else each.embedding.tolist() for each in live]
        columns, vectors = {"embedding": "embedding"}, pl.Series(lists, dtype=pl.List(pl.Float32))
    ids = pl.Series(ID, [record.item_id for record in live], pl.String)
    return CataloguePart(table, columns, ids, (~deleted).arg_true(), vectors, records=live)


def _items_of_log(table: Table, options: InputOptions, findings: Findings) -> Table | None:
    """If the file is a log, in which several users meet an item, return its items' own fields."""
    names = unnest(table).columns
    roles = (USER, options.user_column), (TIME, options.time_column)
    if table.item_column or not all(role.candidates(names, given) for role, given in roles):
        return None
    try:
        file = read_log_file(table, Scratch(), options, Findings())
        (log,) = read_log_parts([file], options, Findings())
    except InputError:
        return None
    pairs = log.rows.collect("item", "user")
    items = pairs.drop_nulls().unique()["item"]
    if items.is_duplicated().sum() <= len(items) / 5:
        return None
    cells = field_cells(log, pl.lit(True), options, any_name=True)
    if cells is None or (found := usual_fields([cells], table, options, findings)) is None:
        findings.warnings.append(f"{table.name} is a log without item fields (--item-fields)")
        ids = pairs.select(item_id="item").drop_nulls().unique(maintain_order=True)
        return Table(name=table.name, form=table.form, frame=ids.lazy(), item_column="item_id")
    return found


def _opaque(table: Table) -> list[str]:
    return [
        name
        for name, dtype in table.frame.collect_schema().items()
        if name not in table.ignored
        and (dtype in (pl.Binary, pl.Object) or not is_usable_name(name))
        and name != MALFORMED
    ]


def _collect(table: Table, key: str, options: InputOptions) -> tuple[dict[str, str], pl.DataFrame]:
    schema = table.frame.collect_schema()
    names = [name for name in table.columns if name not in table.ignored]
    columns = {"catalogue ID": key}
    selected = [id_text(key, schema[key], table.name).alias(ID), table.malformed.alias(MALFORMED)]
    selected.append(_deleted(schema.get(STATE)).alias(_DELETED))
    for name in EMBEDDING.candidates(names, options.embedding_column)[:1]:
        columns["embedding"] = name
        selected.append(embeddings.as_vectors(table, name).alias(_VECTOR))
    kept = set(names) - {*columns.values(), *_opaque(table)}
    selected += [pl.nth(n) for n, name in enumerate(schema) if name in kept]
    return columns, table.collect(*selected)


def _deleted(state: pl.DataType | None) -> pl.Expr:
    column = pl.col(STATE)
    if state not in (pl.Struct, pl.String):
        return pl.lit(False)
    text = column if state == pl.String else column.struct.json_encode()
    return text.str.json_path_match("$.deleted") == "true"


def _non_items(frame: pl.DataFrame, key: str) -> dict[str, pl.Expr]:
    ids = pl.col(ID)
    empty = [
        pl.col(name).is_null() | (pl.col(name).str.strip_chars() == "" if t == pl.String else False)
        for name, t in frame.schema.items()
        if name not in (ROW, _DELETED, MALFORMED)
    ]
    return {
        UNSPLIT: pl.col(MALFORMED),
        BLANK: pl.all_horizontal(empty),
        "a repeated header, a comment or a total": (ids == key)
        | ids.str.contains(_DECORATION)
        | (ids.str.contains(_FOOTER) & (pl.int_range(pl.len()) >= pl.len() - 2)),
        "deleted from the store": pl.col(_DELETED),
    }


def _id_faults() -> dict[str, pl.Expr]:
    ids = pl.col(ID)
    return {
        _NO_ID: ids.is_null(),
        LONG_ID: ids.str.len_chars() > MAX_ITEM_ID_LENGTH,
        "line break in the item ID": ids.str.contains(r"[\r\n]"),
    }


def _without(
    frame: pl.DataFrame, faults: dict[str, pl.Expr], table: Table, findings: Findings
) -> pl.DataFrame:
    for reason, fault in faults.items():
        faulty = frame.select(fault.fill_null(False)).to_series()
        if faulty.any():
            findings.skipped.append(table.skipped(reason, frame[ROW].filter(faulty)))
            frame = frame.filter(~faulty)
    return frame


def _check_losses(kept: int, first: int, options: InputOptions, findings: Findings) -> None:
    losses = [
        each for each in findings.skipped[first:] if each.reason in (UNSPLIT, _NO_ID, LONG_ID)
    ]
    lost = sum(entry.count for entry in losses)
    if lost > options.max_skipped_share * (lost + kept):
        worst = max(losses, key=lambda entry: entry.count)
        other = "name the IDs with --catalogue-id-column, " if worst.reason == _NO_ID else ""
        raise InputError(
            f"{count_of(lost, 'catalogue row')} of {lost + kept:,} can't be used, and the limit is "
            f"{options.max_skipped_share:.0%}; {worst}; correct the file, {other}"
            "or raise --max-skipped-share"
        )
