"""A query, checked and translated into rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.bundle.manifest import Manifest, modes_of
from tigon_models.catalogue.filters import parse_filter
from tigon_models.catalogue.live import NO_ROW, LiveCatalogue
from tigon_models.engines.base import HistoryBatch
from tigon_models.errors import RequestError
from tigon_models.networks.gaps import START, UNKNOWN
from tigon_models.query import Mode, Query, Selection
from tigon_models.timestamps import MINUTE

CLOCK_SKEW = 15 * MINUTE
DIVERSITY_POOL = 4  # candidates per place in the list
NO_DENSE_HEAD = "this model has no dense head, so it can't rank cold items or compare items"


@dataclass(slots=True, kw_only=True)
class Limits:
    """Which rows a list may hold, and how many of them may be cold."""

    selection: Selection
    eligible: Mask
    min_cold: int
    max_cold: int
    pool: int  # how many of the nearest warm items, and of the nearest cold ones, are needed


@dataclass(slots=True, kw_only=True)
class Plan:
    limits: Limits
    rows: Ints  # the newest known events that fit the model, oldest first
    timestamps: Ints
    seen: Ints  # every known event's row
    now: int | None
    unknown_items: list[str]
    mode: Mode
    beam: int


def plan_limits(selection: Selection, catalogue: LiveCatalogue, ranks_cold: bool) -> Limits:
    k = selection.k
    if k < 1:
        raise RequestError("k: must be at least 1")
    if not 0 <= selection.min_new_share <= selection.max_new_share <= 1:
        raise RequestError("new_item_share: needs 0 <= min <= max <= 1")
    if not 0 <= selection.diversity <= 1:
        raise RequestError("diversity: must be between 0 and 1")
    if not ranks_cold and (selection.min_new_share or selection.diversity):
        field = "new_item_share" if selection.min_new_share else "diversity"
        raise RequestError(f"{field}: {NO_DENSE_HEAD}", code="unsupported_mode")

    eligible = catalogue.eligible(parse_filter(selection.filter) if selection.filter else ())
    if selection.candidates is not None:
        allowed = np.zeros_like(eligible)
        allowed[_known(catalogue.rows_of(selection.candidates))] = True
        eligible &= allowed
    if selection.exclude:
        eligible[_known(catalogue.rows_of(selection.exclude))] = False
    if not ranks_cold or selection.max_new_share == 0:
        eligible[catalogue.warm_count :] = False
    max_cold = math.floor(round(selection.max_new_share * k, 9))
    return Limits(
        selection=selection,
        eligible=eligible,
        min_cold=min(math.ceil(round(selection.min_new_share * k, 9)), max_cold),
        max_cold=max_cold,
        pool=k * DIVERSITY_POOL if selection.diversity else k,
    )


def _known(rows: Ints) -> Ints:
    known: Ints = rows[rows != NO_ROW]
    return known


def plan_query(query: Query, catalogue: LiveCatalogue, manifest: Manifest) -> Plan:
    defaults = manifest.defaults
    mode = query.mode or defaults.mode
    if mode not in (modes := modes_of(manifest.network)):
        cause = "this model can't serve it" if manifest.network.dense_head else NO_DENSE_HEAD
        raise RequestError(f"mode: {cause}; use {' or '.join(modes)}", code="unsupported_mode")
    if query.beam is not None and query.beam < 1:
        raise RequestError("beam: must be at least 1")
    limits = plan_limits(query, catalogue, manifest.network.dense_head)

    rows = catalogue.rows_of(query.item_ids)
    timestamps = np.array(query.timestamps, dtype=np.int64)
    order = timestamps.argsort(kind="stable")
    if query.now is not None and len(order):
        ahead = int(timestamps[order[-1]]) - query.now
        # A log of whole days may date an event in a zone that is already in tomorrow.
        if ahead > max(CLOCK_SKEW, manifest.gaps.resolution):
            raise RequestError(
                f"now: the history's newest timestamp is {ahead} seconds after it; "
                'correct one of them, or send "unknown"'
            )
    unknown_items = []
    if len(rows) and rows.min() == NO_ROW:
        unknown_items = list(dict.fromkeys(compress(query.item_ids, rows == NO_ROW)))
        order = order[rows[order] != NO_ROW]
    rows = rows[order]
    if defaults.exclude_seen if query.exclude_seen is None else query.exclude_seen:
        limits.eligible[rows] = False
    newest = slice(-manifest.dimensions.history, None)
    return Plan(
        limits=limits,
        rows=rows[newest],
        timestamps=timestamps[order[newest]],
        seen=rows,
        now=query.now,
        unknown_items=unknown_items,
        mode=mode,
        beam=query.beam or defaults.beam,
    )


def history_batch(
    plans: Sequence[Plan], catalogue: LiveCatalogue, manifest: Manifest
) -> HistoryBatch:
    """Turn histories, none of them empty, into a network's input."""
    length = max(len(plan.rows) for plan in plans)
    rows = np.zeros((len(plans), length), dtype=np.int64)
    segments = np.zeros_like(rows)
    times = np.zeros((len(plans), length + 1), dtype=np.int64)
    for line, plan in enumerate(plans):
        start = length - len(plan.rows)
        rows[line, start:] = plan.rows
        segments[line, start:] = 1
        times[line, start:length] = plan.timestamps
        times[line, length] = plan.now or 0
    following = manifest.gaps.between(times[:, :-1], times[:, 1:])
    gaps = np.full(rows.shape, START)
    np.copyto(gaps[:, 1:], following[:, :-1], where=segments[:, :-1] > 0)
    request = np.where([plan.now is None for plan in plans], UNKNOWN, following[:, -1])
    vectors = catalogue.unit_vectors.take(rows) * catalogue.norms.take(rows)[:, :, None]
    return HistoryBatch(vectors, catalogue.codes.take(rows), gaps, segments, request)
