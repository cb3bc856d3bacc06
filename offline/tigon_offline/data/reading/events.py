"""Read a log's files into checked events, still in file order."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from tigon_models.errors import InputError
from tigon_models.kinds import EventKinds, normal_name
from tigon_models.ranking.history import CLOCK_SKEW
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of, optional
from tigon_offline.data.reading.flattening.item_fields import field_cells, usual_fields
from tigon_offline.data.reading.grouping.baskets import real_order_ids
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
from tigon_offline.data.reading.parts.carried import with_carried_ids, with_context
from tigon_offline.data.reading.parts.faults import USABLE, check_losses, mark_faults
from tigon_offline.data.reading.parts.log import read_log_file, read_log_parts
from tigon_offline.data.reading.parts.log_part import LogPart, place_in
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
from tigon_offline.data.reading.typing.details import read_amounts
from tigon_offline.data.reading.typing.times.column import parse_log_times
from tigon_offline.data.reading.typing.times.microseconds import MICROSECONDS
from tigon_offline.data.rows import COUNT, Rows
from tigon_offline.data.scratch import Scratch
from tigon_offline.runtime.progress import Advance, unreported

_TYPE, _QUANTITY, _VALUE, _RATING = map(pl.col, ("type", "quantity", "value", "rating"))


@dataclass(frozen=True)
class Events:
    """`rows` has `user_id`, `item_id`, `timestamp` in microseconds and `event_type` as written, and
    those other columns of an export that the log has."""

    rows: Rows
    columns: dict[str, str]  # by role, as the first file names them
    event_types: dict[str, int]  # as written, before any were left out
    type_names: tuple[str, ...]
    type_numbers: pl.Expr | None  # each row's position in `type_names`, or UNTYPED
    event_kinds: EventKinds
    rating_scale: RatingScale | None
    item_fields: Table | None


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
    advance: Advance = unreported,
) -> Events:
    """With `guests`, any file's rows without a user are kept, as an export's always are.

    With `verbatim`, they come as a store takes them: with their own IDs, and real order IDs.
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
    scratch, heights = Scratch(), list[int]()

    def read_file(table: Table) -> LogPart:
        file = read_log_file(table, scratch, options, findings)
        heights.append(len(file.rows))
        advance(0.3 * len(heights) / (len(heights) + 1), count_of(sum(heights), "row"))
        return file

    files = read_parts(source, "events", expectation, findings, read_file)
    parts = read_log_parts(files, options, findings)
    if not len(written := Rows.concat([part.rows for part in parts])):
        raise InputError(f"{files[0].table.name} has a header but no events")
    advance(0.5)
    counts = written.counts(_TYPE).drop_nulls().sort(COUNT, "type", descending=[True, False])
    event_types: dict[str, int] = dict(counts["type", COUNT].iter_rows())
    wanted = _wanted(event_types, options, findings)
    latest = None if keep_future else int((time.time() + CLOCK_SKEW) * MICROSECONDS)
    parts = _with_timestamps(parts, options, findings)
    parts = [mark_faults(part, wanted, latest, guests, findings) for part in parts]
    check_losses(
        sum(part.rows.count(USABLE) for part in parts), len(event_types), options, findings
    )
    advance(0.7)
    runs = dict(run for part in parts for run in _usable_rows(part, verbatim, options, findings))
    rows = Rows.concat([runs[number] for number in sorted(runs)])
    first = parts[0]
    if options.quantity_column is None and not first.is_export:
        rows = _without_odd_quantities(rows, parts, findings)
        rows = _with_returns_by_value(rows, parts, findings)
    kinds = given_kinds(options, model_kinds)
    counts = rows.counts(pl.col("event_type")).drop_nulls()["event_type", COUNT]
    type_names, numbers = number_types(dict(counts.iter_rows()), kinds, options, findings)
    kinds = with_unknown_as_views(kinds, type_names, findings)
    has_values = VALUE.meaning in first.columns and not first.is_export
    if options.ratings and has_values and numbers is not None:
        rows = ratings_among_values(rows, numbers, type_names)
    rows, scale = _settle_ratings(rows, parts, model_kinds, options, findings)
    if scale is not None or not options.ratings:
        kinds = replace(kinds, dislike_below=scale.middle if scale else None)
    advance(0.9)
    if verbatim and "order_id" in rows and not first.is_export:
        rows = real_order_ids(rows, numbers, options, findings)
    columns = dict(first.columns)
    for role, name in (*((r, r.meaning) for r in (QUANTITY, VALUE, RATING)), (UNIT_PRICE, "value")):
        if name not in rows:
            columns.pop(role.meaning, None)
    fields = _item_fields(parts, options, findings) if item_fields else None
    return Events(rows, columns, event_types, type_names, numbers, kinds, scale, fields)


def _with_timestamps(
    parts: Sequence[LogPart], options: InputOptions, findings: Findings
) -> list[LogPart]:
    """Whether the day or the month comes first is decided once for all the parts."""
    files = [file for part in parts for file in part.files]
    times = Rows.concat([part.rows.only("time") for part in parts])
    times = times.beside(parse_log_times(times, options, partial(place_in, files), findings))
    shares = times.split(len(part.rows.heights) for part in parts)
    return [
        part.with_rows(part.rows.beside(share.blocks("timestamp")))
        for part, share in zip(parts, shares, strict=True)
    ]


