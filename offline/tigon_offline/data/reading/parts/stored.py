"""A store's records, laid over the files of a catalogue as the service lays them."""

from collections.abc import Collection
from dataclasses import replace

import orjson
import polars as pl

from tigon_models.attributes import Attributes, elements, inner_values, spell
from tigon_models.cells import kind_of
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Catalogue
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.grouping.coded import positions
from tigon_offline.data.reading.opening.table import ID, is_usable_name
from tigon_offline.data.reading.parts.catalogue import CataloguePart
from tigon_offline.data.reading.roles.catalogue_id import Clues
from tigon_offline.data.reading.roles.names import listing, plain
from tigon_offline.data.table_files import table_from_rows


def stored_items(
    merged: pl.DataFrame,
    parts: list[CataloguePart],
    clues: Clues,
    options: InputOptions,
    findings: Findings,
) -> dict[str, Attributes]:
    """Return the items that a store's records name, as the service would show them."""
    first = next((n for n, part in enumerate(parts) if part.records is not None), None)
    if first is None:
        return {}
    named_ids = pl.concat([part.ids for part in parts if part.records is not None]).implode()

    def rows(frame: pl.DataFrame) -> dict[str, Attributes]:
        frame = frame.filter(pl.col(ID).is_in(named_ids))
        return dict(
            zip(frame[ID], Catalogue(frame[ID], frame.drop(ID)).iter_attributes(), strict=True)
        )

    items, gone = rows(merged), []
    logged = (
        None if clues.logged is None else set(clues.logged.filter(clues.logged.is_in(named_ids)))
    )
    for part in parts[first:]:
        if part.records is None:
            for item_id, cells in rows(pl.DataFrame([part.ids, *part.attributes])).items():
                items[item_id] |= cells
        for record in part.records or ():
            key = record.item_id
            if record.registered_at or key in items or logged is None or key in logged:
                items[key] = record.merged(items.get(key))
            else:  # an edit doesn't bring back an item that the catalogue has dropped
                gone.append(key)
    if gone:
        findings.notes.append(
            f"left out the edits of {count_of(len(gone), 'item')} that the catalogue no longer "
            f"has ({listing(gone[:4], 3)})"
        )
    if ignored := set(map(plain, options.ignore_columns)):
        return {
            i: {n: v for n, v in a.items() if plain(n) not in ignored} for i, a in items.items()
        }
    return items


def with_stored(catalogue: Catalogue, stored: dict[str, Attributes]) -> Catalogue:
    """Their values stay exact. The columns, which text and fields come from, get what fits."""
    if not stored:
        return catalogue
    ids = pl.Series(ID, list(stored), pl.String)
    item_ids = pl.concat([catalogue.item_ids, ids]).unique(maintain_order=True)
    rows, frame = positions(item_ids, ids), catalogue.padded(item_ids).attributes
    known = set(frame.columns)

    def new_cells(attributes: Attributes) -> Attributes:
        own = [(name, value) for name, value in attributes.items() if name not in known]
        inner = [each for name, value in own for each in inner_values(name, value)]
        return {n: v for n, v in inner + own if is_usable_name(n) and not isinstance(v, dict)}

    added = table_from_rows([new_cells(attributes) for attributes in stored.values()])
    columns = [_overwritten(column, stored.values(), rows) for column in frame]
    columns += [column.gather(rows) for column in added if column.name not in known]
    exact = pl.Series(map(orjson.dumps, stored.values()), dtype=pl.Binary).gather(rows)
    return replace(catalogue, item_ids=item_ids, attributes=pl.DataFrame(columns), exact=exact)


def _overwritten(column: pl.Series, stored: Collection[Attributes], rows: pl.Series) -> pl.Series:
    if column.dtype.is_nested() and column.dtype != pl.List(pl.String):
        return column
    values = [attributes.get(column.name) for attributes in stored]
    if column.dtype.is_nested():
        values = [list(map(spell, elements(value))) or None for value in values]
    else:
        kind = kind_of(column.drop_nulls()[0])
        values = [value if kind_of(value) == kind else None for value in values]
    new = pl.Series(column.name, values, column.dtype, strict=False).gather(rows)
    return new.zip_with(rows.is_not_null(), column)
