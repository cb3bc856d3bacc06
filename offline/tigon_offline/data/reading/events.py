"""Read a log's files into checked events, still in file order."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tigon_models.arrays import Ints, Mask
from tigon_models.errors import InputError
from tigon_models.kinds import EventKinds, normal_name
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of, optional
from tigon_offline.data.reading.flattening.item_fields import usual_fields
from tigon_offline.data.reading.grouping.baskets import real_order_ids
from tigon_offline.data.reading.grouping.coded import Coded
from tigon_offline.data.reading.meaning.event_types import (
    given_kinds,
    number_types,
    with_unknown_as_views,
)
from tigon_offline.data.reading.meaning.ratings import (
    RatingScale,
    check_are_users_own,
    find_scale,
    fit_model,
    on_scale,
    rating_numbers,
    ratings_among_values,
    without_unrated,
)
from tigon_offline.data.reading.opening.sources import TableSource, read_parts
from tigon_offline.data.reading.opening.table import Expectation, Table
from tigon_offline.data.reading.parts.carried import carried_columns, context_cells, context_columns
from tigon_offline.data.reading.parts.faults import check_losses, usable_rows
from tigon_offline.data.reading.parts.log import read_log_part
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.names import (
    ITEM,
    ORDER,
    QUANTITY,
    RATING,
    TIME,
    UNIT_PRICE,
    USER,
    VALUE,
    listing,
)
from tigon_offline.data.reading.typing.details import read_amounts, read_ids
from tigon_offline.data.reading.typing.times.column import parse_times
from tigon_offline.data.reading.typing.times.microseconds import MICROSECONDS

_AMOUNTS = (QUANTITY, "quantities"), (VALUE, "values"), (RATING, "ratings")


@dataclass(frozen=True)
class Events:
    users: Coded
    items: Coded
    microseconds: Ints
    columns: dict[str, str]  # by role, as the first file names them
    event_types: dict[str, int]  # as written, before any were left out
    type_names: tuple[str, ...]
    event_kinds: EventKinds
    rating_scale: RatingScale | None
    details: dict[str, NDArray[Any]]  # those of the types, quantities, values and ratings it has
    order_ids: pl.Series | None
    verbatim: pl.DataFrame  # if asked for: `event_type` as written, and the carried columns
    item_fields: Table | None
    contexts: pl.Series | None = None  # as JSON, unless they are in `verbatim`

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


def read_events(
    source: TableSource,
    options: InputOptions,
    findings: Findings,
    *,
    verbatim: bool = False,
    guests: bool = False,
    item_fields: bool = False,
    model_kinds: EventKinds | None = None,
    keep_future: bool = False,
) -> Events:
    """With `guests`, any file's rows without a user are kept, as an export's always are.

    With `item_fields`, the columns that describe items are gathered into a catalogue.
    `model_kinds` are those of the model that the log is for, whose scale of ratings then holds.
    """
    roles = ((USER, options.user_column), (ITEM, options.item_column), (TIME, options.time_column))
    expectation = Expectation(
        fit=lambda cells: sum(bool(role.candidates(cells, given)) for role, given in roles),
        header=options.header,
        sheet=options.events_sheet,
        sheet_flag="--events-sheet",
        options=options,
    )
    read = partial(read_log_part, options=options, findings=findings)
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
    microseconds = times.fill_null(0).to_numpy()
    late = microseconds > (np.inf if keep_future else (time.time() + CLOCK_SKEW) * MICROSECONDS)
    keep = np.concatenate(
        [
            usable_rows(
                part, times[start:stop], wanted[start:stop], late[start:stop], guests, findings
            )
            for part, start, stop in zip(parts, starts[:-1], starts[1:], strict=True)
        ]
    )
    check_losses(int(keep.sum()), len(event_types), options, findings)
    rows = slice(None) if keep.all() else keep
    users = Coded.concat([part.users for part in parts])
    items = Coded.concat([part.items for part in parts])
    users, items = Coded(users.ids, users.codes[rows]), Coded(items.ids, items.codes[rows])
    details, order_ids = _read_details(parts, np.split(keep, starts[1:-1]), options, findings)
    kinds = given_kinds(options, model_kinds)
    type_names, numbers = number_types(
        types.filter(keep) if event_types else types.clear(), kinds, options, findings
    )
    kinds = with_unknown_as_views(kinds, type_names, findings)
    has_values = VALUE.meaning in parts[0].columns and not parts[0].is_export
    if options.ratings and has_values and numbers is not None:
        details |= ratings_among_values(details, numbers, type_names)
    scale = _settle_ratings(details, items, parts, model_kinds, options, findings)
    if scale is not None or not options.ratings:
        kinds = replace(kinds, dislike_below=scale.middle if scale else None)
    if numbers is not None:
        details["types"] = numbers
    written, contexts = pl.DataFrame(), None
    if verbatim:
        if order_ids is not None and not parts[0].is_export:
            seconds = microseconds[rows] // MICROSECONDS
            order_ids = real_order_ids(order_ids, users, seconds, details, options, findings)
        carried = pl.concat([carried_columns(part, options, findings) for part in parts])
        written = carried.with_columns(event_type=types.replace("", None)).filter(keep)
    elif any(context_columns(part.table, options) for part in parts):
        cells = [context_cells(part.table, part.rest.height, options, findings) for part in parts]
        contexts = pl.concat(cells).filter(keep)
    columns = dict(parts[0].columns)
    for role, name in (*_AMOUNTS, (UNIT_PRICE, "values")):
        if name not in details:
            columns.pop(role.meaning, None)
    return Events(
        users,
        items,
        microseconds[rows],
        columns,
        event_types,
        type_names,
        kinds,
        scale,
        details,
        order_ids,
        written,
        _item_fields(parts, np.split(keep, starts[1:-1]), options, findings)
        if item_fields
        else None,
        contexts,
    )


def _item_fields(
    parts: Sequence[LogPart], kept: Sequence[Mask], options: InputOptions, findings: Findings
) -> Table | None:
    found = (part.field_cells(keep, options) for part, keep in zip(parts, kept, strict=True))
    cells = [each for each in found if each is not None]
    return usual_fields(cells, parts[0].table, options, findings) if cells else None


def _read_details(
    parts: Sequence[LogPart], kept: Sequence[Mask], options: InputOptions, findings: Findings
) -> tuple[dict[str, NDArray[Any]], pl.Series | None]:
    """Join the parts' quantities, values, ratings and order IDs. A part without them has blanks."""
    frames = []
    for part, keep in zip(parts, kept, strict=True):
        amounts = read_amounts(part.details, part.columns, keep, part.table, options, findings)
        if part.sharers is not None:
            sharers = part.sharers.filter(keep).to_numpy()
            amounts = {role: np.round(numbers / sharers, 8) for role, numbers in amounts.items()}
        columns = {role: pl.Series(numbers) for role, numbers in amounts.items()}
        if name := part.columns.get(RATING.meaning):
            with optional(RATING, options.rating_column, findings):
                ratings = rating_numbers(part.details[name].filter(keep), part.table.name, findings)
                columns[RATING.meaning] = pl.Series(ratings)
        if name := part.columns.get(ORDER.meaning):
            order_ids = read_ids(part.details[name].filter(keep), part.table, options)
            columns[ORDER.meaning] = order_ids
        frames.append(
            pl.DataFrame(columns or {"": pl.Series().extend_constant(None, int(keep.sum()))})
        )
    joined = pl.concat(frames, how="diagonal")
    if options.quantity_column is None and not parts[0].is_export:
        joined = _without_odd_quantities(joined, parts, findings)
        joined = _with_returns_by_value(joined, parts, findings)
    details = {
        name: joined[role.meaning].to_numpy() for role, name in _AMOUNTS if role.meaning in joined
    }
    return details, joined.get_column(ORDER.meaning, default=None)