def _usable_rows(
    part: LogPart, verbatim: bool, options: InputOptions, findings: Findings
) -> Iterator[tuple[int, Rows]]:
    columns = {
        "user_id": pl.col("user"),
        "item_id": pl.col("item"),
        "timestamp": pl.col("timestamp"),
        "event_type": _TYPE.replace("", None),
        **read_amounts(part, USABLE, options, findings),
    }
    if name := part.columns.get(RATING.meaning):
        with optional(RATING, options.rating_column, findings):
            columns["rating"] = rating_numbers(part.rows, USABLE, name, part.table.name, findings)
    if ORDER.meaning in part.columns:
        columns["order_id"] = pl.col(ORDER.meaning)
    if verbatim:
        part = part.with_rows(with_carried_ids(part, options, findings))
    rows = with_context(part, options, findings)
    columns |= {n: pl.col(n) for n in ("recommendation_id", "event_id", "context") if n in rows}
    named = [column.alias(name) for name, column in columns.items()]
    for number, run in part.with_rows(rows).runs():
        yield number, Rows.of(run.select(*named, where=USABLE), rows.scratch)


def _item_fields(
    parts: Sequence[LogPart], options: InputOptions, findings: Findings
) -> Table | None:
    found = (field_cells(part, USABLE, options) for part in parts)
    cells = [each for each in found if each is not None]
    return usual_fields(cells, parts[0].table, options, findings) if cells else None


def _without_odd_quantities(rows: Rows, parts: Sequence[LogPart], findings: Findings) -> Rows:
    """A stock ledger counts a sale as negative. One file of a log may well hold only returns."""
    if "quantity" not in rows or rows.count(_QUANTITY < 0) <= len(rows) / 2:
        return rows
    part = next(part for part in parts if QUANTITY.meaning in part.columns)
    findings.warnings.append(
        f"{part.table.name}: column {part.columns[QUANTITY.meaning]!r} would make most events "
        f"returns, so the log is read without it; if they are, name it with {QUANTITY.flag}"
    )
    rows = rows.drop("quantity")
    return rows.with_columns(_VALUE.abs()) if "value" in rows else rows


def _with_returns_by_value(rows: Rows, parts: Sequence[LogPart], findings: Findings) -> Rows:
    """A log without quantities shows its returns by their negative values."""
    if "quantity" in rows or "value" not in rows:
        return rows
    if not 0 < (count := rows.count(_VALUE < 0)) <= len(rows) / 2:
        return rows
    decision = f"{count_of(count, 'line')} with a negative value read as returns"
    findings.decide(parts[0].table.name, decision, f"{QUANTITY.flag} none")
    return rows.with_columns(quantity=pl.when(_VALUE < 0).then(-1.0))


def _settle_ratings(
    rows: Rows,
    parts: Sequence[LogPart],
    model_kinds: EventKinds | None,
    options: InputOptions,
    findings: Findings,
) -> tuple[Rows, RatingScale | None]:
    """Leave only the ratings that are the users' and on the scale, and return that too.

    There is no scale to return where the model's holds.
    """
    stated = None
    if options.ratings and options.rating_scale:
        stated = RatingScale(*options.rating_scale)
    if "rating" not in rows or not (count := rows.count(_RATING.is_not_null())):
        return rows.drop("rating"), stated
    rated = rows.sample("item_id", "rating", where=_RATING.is_not_null())
    given, are_rare = rated["rating"].to_numpy(), count < len(rows) / 2
    part = next((part for part in parts if RATING.meaning in part.columns), parts[0])
    name = part.columns.get(RATING.meaning) or part.columns.get(VALUE.meaning, "")
    is_named = bool(stated or options.rating_column or part.is_export)
    with optional(RATING, options.rating_column, findings):
        if not is_named:
            check_are_users_own(rated, name)
        if not stated and model_kinds and fit_model(given, model_kinds.dislike_below):
            if not is_named:  # a column that was no ratings in training is none now
                find_scale(given, name, is_named, are_rare, Findings())
            return without_unrated(rows, model_kinds.dislike_below), None
        scale = stated or find_scale(given, name, is_named, are_rare, findings)
        return on_scale(rows, scale, name, findings), scale
    return rows.drop("rating"), None


def _wanted(counts: dict[str, int], options: InputOptions, findings: Findings) -> pl.Expr:
    if not options.event_types:
        return pl.lit(True)
    asked = {normal_name(name): name.casefold() for name in options.event_types}
    chosen = [name for name in counts if normal_name(name) in asked]
    if absent := sorted(asked[name] for name in set(asked) - set(map(normal_name, chosen))):
        message = f"--event-type: no event is of type {listing(absent)}"
        if not chosen:
            raise InputError(f"{message}; the log has {listing(list(counts))}")
        findings.warnings.append(message)
    return _TYPE.is_in(chosen).fill_null(False)
