"""Read a log's files into checked events, still in file order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from tigon_models.arrays import Floats, Ints, Mask
from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.coded import Coded
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.names import (
    EVENT_TYPE,
    ITEM,
    ORDER,
    QUANTITY,
    TIME,
    UNIT_PRICE,
    USER,
    VALUE,
    listing,
    named,
    plain,
)
from tigon_offline.data.reading.opening.sources import TableSource, read_parts
from tigon_offline.data.reading.side_by_side import side_by_side
from tigon_offline.data.reading.table import Expectation, Table
from tigon_offline.data.reading.typing.details import (
    find_details,
    number_types,
    read_amounts,
    read_orders,
    switched_off,
)
from tigon_offline.data.reading.typing.identifiers import MAX_ITEM_ID_LENGTH, id_text, tidy_ids
from tigon_offline.data.reading.typing.times.column import parse_times

# The header of `tigon events export`. In such a file, a row without a user is a guest's.
EXPORT_COLUMNS = [
    "user_id", "item_id", "timestamp", "event_type", "quantity", "value", "order_id",
    "recommendation_id",
]  # fmt: skip


@dataclass(frozen=True)
class Events:
    users: Coded
    items: Coded
    microseconds: Ints
    columns: dict[str, str]  # by role, as the first file names them
    event_types: dict[str, int]  # as written, before any were left out
    type_names: tuple[str, ...]
    details: dict[str, Floats | Ints]  # those of the types, quantities and values that it has
    order_ids: pl.Series | None
    verbatim: pl.DataFrame  # if asked for: `event_type` as written, and `recommendation_id`

    def with_guests_as_users(self) -> "Events":
        """Make a user of each guest's order, and of each other event without a user."""
        users = self.users
        rows = np.flatnonzero(users.where(users.ids.is_null()))
        if not len(rows):
            return self
        names = "guest event " + pl.Series(rows).cast(pl.String)
        if self.order_ids is not None:
            names = ("guest order " + self.order_ids.gather(rows)).fill_null(names)
        codes = users.codes.copy()
        codes[rows] = len(users.ids) + np.arange(len(rows))
        return replace(self, users=Coded(pl.concat([users.ids, names]), codes))


@dataclass(frozen=True)
class _Part:
    table: Table
    columns: dict[str, str]
    users: Coded
    items: Coded
    rest: pl.DataFrame  # time, type, malformed, recommendation_id
    details: pl.DataFrame  # quantity, value and order ID, as the file has and names them


def read_events(
    source: TableSource,
    options: InputOptions,
    findings: Findings,
    *,
    verbatim: bool = False,
    guests: bool = False,
) -> Events:
    """With `guests`, any file's rows without a user are kept, as an export's always are."""
    roles = ((USER, options.user_column), (ITEM, options.item_column), (TIME, options.time_column))
    expectation = Expectation(
        fit=lambda cells: sum(bool(role.candidates(cells, given)) for role, given in roles),
        header=options.header,
        sheet=options.events_sheet,
        sheet_flag="--events-sheet",
        encoding=options.encoding,
    )
    read = partial(_read_part, options=options, findings=findings, verbatim=verbatim)
    parts = read_parts(source, "events", expectation, findings, read)
    starts = np.cumsum([0] + [part.rest.height for part in parts])
    if not starts[-1]:
        raise InputError(f"{parts[0].table.name} has a header but no events")

    def place(row: int) -> str:
        number = int(np.searchsorted(starts, row, side="right")) - 1
        return parts[number].table.place(int(row - starts[number]))

    types = pl.concat([part.rest["type"] for part in parts])
    counts = types.drop_nulls().value_counts().sort("count", "type", descending=[True, False])
    event_types: dict[str, int] = dict(counts.iter_rows())
    wanted = _wanted(types, event_types, options, findings)
    times = parse_times(_time_column(parts, options), options, place, findings)
    keep = np.concatenate(
        [
            _usable(part, times[start:stop], wanted[start:stop], guests, findings)
            for part, start, stop in zip(parts, starts[:-1], starts[1:], strict=True)
        ]
    )
    _check_losses(int(keep.sum()), options, findings)
    rows = slice(None) if keep.all() else keep
    users = Coded.concat([part.users for part in parts])
    items = Coded.concat([part.items for part in parts])
    details, order_ids = _read_details(parts, np.split(keep, starts[1:-1]), options, findings)
    type_names, numbers = number_types(
        types.filter(keep) if event_types else types.clear(), options, findings
    )
    if numbers is not None:
        details["types"] = numbers
    written = pl.DataFrame()
    if verbatim:
        quoted = pl.concat([part.rest["recommendation_id"] for part in parts])
        written = pl.DataFrame([types.alias("event_type"), quoted]).filter(keep)
        written = written.select(pl.all().replace("", None))
    columns = dict(parts[0].columns)
    for role, name in ((QUANTITY, "quantities"), (VALUE, "values"), (UNIT_PRICE, "values")):
        if name not in details:
            columns.pop(role.meaning, None)
    return Events(
        Coded(users.ids, users.codes[rows]),
        Coded(items.ids, items.codes[rows]),
        times.fill_null(0).to_numpy()[rows],
        columns,
        event_types,
        type_names,
        details,
        order_ids,
        written,
    )