def _without_odd_quantities(
    details: pl.DataFrame, parts: Sequence[LogPart], findings: Findings
) -> pl.DataFrame:
    """A stock ledger counts a sale as negative. One file of a log may well hold only returns."""
    if QUANTITY.meaning not in details or (details[QUANTITY.meaning] < 0).sum() <= len(details) / 2:
        return details
    part = next(part for part in parts if QUANTITY.meaning in part.columns)
    findings.warnings.append(
        f"{part.table.name}: column {part.columns[QUANTITY.meaning]!r} would make most events "
        f"returns, so the log is read without it; if they are, name it with {QUANTITY.flag}"
    )
    return details.drop(QUANTITY.meaning).with_columns(pl.col(f"^{VALUE.meaning}$").abs())


def _with_returns_by_value(
    details: pl.DataFrame, parts: Sequence[LogPart], findings: Findings
) -> pl.DataFrame:
    """A log without quantities shows its returns by their negative values."""
    if QUANTITY.meaning in details or VALUE.meaning not in details:
        return details
    negative = details[VALUE.meaning].fill_nan(None) < 0
    if not 0 < (count := int(negative.sum())) <= len(details) / 2:
        return details
    decision = f"{count_of(count, 'line')} with a negative value read as returns"
    findings.decide(parts[0].table.name, decision, f"{QUANTITY.flag} none")
    return details.with_columns(pl.when(negative).then(-1.0).alias(QUANTITY.meaning))


def _settle_ratings(
    details: dict[str, Any],
    items: Coded,
    parts: Sequence[LogPart],
    model_kinds: EventKinds | None,
    options: InputOptions,
    findings: Findings,
) -> RatingScale | None:
    """Return the scale, and leave in `details` only the ratings that are the users' and on it.

    There is no scale to return where the model's holds.
    """
    stated = None
    if options.ratings and options.rating_scale:
        stated = RatingScale(*options.rating_scale)
    ratings = details.pop("ratings", None)
    if ratings is None or np.isnan(ratings).all():
        return stated
    part = next((part for part in parts if RATING.meaning in part.columns), parts[0])
    name = part.columns.get(RATING.meaning) or part.columns.get(VALUE.meaning, "")
    is_named = bool(stated or options.rating_column or part.is_export)
    with optional(RATING, options.rating_column, findings):
        if not is_named:
            check_are_users_own(ratings, items.codes, name)
        if not stated and model_kinds and fit_model(ratings, model_kinds.dislike_below):
            if not is_named:  # a column that was no ratings in training is none now
                find_scale(ratings, name, is_named, Findings())
            details["ratings"] = without_unrated(ratings, model_kinds.dislike_below)
            return None
        scale = stated or find_scale(ratings, name, is_named, findings)
        details["ratings"] = on_scale(ratings, scale, name, findings)
        return scale
    return None


def _time_column(parts: Sequence[LogPart], options: InputOptions) -> pl.Series:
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
    asked = {normal_name(name): name.casefold() for name in options.event_types}
    chosen = [name for name in counts if normal_name(name) in asked]
    if absent := sorted(asked[name] for name in set(asked) - set(map(normal_name, chosen))):
        message = f"--event-type: no event is of type {listing(absent)}"
        if not chosen:
            raise InputError(f"{message}; the log has {listing(list(counts))}")
        findings.warnings.append(message)
    return types.is_in(chosen).fill_null(False).to_numpy()
