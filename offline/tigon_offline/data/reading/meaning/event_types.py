"""Number a log's event types, and give each event its kind."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from tigon_models.arrays import Mask
from tigon_models.kinds import EventKinds, Kind, normal_name
from tigon_offline.config.input import InputOptions
from tigon_offline.data.dataset import Log
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.roles.names import listing

UNTYPED = -1
MAX_TYPES = 64  # a column with more is likelier to hold products' types or pages' names


def given_kinds(options: InputOptions, model_kinds: EventKinds | None) -> EventKinds:
    """Return what is known of kinds before a log is read."""
    kinds = model_kinds or EventKinds()
    overridden = set(map(normal_name, options.event_kinds))
    names = {n: label for n, label in kinds.names.items() if normal_name(n) not in overridden}
    return replace(kinds, names=names | options.event_kinds)


def number_types(
    counts: dict[str, int], kinds: EventKinds, options: InputOptions, findings: Findings
) -> tuple[tuple[str, ...], pl.Expr | None]:
    """Return the types, each by its commonest spelling, and each row's position or UNTYPED."""
    spellings: dict[str, Counter[str]] = {}
    for spelling, count in sorted(counts.items()):
        if name := normal_name(spelling):
            spellings.setdefault(name, Counter())[spelling.casefold()] += count
    known = sum(n for spelling, n in counts.items() if kinds.of_type(spelling) != Kind.UNKNOWN)
    asked = options.event_type_column or options.event_types
    if len(spellings) > MAX_TYPES and not asked and known < sum(counts.values()) / 2:
        findings.warnings.append(
            f"the event type column has {len(spellings):,} different values, so the log is read "
            "without types; to use them, name the column with --event-type-column"
        )
        return (), None
    if not spellings:
        return (), None
    positions = {name: position for position, name in enumerate(spellings)}
    numbers = {each: positions.get(normal_name(each), UNTYPED) for each in counts}
    names = tuple(each.most_common(1)[0][0] for each in spellings.values())
    written = pl.col("event_type")
    return names, written.replace_strict(numbers, default=UNTYPED, return_dtype=pl.Int32)


def with_unknown_as_views(
    kinds: EventKinds, names: tuple[str, ...], findings: Findings
) -> EventKinds:
    unknown = [name for name in names if kinds.of_type(name) == Kind.UNKNOWN]
    if not unknown:
        return kinds
    findings.decide(
        "event types",
        f"Tigon doesn't know {listing(unknown)}, and reads {'them' if unknown[1:] else 'it'} as "
        "views",
        "--event-kind TYPE=KIND",
    )
    return replace(kinds, names={**kinds.names, **dict.fromkeys(unknown, Kind.VIEW.label)})


def with_kinds(log: Log, has_order_id: Mask | None) -> Log:
    """Give each event its kind, and one without a type its kind's label as its type."""
    is_order = has_order_id
    if log.values is not None:
        is_order = ~np.isnan(log.values) | (False if is_order is None else is_order)
    if log.types is None and all(each is None for each in (is_order, log.quantities, log.ratings)):
        return log
    if is_order is None:
        is_order = np.zeros(len(log), dtype=np.bool_)
    kinds = np.where(is_order, np.int8(Kind.PURCHASE), np.int8(Kind.VIEW))
    if log.types is not None:
        of_types = np.array([log.event_kinds.of_type(name) for name in log.type_names], np.int8)
        kinds = np.where(log.types == UNTYPED, kinds, of_types[log.types])
    if log.types is not None or 0 < np.count_nonzero(is_order) < len(log):
        log = _with_every_type(log, is_order)
    return replace(log, kinds=log.event_kinds.with_amounts(kinds, log.quantities, log.ratings))


def _with_every_type(log: Log, is_order: Mask) -> Log:
    """Type the untyped events, and put the commonest type first."""
    names = [*log.type_names, Kind.PURCHASE.label, Kind.VIEW.label]
    normal = list(map(normal_name, names))
    # Where a log has one word for a purchase, an order's untyped lines stay with its typed ones.
    own = [n for n in log.type_names if log.event_kinds.of_type(n) == Kind.PURCHASE]
    purchase = names.index(own[0]) if len(own) == 1 else normal.index(Kind.PURCHASE.label)
    dtype = np.min_scalar_type(-len(names) - 6)
    types = np.where(is_order, *np.array([purchase, normal.index(Kind.VIEW.label)], dtype))
    if log.types is not None:
        types = np.where(log.types == UNTYPED, types, log.types)
    counts = np.bincount(types, minlength=len(names))
    order = sorted(range(len(names)), key=lambda number: (-counts[number], names[number]))
    used = tuple(names[number] for number in order if counts[number])
    return replace(log, types=np.argsort(order).astype(dtype)[types], type_names=used)
