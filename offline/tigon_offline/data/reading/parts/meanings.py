"""Mark the rows of a log that were no customer's interest, by columns other than the type."""

from collections.abc import Callable
from dataclasses import replace

import polars as pl

from tigon_models.cells import FALSE, TRUE
from tigon_models.kinds import EventKinds, Kind
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.findings import Findings, count_of
from tigon_offline.data.reading.meaning.crawlers import find_crawlers
from tigon_offline.data.reading.meaning.statuses import read_statuses
from tigon_offline.data.reading.parts.faults import CANCELLED, CRAWLER, EXCLUDED
from tigon_offline.data.reading.parts.log_part import LogPart
from tigon_offline.data.reading.roles.log import switched_off
from tigon_offline.data.reading.roles.names import (
    CLICKED,
    EVENT_TYPE,
    ORDER,
    OTHER_TYPE,
    QUANTITY,
    RATING,
    STATUS,
    UNIT_PRICE,
    USER_AGENT,
    VALUE,
    plain,
)
from tigon_offline.data.reading.typing.details import read_ids

_TYPE = pl.col("type")
_MAY_BE_SALES = Kind.PURCHASE, Kind.UNKNOWN


def with_meanings(part: LogPart, options: InputOptions, findings: Findings) -> LogPart:
    kinds = EventKinds(names=options.event_kinds)
    if options.event_type_column is None and not options.event_types:
        part = _without_product_types(part, kinds, findings)
    if EVENT_TYPE.meaning not in part.columns and not switched_off(
        options.event_type_column, part.table
    ):
        part = _with_types_of_other_column(part, kinds, options, findings)
    part = _with_statuses(part, kinds, options, findings)
    part = _with_crawlers(part, kinds, options)
    if options.excluded_items:
        excluded = part.items.where(part.items.ids.is_in(options.excluded_items))
        part = replace(part, left_out=part.left_out | {EXCLUDED: excluded})
    return part


def _has_type(part: LogPart, test: Callable[[str], bool]) -> pl.Series:
    types = part.rest["type"]
    return types.is_in(list(filter(test, types.drop_nulls().unique()))).fill_null(False)


def _has_sales(part: LogPart) -> bool:
    return any(role.meaning in part.columns for role in (ORDER, QUANTITY, VALUE, UNIT_PRICE))


def _without_product_types(part: LogPart, kinds: EventKinds, findings: Findings) -> LogPart:
    """A bare `type` may be the item's, and then `Show` is no impression."""
    name = part.columns.get(EVENT_TYPE.meaning)
    if name is None or plain(name) != "type" or part.itemless.any() or part.records.any():
        return part
    rows = pl.DataFrame({"item": part.items.codes, "type": part.rest["type"]}).drop_nulls()
    types = rows["type"].unique()
    if all(kinds.of_type(each) != Kind.UNKNOWN for each in types):
        return part
    is_constant = rows.n_unique() == rows["item"].n_unique() <= len(rows) / 2
    if not is_constant or (len(types) == 1 and not _has_sales(part)):
        return part
    decision = f"{name!r} is the same on all of an item's rows, so it is no event type"
    findings.decide(part.table.name, decision, EVENT_TYPE.flag)
    columns = {role: column for role, column in part.columns.items() if column != name}
    return replace(part, columns=columns, rest=part.rest.with_columns(type=pl.lit(None, pl.String)))


def _with_types_of_other_column(
    part: LogPart, kinds: EventKinds, options: InputOptions, findings: Findings
) -> LogPart:
    """Take types from a flag such as `clicked`, or from a column whose values are types."""
    table, columns = part.table, dict(part.columns)
    schema = table.frame.collect_schema()
    free = [n for n in table.columns if n not in columns.values() and not schema[n].is_nested()]
    types = None
    if name := CLICKED.likeliest(free):
        flags = table.collect(pl.col(name).cast(pl.String).str.to_lowercase()).to_series()
        yes, no = [*TRUE, "1", "1.0"], [*FALSE, "0", "0.0", ""]
        if flags.is_in(yes + no).all() and flags.is_in(yes).any() and not flags.is_in(yes).all():
            types = flags.replace_strict(dict.fromkeys(yes, "click"), default="impression")
            decision = f"a row is a click where {name!r} is set, and otherwise an impression"
            findings.decide(table.name, decision, EVENT_TYPE.flag)
    feedback = columns.get(RATING.meaning) if options.rating_column is None else None
    if types is None and (name := OTHER_TYPE.likeliest([*free, *filter(None, [feedback])])):
        cells = table.collect(pl.col(name).cast(pl.String).str.strip_chars()).to_series()
        counts = cells.filter(cells != "").value_counts(name="\0count").iter_rows()
        # Most rows must have a known name, since these columns hold other things too.
        if sum(n if kinds.of_type(cell) != Kind.UNKNOWN else -n for cell, n in counts) > 0:
            types = cells
            columns = {role: column for role, column in columns.items() if column != name}
    if types is None or name is None:
        return part
    columns[EVENT_TYPE.meaning] = name
    return replace(part, columns=columns, rest=part.rest.with_columns(type=types))


def _with_statuses(
    part: LogPart, kinds: EventKinds, options: InputOptions, findings: Findings
) -> LogPart:
    table, order = part.table, part.columns.get(ORDER.meaning)

    def lines() -> pl.DataFrame:
        ids = read_ids(part.details[order], table, options) if order else pl.lit(None, pl.String)
        return part.rest.select("type", order=ids)

    taken = list(part.columns.values())
    if (found := read_statuses(table, taken, lines, _has_sales(part), options)) is None:
        return part
    # A view's status is no order's, and a cancellation's own row takes its purchase back.
    sales = ~_has_type(part, lambda n: bool(n) and kinds.of_type(n) not in _MAY_BE_SALES)
    if name := part.columns.get(QUANTITY.meaning):
        sales &= ~part.details[name].cast(pl.String).str.contains(r"^\s*-").fill_null(False)
    failed = found.failed & sales
    if order and found.cancelled.any():  # a log may have a row for each change of an order's status
        rows = lines().with_columns(
            item=pl.Series(part.items.codes),
            user=pl.Series(part.users.codes),
            cancelled=found.cancelled & sales,
        )
        earlier = (
            pl.col("cancelled").any().over("order", "user", "item") & pl.col("order").is_not_null()
        )
        failed |= rows.select(earlier).to_series() & sales
    if (refunded := found.refunded & sales).any():
        decision = f"{count_of(int(refunded.sum()), 'refunded line')} read as returns"
        findings.decide(table.name, decision, STATUS.flag)
        types = pl.when(refunded).then(pl.lit(Kind.RETURN.label)).otherwise(_TYPE)
        part = replace(part, rest=part.rest.with_columns(type=types))
    return replace(
        part,
        columns=part.columns | {STATUS.meaning: " + ".join(found.names)},
        left_out=part.left_out | {CANCELLED: failed.to_numpy()},
    )


def _with_crawlers(part: LogPart, kinds: EventKinds, options: InputOptions) -> LogPart:
    if (found := find_crawlers(part.table, options)) is None:
        return part
    name, crawled = found
    # Crawlers don't buy. A payment service that reports a purchase may be on their list.
    crawled &= ~_has_type(part, lambda each: kinds.of_type(each) in (Kind.PURCHASE, Kind.RETURN))
    if order := part.columns.get(ORDER.meaning):
        crawled &= read_ids(part.details[order], part.table, options).is_null()
    return replace(
        part,
        columns=part.columns | {USER_AGENT.meaning: name},
        left_out=part.left_out | {CRAWLER: crawled.to_numpy()},
    )