def _read_details(
    parts: Sequence[_Part], kept: Sequence[Mask], options: InputOptions, findings: Findings
) -> tuple[dict[str, Floats | Ints], pl.Series | None]:
    """Join the parts' quantities, values and order IDs. A part without them has blanks."""
    frames = []
    for part, keep in zip(parts, kept, strict=True):
        amounts = read_amounts(part.details, part.columns, keep, part.table, options, findings)
        columns = {role: pl.Series(numbers) for role, numbers in amounts.items()}
        if name := part.columns.get(ORDER.meaning):
            order_ids = read_orders(part.details[name].filter(keep), part.table, options)
            columns[ORDER.meaning] = order_ids
        frames.append(
            pl.DataFrame(columns or {"": pl.Series().extend_constant(None, int(keep.sum()))})
        )
    joined = pl.concat(frames, how="diagonal")
    details: dict[str, Floats | Ints] = {
        name: joined[role.meaning].to_numpy()
        for role, name in ((QUANTITY, "quantities"), (VALUE, "values"))
        if role.meaning in joined
    }
    return details, joined.get_column(ORDER.meaning, default=None)


def _read_part(table: Table, options: InputOptions, findings: Findings, verbatim: bool) -> _Part:
    names, schema = table.columns, table.frame.collect_schema()
    columns = {
        "user": USER.require(names, options.user_column, table.name),
        "item": ITEM.require(names, options.item_column, table.name),
    }
    columns["time"], time = _choose_time(table, options)
    if len(set(columns.values())) < len(columns):
        raise InputError(f"{table.name}: the user, item and time must be three different columns")
    kind = pl.lit(None, pl.String)
    if switched_off(options.event_type_column, table):
        if options.event_types:
            raise InputError("--event-type needs the column that --event-type-column switches off")
    elif options.event_types or options.event_type_column:
        columns["event type"] = EVENT_TYPE.require(names, options.event_type_column, table.name)
    elif (found := EVENT_TYPE.candidates(names, None)) and not schema[found[0]].is_nested():
        columns["event type"] = found[0]
    if name := columns.get("event type"):
        kind = id_text(name, schema[name], table.name).str.strip_chars()
    details = find_details(table, list(columns.values()), options, findings)
    quoted = pl.col("recommendation_id") if "recommendation_id" in names else pl.lit(None)
    frame = table.collect(
        *(
            id_text(columns[role], schema[columns[role]], table.name).alias(role)
            for role in ("user", "item")
        ),
        time.alias("time"),
        kind.alias("type"),
        table.malformed.alias("malformed"),
        *([quoted.cast(pl.String).alias("recommendation_id")] if verbatim else []),
        *(pl.col(name).alias(role) for role, name in details.items()),
    )

    def tidy(role: str, coded: Coded) -> Coded:
        label = f"{table.name}, column {columns[role]!r}"
        return Coded(tidy_ids(coded.ids, label, options, findings), coded.codes)

    roles = "user", "item"
    users, items = map(tidy, roles, side_by_side(Coded.of, *frame[roles]))
    cells = frame.select(list(details)).rename(details)
    return _Part(table, columns | details, users, items, frame.drop(*roles, *details), cells)


def _choose_time(table: Table, options: InputOptions) -> tuple[str, pl.Expr]:
    """Find the time column, or a pair such as `Order Date` and `Order Time`."""
    found = TIME.candidates(table.columns, options.time_column)
    for date in found if options.time_column is None and len(found) <= 2 else ():
        clocks = named(table.columns, plain(date).replace("date", "time"))
        if "date" in plain(date) and clocks and set(found) <= {date, clocks[0]}:
            # A workbook spells a date with a midnight, and a time of day with a date in 1899.
            day = pl.col(date).cast(pl.String).str.replace(r"[ T]00:00:00[.0]*$", "")
            clock = pl.col(clocks[0]).cast(pl.String).str.replace(r"^1899-12-3\d |^\s+", "")
            joined = pl.when(clock.str.contains(r"^\d\d?:\d\d")).then(day + " " + clock)
            return f"{date} + {clocks[0]}", joined.otherwise(clock.fill_null(day))
    name = TIME.require(table.columns, options.time_column, table.name)
    dtype = table.frame.collect_schema()[name]
    if dtype.is_nested() or dtype in (pl.Object, pl.Time, pl.Duration):
        raise InputError(f"{table.name}: column {name!r} holds {dtype} values, not dates or times")
    return name, pl.col(name)


