"""Counts a log's people by context, and finds how much each field says."""

import numpy as np
import polars as pl
from scipy.special import gammaln

from tigon_models.arrays import Arrays, Floats
from tigon_models.context import MAX_CONTEXT_FIELDS
from tigon_models.counts.contexts import COUNTED, HALF_LIFE, Contexts
from tigon_models.counts.events import person_tag
from tigon_offline.data.dataset import Log

PRIORS = np.geomspace(0.003, 100, 24)  # those that are tried
_BINS = 32


def count_contexts(log: Log, most: int) -> Arrays:
    """The log is of interest alone. Of each field, the `most` commonest values are kept."""
    if log.contexts is None:
        return Contexts.empty(most=most)
    end, tags = int(log.timestamps.max()), np.fromiter(map(person_tag, log.user_ids), np.int64)
    events = pl.DataFrame(
        {"code": log.contexts, "user": log.users, "item": log.items, "time": log.timestamps}
    )
    pairs = pl.DataFrame(
        [(code, *pair) for code, each in enumerate(log.context_values) for pair in each.items()],
        {"code": pl.Int64, "field": pl.String, "value": pl.String},
        orient="row",
    )
    people = events.join(pairs, "code").group_by("field", "value", "item", "user").max()
    cells = people.group_by("field", "value", "item").agg(
        weight=(2 ** ((pl.col("time") - end) / HALF_LIFE)).sort().sum().round(6),
        user=pl.col("user").sort_by("time", "user").last(),
    )
    cells = cells.sort("field", "value", "item")
    fields = _heaviest(cells, "field", MAX_CONTEXT_FIELDS)["field"].to_list()
    segments: dict[str, dict[str, int]] = {}
    priors, parts = {}, []
    for field in fields:
        own, first = cells.filter(field=field), sum(map(len, segments.values()))
        values = _heaviest(own, "value", most).with_row_index("row", first)
        segments[field], priors[field] = dict(values["value", "row"].iter_rows()), _best_prior(own)
        parts.append(own.join(values.rename({"weight": "total"}), "value"))
    arrays = Contexts.empty(segments, priors, most)
    if parts:
        kept = pl.concat(parts).sort("row", -pl.col("weight"), "item")
        kept = kept.with_columns(slot=pl.int_range(pl.len()).over("row"))
        kept = kept.filter(pl.col("slot") < COUNTED)
        rows, slots = kept["row"].to_numpy(), kept["slot"].to_numpy()
        arrays["items"][rows, slots], arrays["weights"][rows, slots] = kept["item"], kept["weight"]
        arrays["people"][rows, slots] = tags[kept["user"].to_numpy()]
        arrays["totals"][rows], arrays["times"][:] = kept["total"], end
    return arrays


def _heaviest(cells: pl.DataFrame, key: str, most: int) -> pl.DataFrame:
    totals = cells.group_by(key).agg(pl.col("weight").sum())
    return totals.sort(-pl.col("weight"), key).head(most)


def _best_prior(cells: pl.DataFrame) -> float:
    """Return the likeliest shape of a gamma prior on how a value changes an item's rate.

    A field whose values all like the same items gets a large one, and so changes nothing.
    """
    weight = pl.col("weight")
    counts = cells["weight"].to_numpy()
    expected = cells.select(weight.sum().over("value") * weight.sum().over("item")).to_numpy()[:, 0]
    (values, value_counts), (items, item_counts) = (
        _binned(cells.group_by(key).agg(weight.sum())["weight"].to_numpy())
        for key in ("value", "item")
    )
    everywhere = np.outer(values, items) / (total := counts.sum() + 1e-9)
    likelihoods = [
        (gammaln(counts + prior) - gammaln(prior) - counts * np.log(expected / total + prior)).sum()
        - prior * value_counts @ np.log1p(everywhere / prior) @ item_counts
        for prior in PRIORS
    ]
    return float(PRIORS[np.argmax(likelihoods)])


def _binned(totals: Floats) -> tuple[Floats, Floats]:
    """Return the mean and the number of the totals in each of some bins."""
    logs = np.log(totals + 1e-3)
    counts, sums = (np.histogram(logs, _BINS, weights=each)[0] for each in (None, totals))
    return sums / np.maximum(counts, 1), counts
