"""In a stream of several sorts of row, find those about no item, and those that describe one."""

import re
from dataclasses import replace

import polars as pl

from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.names import (
    CATALOGUE_ID,
    EVENT_TYPE,
    leaf,
    listing,
    plain,
    words,
)
from tigon_offline.data.reading.typing.details import read_ids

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


def sort_out_stream(
    part: LogPart, types: list[str], options: InputOptions, findings: Findings
) -> LogPart:
    """Mark the types of row that aren't about an item, and those that only describe one."""
    part, moved = _with_records_items(part, options)
    table, rest = part.table, part.rest
    rows = pl.DataFrame(
        {
            "type": rest["type"],
            "user": ~part.users.where(part.users.ids.is_null()),
            "item": ~part.items.where(part.items.ids.is_null()),
        }
    )
    shares = rows.filter(~moved).group_by("type", maintain_order=True).mean()
    if not rows["item"].any():
        return part
    unrelated = shares.filter(pl.col("item") < 0.5)["type"]
    itemless = ~rows["item"]
    if part.columns["item"] not in table.nested:
        itemless &= rows["type"].is_in(unrelated.implode(), nulls_equal=True) & (len(shares) > 1)
    described = [
        name
        for name in shares.filter(pl.col("user") == 0)["type"].drop_nulls()
        if set(words(name)) <= _RECORD_WORDS
    ]
    records = rows["type"].is_in(described).fill_null(False) | moved
    if passed := [*described, *unrelated.drop_nulls()]:
        decision = f"rows of type {listing(passed)} are passed over unless a user and an item meet"
        findings.decide(table.name, decision, "--event-type")
    part = replace(part, itemless=itemless.to_numpy(), records=records.to_numpy())

    events = rest.filter(rows["item"] & ~records)
    kinds = events["type"].drop_nulls().unique().str.to_lowercase().to_list()
    asked = {name.lower() for name in options.event_types}
    if not passed or len(types) < 2 or len(kinds) != 1 or kinds[0] in asked:
        return part
    if events["subtype"].count() < rest["subtype"].count() or not events["subtype"].count():
        return part
    decision = f"every event is of type {kinds[0]!r}, so the types are those of {types[1]!r}"
    findings.decide(table.name, decision, EVENT_TYPE.flag)
    columns = part.columns | {EVENT_TYPE.meaning: types[1]}
    return replace(part, rest=rest.with_columns(type="subtype"), columns=columns)


def _with_records_items(part: LogPart, options: InputOptions) -> tuple[LogPart, pl.Series]:
    """Find the item of a record that names it in another column, even in the users'."""
    table, types = part.table, part.rest["type"]
    items, users = part.items.column(), part.users.column()
    names = [name for name in types.drop_nulls().unique() if set(words(name)) <= _RECORD_WORDS]
    records = types.is_in(names).fill_null(False) & items.is_null()
    nothing = records & False
    if not records.any():
        return part, nothing
    schema = table.frame.collect_schema()
    free = [
        n for n in table.columns if n not in part.columns.values() and not schema[n].is_nested()
    ]
    is_item = types.is_in([name for name in names if _ITEM_WORDS & set(words(name))])
    for name in free:
        if _ENTITY_TYPE.fullmatch(plain(name)):
            entities = table.collect(pl.col(name).cast(pl.String).str.to_lowercase()).to_series()
            is_item |= entities.is_in(_ITEM_WORDS)
    logged, shoppers = items.drop_nulls().implode(), users.filter(items.is_not_null()).implode()
    keys = [n for n in free if CATALOGUE_ID.candidates([n], None) or plain(leaf(n)) == "key"]
    others = (
        [read_ids(c, table, options) for c in table.collect(*map(pl.col, keys))] if keys else []
    )
    found = []
    for ids in (users, *others):
        known = ids.is_in(logged)
        chosen = records & ids.is_not_null() & (is_item if is_item.any() else ~ids.is_in(shoppers))
        chosen = chosen.fill_null(False)
        if (count := known.filter(chosen).sum()) and (is_item.any() or count > chosen.sum() / 2):
            found.append((count, ids, chosen))
    if not found:
        return part, nothing
    _, ids, chosen = max(found, key=lambda each: each[0])
    items, users = ids.zip_with(chosen, items), users.set(chosen, None)
    return replace(part, items=Coded.of(items), users=Coded.of(users)), chosen
