"""A catalogue with a row for each item and property becomes one with a row for each item."""

import re

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.flattening.nested import commonest_properties
from tigon_offline.data.reading.opening.table import ID, ROW, Table, attribute_names, is_usable_name
from tigon_offline.data.reading.roles.names import TIME, named, plain
from tigon_offline.data.reading.typing.times.column import parse_times
from tigon_offline.data.rows import Rows

_PROPERTY = "(?:property|prop|attribute|attr|meta|field|feature|spec|characteristic)"
_KEY = re.compile(f"{_PROPERTY}(?:name|code|key|label|id)?")
_VALUE = re.compile(f"{_PROPERTY}?(?:value|val)")


def spread_properties(
    frame: pl.DataFrame, table: Table, options: InputOptions, findings: Findings
) -> pl.DataFrame | None:
    """Return None if the file has another shape. A property's latest value wins."""
    if (pair := _property_columns(frame, options)) is None:
        return None
    key, value = pair
    others = [name for name in attribute_names(frame) if name not in pair]
    decision = f"each row gives an item one property, {key!r}, and its {value!r}"
    if time := TIME.likeliest(others):
        frame = _in_time_order(frame, time, table, options, findings).drop(time)
        decision += f"; the latest by {time!r} wins"
    findings.decide(table.name, decision, "--property-columns")
    frame = frame.with_columns(pl.col(key, value).cast(pl.String).str.strip_chars())
    rest = pl.exclude(ID, ROW, key, value).drop_nulls().last()
    items = frame.group_by(ID).agg(pl.col(ROW).min(), rest).sort(ROW)
    cells = frame.filter(pl.col(value) != "").select(ID, key, value)
    groups = cells.partition_by(key, as_dict=True)
    for name in filter(is_usable_name, commonest_properties(Rows.held(cells[[key]]), table)):
        values = groups[name,].group_by(ID).agg(pl.col(value).unique(maintain_order=True))
        # With no time or scope to tell them apart, a property's several values all hold.
        if others or (values[value].list.len() > 1).sum() < len(values) / 10:
            values = values.with_columns(pl.col(value).list.last())
        column = items.select(ID).join(values, ID, "left", maintain_order="left")[value]
        items = items.with_columns(column.alias(name))
    return items


def _property_columns(frame: pl.DataFrame, options: InputOptions) -> tuple[str, str] | None:
    names = [name for name in attribute_names(frame) if not frame[name].dtype.is_nested()]
    if (given := options.property_columns) is not None:
        found = [column for name in given if name != NO_COLUMN for column in named(names, name)[:1]]
        return (found[0], found[1]) if len(found) == 2 else None
    keys = [name for name in names if _KEY.fullmatch(plain(name))]
    keys.sort(key=lambda name: plain(name).endswith("id"))
    keys += named(names, "key") + named(names, "name")
    values = [name for name in names if _VALUE.fullmatch(plain(name))]
    if not keys or not values:
        return None
    pairs = frame.select(ID, keys[0]).drop_nulls().unique()
    several = pairs[ID].is_duplicated().sum() > len(pairs) / 2
    shared = pairs[keys[0]].is_duplicated().any()
    return (keys[0], values[0]) if several and (shared or _KEY.fullmatch(plain(keys[0]))) else None


def _in_time_order(
    frame: pl.DataFrame, name: str, table: Table, options: InputOptions, findings: Findings
) -> pl.DataFrame:
    own = InputOptions(date_order=options.date_order)
    try:
        times = parse_times(frame[name], own, lambda n: table.place(frame[ROW][n]), Findings())
    except InputError as error:
        findings.warnings.append(f"{error}; until then a property's last row wins")
        return frame
    return frame.sort(pl.lit(times), maintain_order=True)
