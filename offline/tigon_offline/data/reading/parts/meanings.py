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
from tigon_offline.data.rows import COUNT, Rows

_TYPE, _ORDER = pl.col("type"), pl.col(ORDER.meaning)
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
        excluded = pl.col("item").is_in(options.excluded_items)
        part = _leaving_out(part, part.rows, EXCLUDED, excluded)
    return part


def _leaving_out(part: LogPart, rows: Rows, reason: str, marked: pl.Expr) -> LogPart:
    """`rows` are the part's, with any further columns that the mark needs."""
    rows = rows.with_columns(marked.fill_null(False).alias(reason)).only(*part.rows.schema, reason)
    return replace(part, rows=rows, left_out=(*part.left_out, reason))


def _has_type(part: LogPart, test: Callable[[str], bool]) -> pl.Expr:
    return _TYPE.is_in(list(filter(test, part.rows.distinct(_TYPE)))).fill_null(False)


def _has_sales(part: LogPart) -> bool:
    return any(role.meaning in part.columns for role in (ORDER, QUANTITY, VALUE, UNIT_PRICE))


def _without_product_types(part: LogPart, kinds: EventKinds, findings: Findings) -> LogPart:
    """A bare `type` may be the item's, and then `Show` is no impression."""
    name = part.columns.get(EVENT_TYPE.meaning)
    if name is None or plain(name) != "type":
        return part
    types = part.rows.distinct(_TYPE)
    is_stream = part.rows.any(pl.col("itemless") | pl.col("record"))
    if is_stream or all(kinds.of_type(each) != Kind.UNKNOWN for each in types):
        return part
    pairs = part.rows.counts(pl.col("item"), _TYPE, where=_TYPE.is_not_null())
    is_constant = len(pairs) == pairs["item"].n_unique() <= pairs[COUNT].sum() / 2
    if not is_constant or (len(types) == 1 and not _has_sales(part)):
        return part
    decision = f"{name!r} is the same on all of an item's rows, so it is no event type"
    findings.decide(part.table.name, decision, EVENT_TYPE.flag)
    columns = {role: column for role, column in part.columns.items() if column != name}
    return replace(part, columns=columns, rows=part.rows.with_columns(type=pl.lit(None, pl.String)))


def _with_types_of_other_column(
    part: LogPart, kinds: EventKinds, options: InputOptions, findings: Findings
) -> LogPart:
    """Take types from a flag such as `clicked`, or from a column whose values are types."""
    table, columns = part.table, dict(part.columns)
    schema = table.frame.collect_schema()
    free = [n for n in table.columns if n not in columns.values() and not schema[n].is_nested()]
    typed = None
    if name := CLICKED.likeliest(free):
        rows = part.with_cells(pl.col(name).cast(pl.String).str.to_lowercase().alias("type"))
        flags, yes, no = rows.distinct(_TYPE), [*TRUE, "1", "1.0"], [*FALSE, "0", "0.0", ""]
        if flags.is_in(yes + no).all() and flags.is_in(yes).any() and not flags.is_in(yes).all():
            clicks = dict.fromkeys(yes, "click")
            typed = rows.with_columns(_TYPE.replace_strict(clicks, default="impression"))
            decision = f"a row is a click where {name!r} is set, and otherwise an impression"
            findings.decide(table.name, decision, EVENT_TYPE.flag)
    feedback = columns.get(RATING.meaning) if options.rating_column is None else None
    if typed is None and (name := OTHER_TYPE.likeliest([*free, *filter(None, [feedback])])):
        rows = part.with_cells(pl.col(name).cast(pl.String).str.strip_chars().alias("type"))
        counts = rows.counts(_TYPE, where=_TYPE != "")["type", COUNT].iter_rows()
        # Most rows must have a known name, since these columns hold other things too.
        if sum(n if kinds.of_type(cell) != Kind.UNKNOWN else -n for cell, n in counts) > 0:
            typed = rows
            columns = {role: column for role, column in columns.items() if column != name}
    if typed is None or name is None:
        return part
    columns[EVENT_TYPE.meaning] = name
    return replace(part, columns=columns, rows=typed)


def _with_statuses(
    part: LogPart, kinds: EventKinds, options: InputOptions, findings: Findings
) -> LogPart:
    if (found := read_statuses(part, _has_sales(part), options)) is None:
        return part
    # A view's status is no order's, and a cancellation's own row takes its purchase back.
    sales = ~_has_type(part, lambda n: bool(n) and kinds.of_type(n) not in _MAY_BE_SALES)
    if QUANTITY.meaning in part.columns:
        sales &= ~pl.col(QUANTITY.meaning).cast(pl.String).str.contains(r"^\s*-").fill_null(False)
    rows = found.rows.with_columns(
        sale=sales, failed=found.failed, cancelled=found.cancelled & sales
    )
    sale, failed, cancelled = map(pl.col, ("sale", "failed", "cancelled"))
    # A log may have a row for each change of an order's status.
    if ORDER.meaning in rows and rows.any(cancelled):
        earlier = cancelled.any().over(_ORDER, "user", "item") & _ORDER.is_not_null()
        rows = rows.over(ORDER.meaning, lambda f: f.select(earlier), "cancelled", "user", "item")
    if count := rows.count(refunded := found.refunded & sale):
        decision = f"{count_of(count, 'refunded line')} read as returns"
        findings.decide(part.table.name, decision, STATUS.flag)
        types = pl.when(refunded).then(pl.lit(Kind.RETURN.label)).otherwise(_TYPE)
        rows = rows.with_columns(type=types)
    part = replace(part, columns=part.columns | {STATUS.meaning: " + ".join(found.names)})
    return _leaving_out(part, rows, CANCELLED, (failed | cancelled) & sale)


def _with_crawlers(part: LogPart, kinds: EventKinds, options: InputOptions) -> LogPart:
    if (found := find_crawlers(part, options)) is None:
        return part
    name, rows, crawled = found
    # Crawlers don't buy. A payment service that reports a purchase may be on their list.
    crawled &= ~_has_type(part, lambda each: kinds.of_type(each) in (Kind.PURCHASE, Kind.RETURN))
    if ORDER.meaning in rows:
        crawled &= _ORDER.is_null()
    part = replace(part, columns=part.columns | {USER_AGENT.meaning: name})
    return _leaving_out(part, rows, CRAWLER, crawled)
