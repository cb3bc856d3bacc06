"""Choose a log's columns."""

from collections.abc import Sequence

import polars as pl

from tigon_models.errors import InputError
from tigon_offline.config.input import NO_COLUMN, InputOptions
from tigon_offline.data.reading.findings import Findings, optional
from tigon_offline.data.reading.opening.table import Table
from tigon_offline.data.reading.roles.names import (
    ANONYMOUS,
    EVENT_TYPE,
    ITEM,
    ORDER,
    QUANTITY,
    RATING,
    TIME,
    UNIT_PRICE,
    USER,
    VALUE,
    Role,
    leaf,
    named,
    parent,
    plain,
)


def switched_off(given: str | None, table: Table) -> bool:
    return given == NO_COLUMN and given not in table.columns


def eligible(
    role: Role, table: Table, given: str | None, among: Sequence[str] | None = None
) -> list[str]:
    """Return the columns to choose from. Nested records repeat names, so there one is picked."""
    names = list(table.columns if among is None else among)
    if given is not None or not table.nested:
        return names
    own = [name for name in names if name not in table.nested]
    schema = table.frame.collect_schema()
    best = role.likeliest([name for name in names if not schema[name].is_nested()])
    if role.candidates(own, None) and (role is not USER or best in own):
        return own
    return names if best is None else [best]


def choose_main(table: Table, options: InputOptions) -> tuple[dict[str, str], pl.Expr]:
    """Return the user, item and time columns by role, and the times."""
    columns = {
        role.meaning: role.require(eligible(role, table, given), given, table.name)
        for role, given in (
            (USER, options.user_column),
            (ITEM, table.item_column or options.item_column),
        )
    }
    columns["time"], time = choose_time(table, options)
    if len(set(columns.values())) < len(columns):
        raise InputError(f"{table.name}: the user, item and time must be three different columns")
    return columns, time


def choose_time(table: Table, options: InputOptions) -> tuple[str, pl.Expr]:
    """Find the time column, or a pair such as `Order Date` and `Order Time`."""
    names = eligible(TIME, table, options.time_column)
    found = TIME.candidates(names, options.time_column)
    for date in found if options.time_column is None and len(found) <= 2 else ():
        clocks = named(table.columns, plain(date).replace("date", "time"))
        if "date" in plain(date) and clocks and set(found) <= {date, clocks[0]}:
            # A workbook spells a date with a midnight, and a time of day with a date in 1899.
            day = pl.col(date).cast(pl.String).str.replace(r"[ T]00:00:00[.0]*$", "")
            clock = pl.col(clocks[0]).cast(pl.String).str.replace(r"^1899-12-3\d |^\s+", "")
            joined = pl.when(clock.str.contains(r"^\d\d?:\d\d")).then(day + " " + clock)
            return f"{date} + {clocks[0]}", joined.otherwise(clock.fill_null(day))
    name = TIME.require(names, options.time_column, table.name)
    dtype = table.frame.collect_schema()[name]
    if dtype.is_nested() or dtype in (pl.Object, pl.Time, pl.Duration):
        raise InputError(f"{table.name}: column {name!r} holds {dtype} values, not dates or times")
    return name, pl.col(name)


def choose_types(table: Table, options: InputOptions) -> list[str]:
    """Return the event type column, if any, then one that may say more in a mixed stream."""
    given, schema = options.event_type_column, table.frame.collect_schema()
    if switched_off(given, table):
        if options.event_types:
            raise InputError("--event-type needs the column that --event-type-column switches off")
        return []
    if given is not None:
        return [EVENT_TYPE.require(table.columns, given, table.name)]
    # Any object may have a `type`: a device, a product, a page.
    vague = EVENT_TYPE.tiers[-1].split()
    names = [
        n
        for n in table.columns
        if n not in table.nested or plain(leaf(n)) not in vague or plain(n) == "eventtype"
    ]
    if options.event_types:
        EVENT_TYPE.require(eligible(EVENT_TYPE, table, None, names), None, table.name)
    found = EVENT_TYPE.candidates(eligible(EVENT_TYPE, table, None, names), None)[:1]
    found += EVENT_TYPE.candidates([n for n in names if n not in (*found, *table.nested)], None)[:1]
    return [name for name in found if not schema[name].is_nested()]


def choose_anonymous(table: Table, taken: Sequence[str], options: InputOptions) -> str | None:
    """Return the column that says who a row without a user is."""
    given, schema = options.anonymous_column, table.frame.collect_schema()
    if switched_off(given, table):
        return None
    if given is not None:
        return ANONYMOUS.require(table.columns, given, table.name)
    if options.user_column is not None:
        return None
    return ANONYMOUS.likeliest(
        [n for n in table.columns if n not in taken and not schema[n].is_nested()]
    )


def find_details(
    table: Table, columns: dict[str, str], options: InputOptions, findings: Findings
) -> dict[str, str]:
    """Return the columns of quantities, values (or else unit prices), order IDs and ratings."""
    schema, found = table.frame.collect_schema(), dict[str, str]()
    chosen = [
        options.quantity_column, options.value_column, options.order_column, options.rating_column,
    ]  # fmt: skip
    for role, given in zip((QUANTITY, VALUE, ORDER, RATING), chosen, strict=True):
        if switched_off(given, table) or (role is RATING and not options.ratings):
            continue
        used = [*columns.values(), *found.values(), *(name for name in chosen if name != given)]
        free = [name for name in table.columns if name not in used]
        if role in (QUANTITY, VALUE) and not given:  # a nested amount counts only beside the item
            beside = parent(columns["item"])
            free = [name for name in free if name not in table.nested or parent(name) == beside]
        if role is VALUE and given is None and not VALUE.candidates(free, None):
            role = UNIT_PRICE
        with optional(role, given, findings):
            if name := role.find(eligible(role, table, given, free), given, table.name):
                dtype = schema[name]
                is_text = dtype in (pl.String, pl.Categorical, pl.Enum, pl.Null)
                if not (dtype.is_numeric() or is_text or (role is RATING and dtype == pl.Boolean)):
                    raise InputError(f"{table.name}: column {name!r} holds {dtype} values")
                found[role.meaning] = name
    return found
