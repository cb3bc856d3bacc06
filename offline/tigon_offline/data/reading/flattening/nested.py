"""Objects become dotted columns, and a list of items a row for each."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import polars as pl
from polars.datatypes import DataTypeClass

from tigon_models.attributes import pair_keys
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.opening.parsers.json_files import cell_decoder
from tigon_offline.data.reading.opening.table import Table, is_usable_name
from tigon_offline.data.reading.roles.names import (
    ITEM,
    QUANTITY,
    TIME,
    USER,
    VALUE,
    leaf,
    listing,
    named,
    parent,
    plain,
)
from tigon_offline.data.rows import COUNT, ROW, Rows

MAX_PROPERTIES = 200  # each takes a column, and a long tail of rare ones would fill the memory
_ITEM_LIST = re.compile("item|product|line|content|cart|basket|article|sku")
_Type = pl.DataType | DataTypeClass
_LISTED = "\0listed"


def flatten_log(table: Table, options: InputOptions, findings: Findings) -> Table:
    flat = _explode_items(unnest(spread_pairs(unnest(table))), options, findings)
    wanted = ((USER, options.user_column), (ITEM, options.item_column), (TIME, options.time_column))
    if all(role.candidates(flat.columns, given) for role, given in wanted):
        item = ITEM.candidates(flat.columns, options.item_column)[0]
        if flat.separator is None or not _holds_lists(flat, item):
            return flat
    # Warehouses write nested fields into a CSV's cells.
    texts = [name for name, dtype in flat.frame.collect_schema().items() if dtype == pl.String]
    cells = Rows.of(flat.blocks(pl.col(pl.String), check=True))
    decoded = [
        pl.col(name).map_batches(decode, decode(pl.Series()).dtype, is_elementwise=True)
        for name in filter(is_usable_name, texts)
        if (decode := cell_decoder(cells, name, table.name, options))
    ]
    flat = replace(flat, frame=flat.frame.with_columns(decoded))
    return _explode_items(unnest(spread_pairs(unnest(flat))), options, findings)


def _holds_lists(table: Table, column: str) -> bool:
    first = table.frame.select(pl.col(column).cast(pl.String)).head(1).collect().to_series()
    return bool(first.str.contains(r'^\[["{].*\]$').any())


def unnest(table: Table) -> Table:
    schema = table.frame.collect_schema()
    if pl.Struct not in schema.dtypes():
        return table
    own = {name: pl.nth(n) for n, (name, dtype) in enumerate(schema.items()) if dtype != pl.Struct}
    inner = {
        path: values
        for n, (name, dtype) in enumerate(schema.items())
        for path, values, _ in leaves(name, dtype, pl.nth(n))
        if path not in own
    }
    frame = table.frame.select(**own, **inner)
    return replace(table, frame=frame, nested=table.nested | set(inner))


def leaves(name: str, dtype: _Type, values: pl.Expr) -> Iterator[tuple[str, pl.Expr, _Type]]:
    """Yield the dotted name, the values and the type of each column that an object holds."""
    if not isinstance(dtype, pl.Struct):
        yield name, values, dtype
        return
    for n, field in enumerate(dtype.fields):
        yield from leaves(f"{name}.{field.name}", field.dtype, values.struct[n])


def scalar_columns(table: Table) -> dict[str, pl.Expr]:
    """Return the values of each column by dotted name, those inside a list of objects too."""
    columns: dict[str, pl.Expr] = {}
    for n, (name, dtype) in enumerate(table.frame.collect_schema().items()):
        for path, values, inner in leaves(name, dtype, pl.nth(n)):
            if isinstance(inner, pl.List) and isinstance(inner.inner, pl.Struct):
                found = list(leaves(path, inner.inner, values.explode()))
            else:
                found = [(path, values, inner)]
            columns |= {p: v for p, v, kind in found if not kind.is_nested() and kind != pl.Object}
    return columns


def expose(table: Table, path: str) -> Table:
    """Flatten until a dotted name is a column. If it is in a list, each member gets a row."""
    if path in table.columns or path in (table := unnest(table)).columns:
        return table
    holder = max((name for name in table.columns if path.startswith(f"{name}.")), key=len)
    return explode(table, table.frame, holder)


def explode(table: Table, frame: pl.LazyFrame, holder: str) -> Table:
    frame = frame.with_columns(pl.when(pl.col(holder).list.len() > 0).then(holder).alias(holder))
    lines = pl.col(holder).list.len().fill_null(1)
    origins = frame.select(lines).with_row_index(ROW).select(pl.col(ROW).repeat_by(holder))
    return unnest(table.reshaped(frame.explode(holder), origins.explode(ROW)))


def spread_pairs(table: Table) -> Table:
    """Give each name in a list such as `[{"name": "colour", "value": "red"}]` its own column."""
    for name, dtype in (schema := table.frame.collect_schema()).items():
        if not (isinstance(dtype, pl.List) and isinstance(dtype.inner, pl.Struct)):
            continue
        fields = dtype.inner.to_schema()
        if not (pair := pair_keys(fields)) or ITEM.candidates(list(fields), None):
            continue
        key, value = (pl.element().struct.field(each) for each in pair)
        key = key.cast(pl.String)
        if isinstance(kinds := fields[pair[1]], pl.Struct):  # a field for each type of value
            scalars = [field.name for field in kinds.fields if not field.dtype.is_nested()]
            value = pl.coalesce(*(value.struct.field(f).cast(pl.String) for f in scalars), None)
        keys = Rows.of(each.explode(name) for each in table.blocks(pl.col(name).list.eval(key)))
        columns = {
            f"{name}.{each}": pl.col(name).list.eval(value.filter(key == each)).list.first()
            for each in commonest_properties(keys, table)
            if f"{name}.{each}" not in schema
        }
        frame = table.frame.with_columns(**columns).drop(name)
        table = replace(table, frame=frame, nested=table.nested | set(columns))
    return table


def commonest_properties(keys: Rows, table: Table) -> list[str]:
    """Return the names to make columns of, in order of appearance."""
    counts = keys.counts(pl.col(*keys.schema).alias("key")).drop_nulls()
    if len(counts) > MAX_PROPERTIES:
        table.warnings.append(
            f"{table.name}: only the {MAX_PROPERTIES} commonest of {len(counts):,} properties were "
            "read; to choose others, remove those you don't need"
        )
    kept = pl.col(COUNT).rank("ordinal", descending=True) <= MAX_PROPERTIES
    return counts.filter(kept)["key"].to_list()


def _explode_items(table: Table, options: InputOptions, findings: Findings) -> Table:
    schema, given = table.frame.collect_schema(), options.item_column
    holders = {  # what the columns inside lists would be called, and their lists
        path: name
        for name, dtype in schema.items()
        if isinstance(dtype, pl.List)
        for path, _, _ in leaves(name, dtype.inner, pl.element())
    }
    single = [name for name in table.columns if not schema[name].is_nested()]
    twin = None
    if given is not None:
        listed = None if named(single, given) else next(iter(named(list(holders), given)), None)
    else:
        twin = ITEM.likeliest([n for n in single if n not in table.nested]) or ITEM.likeliest(
            single
        )
        listed = _listed_item(holders, twin, twin in table.nested)
    if listed is None:
        outer = None if twin and twin not in table.nested else _outer_list(table, given)
        if outer is None:
            return table
        # Other lists would be copied to each of this one's members.
        others = [n for n, dtype in schema.items() if isinstance(dtype, pl.List) and n != outer]
        table = unnest(spread_pairs(explode(table, table.frame.drop(others), outer)))
        return _explode_items(table, options, findings)
    holder = holders[listed]
    findings.decide(table.name, f"each member of {holder!r} is an event", ITEM.flag)

    members = pl.col(holder).list.len() > 0
    if twin is not None:  # an event names one item, or else lists several
        members &= pl.col(twin).is_null()
    frame = table.frame.with_columns(
        pl.when(members).then(holder).alias(holder), members.alias(_LISTED)
    )
    table = explode(table, frame, holder)
    inside = [path for path, name in holders.items() if name == holder and path in table.columns]
    # An order's total is no line's value.
    totals = [
        name
        for name in table.columns
        if name not in (*inside, options.quantity_column, options.value_column)
        and any(role.candidates([name], None) for role in (QUANTITY, VALUE))
    ]
    frame = table.frame.with_columns(
        pl.when(~pl.col(_LISTED).fill_null(False)).then(n).alias(n) for n in totals
    )
    if twin is None:
        frame = frame.drop(totals)
        # The list's own name, such as `item_ids`, may be no usual name of a column.
        table = replace(table, nested=table.nested | {listed}, item_column=listed)
    else:
        homes = {path: parent(twin) + path.removeprefix(f"{holder}.") for path in inside}
        homes[listed] = twin
        frame = _moved(frame, homes).drop(set(totals) - set(homes.values()))
        table = replace(table, nested=table.nested | (set(homes.values()) - set(schema)))
    return replace(table, frame=frame.drop(_LISTED))


def _deep_columns(name: str, dtype: _Type, depth: int = 0) -> Iterator[str]:
    """Yield the dotted names of the values that are in a list inside a list."""
    if isinstance(dtype, pl.List):
        yield from _deep_columns(name, dtype.inner, depth + 1)
    elif isinstance(dtype, pl.Struct):
        for field in dtype.fields:
            yield from _deep_columns(f"{name}.{field.name}", field.dtype, depth)
    elif depth > 1:
        yield name


def _outer_list(table: Table, given: str | None) -> str | None:
    """Find the list whose members list the items, as a visit's orders list their lines."""
    schema = table.frame.collect_schema()
    if given is not None and named([n for n in table.columns if not schema[n].is_nested()], given):
        return None
    lists = {path: name for name in table.columns for path in _deep_columns(name, schema[name])}
    if given is None:
        lists = {path.removesuffix("s"): name for path, name in lists.items()} | lists
    found = named(list(lists), given) if given else [ITEM.likeliest(list(lists))]
    return next((lists[path] for path in found if path), None)