def _time_column(parts: Sequence[_Part], options: InputOptions) -> pl.Series:
    """Join the parts' times, so that day-first or month-first is decided once for them all."""
    columns = [part.rest["time"] for part in parts]
    if len({column.dtype for column in columns}) > 1:
        if rounded := [part for part in parts if part.rest["time"].dtype == pl.Float32]:
            parse_times(rounded[0].rest["time"], options, rounded[0].table.place, Findings())
        columns = [column.cast(pl.String) for column in columns]
    return pl.concat(columns)


def _wanted(
    types: pl.Series, counts: dict[str, int], options: InputOptions, findings: Findings
) -> Mask:
    if not options.event_types:
        return np.ones(len(types), dtype=np.bool_)
    asked = {name.casefold() for name in options.event_types}
    chosen = [name for name in counts if name.casefold() in asked]
    if absent := sorted(asked - {name.casefold() for name in chosen}):
        message = f"--event-type: no event is of type {listing(absent)}"
        if not chosen:
            raise InputError(f"{message}; the log has {listing(list(counts))}")
        findings.warnings.append(message)
    return types.is_in(chosen).fill_null(False).to_numpy()


BLANK = "blank"
OTHER_TYPE = "another event type"
UNSPLIT = "more cells than the header, or not valid JSON"
LONG_ID = f"item ID of over {MAX_ITEM_ID_LENGTH} characters"
_UNREADABLE = "unreadable time"


def _usable(part: _Part, times: pl.Series, wanted: Mask, guests: bool, findings: Findings) -> Mask:
    """Mark the rows to keep, and record each of the others under its first fault."""
    users, items, written = part.users, part.items, part.rest["time"]
    no_user, no_item = users.where(users.ids.is_null()), items.where(items.ids.is_null())
    untimed = times.is_null().to_numpy()
    no_time = untimed.copy()
    no_time[untimed] = (
        written.filter(untimed).cast(pl.String).str.strip_chars().fill_null("") == ""
    ).to_numpy()
    faults = {
        UNSPLIT: part.rest["malformed"].to_numpy(),
        BLANK: no_user & no_item & no_time,
        OTHER_TYPE: ~wanted,
        "no user": no_user,
        "no item": no_item,
        "no time": no_time,
        _UNREADABLE: untimed,
    }
    if guests or part.table.columns == EXPORT_COLUMNS:
        del faults["no user"]
    for reason, coded, faulty in (
        (LONG_ID, items, items.ids.str.len_chars() > MAX_ITEM_ID_LENGTH),
        ("line break in the user ID", users, users.ids.str.contains(r"[\r\n]")),
        ("line break in the item ID", items, items.ids.str.contains(r"[\r\n]")),
    ):
        if faulty.any():
            faults[reason] = coded.where(faulty)
    keep = np.ones(len(times), dtype=np.bool_)
    for reason, fault in faults.items():
        if len(rows := np.flatnonzero(fault & keep)):
            if reason == _UNREADABLE:
                reason += f", such as {listing([written[int(rows[0])]])}"
            findings.skipped.append(part.table.skipped(reason, pl.Series(rows)))
            keep &= ~fault
    return keep


def _check_losses(kept: int, options: InputOptions, findings: Findings) -> None:
    losses = [entry for entry in findings.skipped if entry.reason not in (BLANK, OTHER_TYPE)]
    lost = sum(entry.count for entry in losses)
    if not lost and not kept:
        raise InputError(f"the log has no events: {findings.skipped[0]}")
    if lost > options.max_skipped_share * (lost + kept) or not kept:
        worst = max(losses, key=lambda entry: entry.count)
        remedy = "raise --max-skipped-share" if kept else "check the columns chosen"
        if worst.reason.startswith(_UNREADABLE):
            remedy = f"give --time-format (times must lie in 1970 to 2199), or {remedy}"
        raise InputError(
            f"{count_of(lost, 'row')} of {lost + kept:,} can't be used, and the limit is "
            f"{options.max_skipped_share:.0%}; {worst}; correct the file, or {remedy}"
        )
