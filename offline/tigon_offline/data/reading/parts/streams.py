"""In a stream of several sorts of row, find those about no item, and those that describe one."""

import re
from dataclasses import replace

import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.names import (
    CATALOGUE_ID,
    EVENT_TYPE,
    leaf,
    listing,
    plain,
    words,
)
from tigon_offline.data.reading.typing.details import with_ids
from tigon_offline.data.reading.typing.identifiers import id_text
from tigon_offline.data.rows import COUNT

_ITEM_WORDS = {"item", "items", "product", "products", "catalog", "catalogue"}
_RECORD_WORDS = {
    *_ITEM_WORDS,
    *(
        "metadata",
        "properties",
        "set",
        "upsert",
        "create",
        "created",
        "update",
        "updated",
        "record",
    ),
}
_ENTITY_TYPE = re.compile("(?:entity|object|record|subject)(?:type|kind)|entity")
_USER, _ITEM, _TYPE, _SUBTYPE = map(pl.col, ("user", "item", "type", "subtype"))
_RECORD = pl.col("record")


def sort_out_stream(
    part: LogPart, types: list[str], options: InputOptions, findings: Findings
) -> LogPart:
    """Mark the types of row that aren't about an item, and those that only describe one."""
    part = _with_records_items(part, options)
    table, has_item = part.table, _ITEM.is_not_null()
    sorts = part.rows.counts(_TYPE, _USER.is_not_null(), has_item, _RECORD)
    if not sorts["item"].any():
        return part
    by_type = sorts.remove(_RECORD).group_by("type", maintain_order=True)
    shares = by_type.agg((each * pl.col(COUNT)).sum() / pl.sum(COUNT) for each in (_USER, _ITEM))
    unrelated = shares.filter(_ITEM < 0.5)["type"]
    itemless = ~has_item
    if part.columns["item"] not in table.nested:
        itemless &= _TYPE.is_in(unrelated.implode(), nulls_equal=True) & (len(shares) > 1)
    described = [
        name
        for name in shares.filter(_USER == 0)["type"].drop_nulls()
        if set(words(name)) <= _RECORD_WORDS
    ]
    record = _TYPE.is_in(described).fill_null(False) | _RECORD
    if passed := [*described, *unrelated.drop_nulls()]:
        decision = f"rows of type {listing(passed)} are passed over unless a user and an item meet"
        findings.decide(table.name, decision, "--event-type")
    part = part.with_rows(rows := part.rows.with_columns(itemless=itemless, record=record))

    is_event, has_subtype = has_item & ~_RECORD, _SUBTYPE.is_not_null()
    kinds = rows.distinct(_TYPE, is_event).str.to_lowercase().to_list()
    asked = {name.lower() for name in options.event_types}
    if not passed or len(types) < 2 or len(kinds) != 1 or kinds[0] in asked:
        return part
    if rows.any(has_subtype & ~is_event) or not rows.any(has_subtype):
        return part
    decision = f"every event is of type {kinds[0]!r}, so the types are those of {types[1]!r}"
    findings.decide(table.name, decision, EVENT_TYPE.flag)
    columns = part.columns | {EVENT_TYPE.meaning: types[1]}
    return replace(part, rows=rows.with_columns(type=_SUBTYPE), columns=columns)


def _with_records_items(part: LogPart, options: InputOptions) -> LogPart:
    """Find the item of a record that names it in another column, even in the users'."""
    table = part.table
    names = [name for name in part.rows.distinct(_TYPE) if set(words(name)) <= _RECORD_WORDS]
    records = _TYPE.is_in(names).fill_null(False) & _ITEM.is_null()
    if not names or not part.rows.any(records):
        return part
    schema = table.frame.collect_schema()
    free = [
        n for n in table.columns if n not in part.columns.values() and not schema[n].is_nested()
    ]
    entities = {
        f"entity {name}": pl.col(name).cast(pl.String).str.to_lowercase().is_in(_ITEM_WORDS)
        for name in free
        if _ENTITY_TYPE.fullmatch(plain(name))
    }
    keys = {
        f"key {name}": id_text(name, schema[name], table.name)
        for name in free
        if CATALOGUE_ID.candidates([name], None) or plain(leaf(name)) == "key"
    }
    cells = [column.alias(name) for name, column in (entities | keys).items()]
    rows = part.with_cells(*cells) if cells else part.rows
    for name in keys:
        rows = with_ids(rows, name, options)
    is_item = _TYPE.is_in([name for name in names if _ITEM_WORDS & set(words(name))])
    is_item = pl.any_horizontal(is_item, *entities)
    is_said, logged = rows.any(is_item), rows.distinct(_ITEM).implode()
    shoppers = None if is_said else rows.distinct(_USER, _ITEM.is_not_null()).implode()
    found = []
    for ids in map(pl.col, ("user", *keys)):
        chosen = records & ids.is_not_null()
        chosen = (chosen & (is_item if shoppers is None else ~ids.is_in(shoppers))).fill_null(False)
        count = rows.count(chosen & ids.is_in(logged))
        if count and (is_said or count > rows.count(chosen) / 2):
            found.append((count, ids, chosen))
    if not found:
        return part
    _, ids, chosen = max(found, key=lambda each: each[0])
    rows = rows.with_columns(
        item=pl.when(chosen).then(ids).otherwise(_ITEM),
        user=pl.when(~chosen).then(_USER),
        record=chosen,
    )
    return part.with_rows(rows.only(*part.rows.schema))
