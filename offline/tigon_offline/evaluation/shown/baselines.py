"""Simple ways to order a shown list, from strictly earlier events and lists."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tigon_models.arrays import Ints
from tigon_models.timestamps import DAY, HOUR, MINUTE
from tigon_offline.data.shown import ShownLog

AS_GIVEN, OWN_FIRST = "as given", "own newest items, then as given"
HALF_LIVES = {"15 minutes": 15 * MINUTE, "1 hour": HOUR, "6 hours": 6 * HOUR, "7 days": 7 * DAY}
PRIOR_SHOWS = 10  # at the mean click rate
_TIME_BITS = 34


def baseline_orders(shown: ShownLog, chosen: Ints) -> dict[str, list[list[str]]]:
    """Return each baseline's order of each chosen list. Ties stay as given."""
    log, shows = shown.dataset.log.interest(), shown.shows
    asked = shows.filter(pl.col("list").is_in(chosen))
    item_ids = shows["item_ids"].rank("dense").cast(pl.Int64)  # the catalogue may lack some
    numbered = shows.with_columns(number=item_ids)
    clicks = numbered.drop_nulls("clicked_at")
    numbers, now = numbered["number"].to_numpy()[asked["show"]], asked["timestamp"].to_numpy()
    mean = (clicks["clicked_at"] < now.min()).sum() / max((shows["timestamp"] < now.min()).sum(), 1)
    scores = {AS_GIVEN: np.zeros(len(asked)), OWN_FIRST: _last_event(shown, asked)}
    for name, half_life in HALF_LIVES.items():
        seen, clicked = (
            decayed_counts(
                each["number"].to_numpy(), each[time].to_numpy(), numbers, now, half_life
            )
            for each, time in ((numbered, "timestamp"), (clicks, "clicked_at"))
        )
        scores[f"click rate, {name}"] = (clicked + PRIOR_SHOWS * mean) / (seen + PRIOR_SHOWS)
        scores[f"trending, {name}"] = decayed_counts(
            log.items, log.timestamps, asked["item"].to_numpy(), now, half_life
        )
    by_score = pl.col("item_ids").sort_by("score", descending=True, maintain_order=True)
    groups = {
        name: asked.with_columns(score=values).group_by("list", maintain_order=True)
        for name, values in scores.items()
    }
    return {name: each.agg(by_score)["item_ids"].to_list() for name, each in groups.items()}


def decayed_counts(
    items: Ints, times: Ints, asked: Ints, moments: Ints, half_life: float
) -> NDArray[np.float64]:
    """Return each asked item's count of strictly earlier events, as of its moment."""
    keys = np.append(-2 << _TIME_BITS, np.sort((items << _TIME_BITS) + times))
    items, times = keys >> _TIME_BITS, keys & (1 << _TIME_BITS) - 1
    # A running sum in log space. An item starts so late that the last one has faded.
    waits = np.minimum(np.diff(times, prepend=0) / half_life, 64)
    halvings = np.where(np.diff(items, prepend=-3) > 0, 64, waits).cumsum()
    counts = np.exp2(np.logaddexp2.accumulate(halvings) - halvings)
    last = keys.searchsorted((asked << _TIME_BITS) + moments) - 1
    decays = np.exp2(-np.maximum(moments - times[last], 0) / half_life)
    return np.asarray(counts[last] * decays * (items[last] == asked))


def _last_event(shown: ShownLog, asked: pl.DataFrame) -> NDArray[np.float64]:
    """Return the place in the log of the user's last earlier interest in each item, or -1."""
    log = shown.dataset.log
    events = pl.DataFrame({"user": log.users, "item": log.items, "timestamp": log.timestamps})
    events = events.with_row_index("event").filter(log.is_interest)
    found = asked.join_asof(
        events.sort("timestamp", maintain_order=True),
        on="timestamp",
        by=["user", "item"],
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return found["event"].cast(pl.Float64).fill_null(-1).to_numpy()
