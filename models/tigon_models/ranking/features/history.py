"""What the user's own history says: about the user, and about each item in it."""

import math

import numpy as np

from tigon_models.arrays import Floats
from tigon_models.counts.events import COUNTED_TYPES
from tigon_models.kinds import is_interest
from tigon_models.ranking.candidates import Candidates
from tigon_models.ranking.features.base import Columns, Feature
from tigon_models.timestamps import DAY, HOUR

_TYPES = range(COUNTED_TYPES)
VISIT_RATES = -np.log2(np.array([[0.9], [0.5]], dtype=np.float32))  # halvings for each visit
TIME_RATES = 1 / np.array([[HOUR], [30 * DAY]], dtype=np.float32)


class User(Feature):
    """The same for all candidates: these tell the scorer which other features to trust."""

    names = (
        *("events", "visits", "last_visit_size", "repeat_share"),
        *("knows_now", "user_last_age", "user_last_gap", "user_first_age"),
        *(f"last_type_{number}" for number in _TYPES[1:]),
        *(f"predict_type_{number}" for number in _TYPES),
    )

    def __call__(self, table: Candidates) -> Columns:
        history, predict = table.request.history, table.request.predict
        times, events = history.timestamps, len(history.rows)
        opening = int(history.visits.searchsorted(last_visit := history.visits.item(-1)))
        last, last_type = times.item(-1), max(history.types[opening:].tolist())
        spans = history.moment - last, last - times.item(opening - 1), last - times.item(0)
        values = [
            *map(math.log, (events, last_visit + 1, events - opening)),
            1 - len(set(history.rows.tolist())) / events,
            history.now is not None,
            *(math.log(max(seconds, 0) + 10) for seconds in spans),
            *(last_type == number for number in _TYPES[1:]),
            *(predict == number for number in _TYPES),
        ]
        return np.array(values, dtype=np.float32)[:, None]


class UserAndItem(Feature):
    """All zero for an item that the history doesn't hold."""

    names = (
        *("own_count", "own_visits_slow", "own_visits_fast", "own_hour", "own_month"),
        *("own_quantity_share", "own_value_share", "own_returns"),
        *(f"own_type_{number}" for number in _TYPES),
        *("own", "own_visit_share", "own_last_age", "own_first_age", "own_visits_since"),
        *("own_in_last_visit", "own_overdue", "own_on_time", "own_last_returned"),
        *(f"own_last_type_{number}" for number in _TYPES[1:]),
    )

    def __call__(self, table: Candidates) -> Columns:
        history, size = table.request.history, len(table)
        if not np.count_nonzero(table.request.constraints.eligible.take(history.rows)):
            return np.zeros((len(self.names), 1))
        numbers = self.model.catalogue.numbers.of_rows(history.rows)
        positions = self.model.positions(numbers, table.numbers)
        if not len(events := positions.nonzero()[0]):
            return np.zeros((len(self.names), 1))
        # Each candidate's events, together and in time order.
        events = events[positions[events].argsort(kind="stable")]
        positions = positions[events]
        firsts = np.flatnonzero(np.diff(positions, prepend=0))
        lasts = np.append(firsts[1:], len(events)) - 1

        ago = (history.visits[-1] - history.visits[events]).astype(np.float32)
        ages = np.maximum(history.moment - history.timestamps[events], 0).astype(np.float32)
        types = history.types[events] == np.arange(COUNTED_TYPES)[:, None]
        returned = ~is_interest(history.kinds[events])  # or disliked, or removed
        liked = ~returned if history.liked is None else history.liked[events]
        shares = (
            _shares(each, len(numbers))[events] for each in (history.quantities, history.values)
        )
        each_event = [
            np.ones(len(events), np.float32),
            *np.exp2(-np.minimum(np.concatenate([ago * VISIT_RATES, ages * TIME_RATES]), 60)),
            *shares,
        ]
        weights = np.concatenate([np.array(each_event) * liked, [returned], types & liked])
        sums = np.add.reduceat(weights, firsts, axis=1)

        count, last_age, first_age = sums[0], ages[lasts], ages[firsts]
        interval = (first_age - last_age) / np.maximum(count - 1, 1)
        overdue = np.log((last_age + HOUR) / (interval + HOUR)) * (count > 1)
        columns = np.zeros((len(self.names), size), dtype=np.float32)
        columns[:, positions[firsts] - 1] = [
            *np.log1p(sums),
            np.ones(len(firsts)),
            np.sqrt(np.minimum(count / (history.visits[-1] + 1), 1)),
            np.log(last_age + 10),
            np.log(first_age + 10),
            np.log1p(ago[lasts]),
            ago[lasts] == 0,
            overdue,
            np.exp(-4 * overdue**2) * (count > 1),
            returned[lasts],
            *types[1:, lasts],
        ]
        return columns


def _shares(amounts: Floats | None, events: int) -> Floats:
    """Each event's amount against the user's mean. One that wasn't given counts as the mean."""
    if amounts is None or not (given := amounts > 0).any():
        return np.ones(events, dtype=np.float32)
    return np.where(given, amounts / amounts[given].mean(dtype=np.float64), 1).astype(np.float32)