@contextmanager
def naming_deep_lists(table: Table) -> Iterator[None]:
    """When a column isn't found, say where else it may be."""
    try:
        yield
    except InputError as error:
        schema = table.frame.collect_schema()
        deep = [path for name in table.columns for path in _deep_columns(name, schema[name])]
        if not deep or " among " not in str(error):
            raise
        raise InputError(
            f"{error}; {listing(deep, 4)} are in a list inside a list, which is read only where "
            "it holds a log's item column"
        ) from None


def _listed_item(holders: dict[str, str], single: str | None, is_nested: bool) -> str | None:
    """Find the item column inside a list. `single` is the one outside lists, if there is one."""
    names = {
        path.removesuffix("s") if path == name else path: path for path, name in holders.items()
    }
    fitting = [n for n, path in names.items() if _ITEM_LIST.search(plain(leaf(holders[path])))]
    if single is None:
        found = ITEM.likeliest(fitting) or ITEM.likeliest(list(names))
    else:
        found = next((name for name in fitting if plain(leaf(name)) == plain(leaf(single))), None)
        found = found or (ITEM.likeliest(fitting) if is_nested else None)
    return names.get(found or "")


def _moved(frame: pl.LazyFrame, homes: dict[str, str]) -> pl.LazyFrame:
    """Move the members' values into the columns that events of one item use."""
    schema, moved = frame.collect_schema(), {}
    for path, home in homes.items():
        if home not in schema:
            moved[home] = pl.col(path)
        elif not schema[path].is_nested() and not schema[home].is_nested():
            moved[home] = pl.coalesce(path, home)
    return frame.with_columns(**moved).drop(list(homes))
