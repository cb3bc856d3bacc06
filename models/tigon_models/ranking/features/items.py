"""What all users' events say about an item."""

import math

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.counts.events import COUNTED_TYPES
from tigon_models.counts.live import DISLIKES, RETURNS
from tigon_models.counts.trends import HALF_LIVES, RATES, Trend
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.ranking.model import Model
from tigon_models.timestamps import DAY

_SPANS, _SHORT = len(HALF_LIVES), 4  # the half-lives, and the short ones
SMOOTHING = 0.05  # of an event, which is about what one is worth after four half-lives
SHIFT_SPANS = [list(HALF_LIVES).index(name) for name in ("3h", "1d", "7d")]
SHIFT_SMOOTHING, APPROVAL_PRIOR = 2.0, 3.0  # in events
# Training's leader is worth so many people, and half of that once the counts hold enough events.
PRIOR_PEOPLE, ENOUGH_EVENTS = 4.0, 200.0


class Trends(Feature):
    """Decayed counts, beside the whole shop's, and how old the counts are."""

    names = (
        *(f"trend_{name}" for name in HALF_LIVES),
        *(f"traffic_{name}" for name in HALF_LIVES),
        *("item_last_age", "item_first_age", "silence", "counts_age", "is_past"),
        "return_rate",
        *(f"type_{number}_rate" for number in range(1, COUNTED_TYPES)),
    )

    def __call__(self, table: Candidates) -> Columns:
        counts, moment = self.model.counts, table.request.history.moment
        trend, as_of = table.once(_trend, self.model), counts.as_of(moment)
        first_ages = np.maximum(as_of - counts.first_times(table.numbers), 0)
        # An item without events is as new as can be.
        ages = np.array([np.minimum(trend.ages, first_ages), first_ages], dtype=np.float32)
        traffic, events = np.log(trend.totals + 1), trend.counts[-1]
        columns = np.empty((len(self.names), len(table)), dtype=np.float32)
        shares, totals, rest = columns[:_SPANS], columns[_SPANS : 2 * _SPANS], columns[2 * _SPANS :]
        np.subtract(np.log(trend.counts + SMOOTHING), traffic, out=shares)
        totals[:] = traffic
        np.log(ages + 60, out=rest[:2])
        # `silence` is the events expected since its last one: many, if it stopped selling.
        np.log1p(ages[0] * events / (ages[1] - ages[0] + DAY), out=rest[2])
        rest[3], rest[4] = math.log(max(moment - as_of, 0) + 60), counts.is_past(moment)
        np.sqrt(np.minimum(counts.type_counts(table.numbers) / (events + 10), 1), out=rest[5:])
        return columns


class SessionTrends(Feature):
    """People arrive at some items, and go on to others. These are the short trends of each."""

    names = tuple(
        f"trend_{part}_{name}" for part in ("later", "first") for name in [*HALF_LIVES][:_SHORT]
    )

    def __call__(self, table: Candidates) -> Columns:
        counts = self.model.counts
        if counts.is_past(table.request.history.moment):  # they can't be read as of then
            return np.zeros((len(self.names), 1))
        whole, later = table.once(_trend, self.model), counts.session_trend(table.numbers)
        events, totals = (
            np.concatenate([part[:_SHORT], np.maximum(both[:_SHORT] - part[:_SHORT], 0)])
            for both, part in ((whole.counts, later.counts), (whole.totals, later.totals))
        )
        columns: Floats = np.log((events + SMOOTHING) / (totals + 1))
        return columns


def _trend(table: Candidates, model: Model) -> Trend:
    return model.counts.trend(table.numbers, table.request.history.moment)


class PredictedType(Feature):
    """How much of an item's events are of the type that the request asks about."""

    names = ("predicted_type_rate",)

    def __call__(self, table: Candidates) -> Columns:
        counts, predict = self.model.counts, table.request.predict
        if predict is None or predict >= COUNTED_TYPES:
            return [0]
        events, rarer = (
            counts.trends.read(table.numbers).counts[-1],
            counts.type_counts(table.numbers)[1:],
        )
        typed = rarer[predict - 1] if predict else events - rarer.sum(axis=0)
        return [np.log((typed + 0.5) / (events + 2))]


class Habits(Feature):
    """How often users came back to the item in the training log, and after how long."""

    names = ("repeat_rate", "repeat_interval")

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._habits = model.bundle.array("habits")  # [items, then one for any other; names]

    def __call__(self, table: Candidates) -> Columns:
        return self._habits.take(table.numbers, axis=0, mode="clip").T


class Shift(Feature):
    """The logarithm of an item's live share of the events over its share in training.

    It is the mean over three half-lives. A few events leave it near zero, and so do stale counts.
    """

    names = ("trend_shift",)

    def __call__(self, table: Candidates) -> Columns:
        model = self.model
        if model.counts.is_past(table.request.history.moment):
            return [0]
        trend = table.once(_trend, model)
        usual = model.popularity.of(table.numbers) / np.float32(model.popularity.total)
        counts, expected = trend.counts[SHIFT_SPANS], trend.totals[SHIFT_SPANS] * usual
        return [np.log((counts + SHIFT_SMOOTHING) / (expected + SHIFT_SMOOTHING)).mean(axis=0)]


class Approval(Feature):
    """The logarithm of the share of an item's events that are interest, and were not returned."""

    names = ("item_approval",)

    def __call__(self, table: Candidates) -> Columns:
        counts, items = self.model.counts, table.numbers
        events = counts.trends.read(items).counts[-1]
        kept = np.maximum(events - counts.type_counts(items)[RETURNS], 0)
        dislikes = counts.rejections(items)[DISLIKES]
        return [np.log((kept + APPROVAL_PRIOR) / (events + dislikes + APPROVAL_PRIOR))]


class LivePopularity(Feature):
    """The count at the half-life that best foretold the log's newest events.

    Training popularity is its prior, which decides where the counts are few or stale.
    """

    names = ("live_popularity",)

    def __call__(self, table: Candidates) -> Columns:
        model, popularity = self.model, self.model.popularity
        half_life = list(HALF_LIVES).index(model.manifest.hybrid.popular_half_life)
        trend = model.counts.trends.read(table.numbers)
        # Where little is recent, the longer counts break the ties.
        counts = 0.01 ** np.arange(len(RATES) - half_life) @ trend.counts[half_life:]
        prior = PRIOR_PEOPLE / (1 + trend.totals[half_life] / ENOUGH_EVENTS)
        return [np.log1p(counts + prior * popularity.of(table.numbers) / popularity.highest)]
