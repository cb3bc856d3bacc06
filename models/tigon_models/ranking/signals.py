"""What the hybrid mode knows about each candidate."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tigon_models.arrays import Floats, Ints
from tigon_models.catalogue.growing import RowTable
from tigon_models.ranking.fusion import SIGNALS
from tigon_models.ranking.plan import Plan
from tigon_models.timestamps import DAY

VOTERS = 5  # the newest events of a history, whose neighbours and texts count
VOTE_WEIGHTS = (0.7 ** np.arange(VOTERS - 1, -1, -1)).astype(np.float32)
TREND_DAYS = np.array([[7.0], [30.0]], dtype=np.float32)  # an event's weight falls by e in each
DAYS_PER_ROW = 1 << 20  # a trend entry's key is row * DAYS_PER_ROW + day


class Signals:
    def __init__(self, arrays: Mapping[str, NDArray[Any]], texts: RowTable) -> None:
        self._texts = texts
        self._neighbours = arrays["neighbours"]  # [warm items, n], padded with -1 at affinity 0
        self._affinities = arrays["affinities"]
        self._tally = np.zeros(len(self._neighbours), dtype=np.float32)  # zero between queries
        self._log_counts = arrays["log_counts"]
        self._trend_keys = arrays["trend_keys"]  # sorted, after one that is below them all
        self._trends = arrays["trends"]  # [TREND_DAYS, entries], at the end of the entry's day
        self._last_day = int(arrays["last_day"])

    def of(self, plan: Plan, rows: Ints, logits: Floats, log_probabilities: Floats) -> Floats:
        """Return [signals, candidates], in the order of `fusion.SIGNALS`.

        The rows past those with a log-probability are cold, and get only the content signals.
        """
        warm_count = len(log_probabilities)
        signals = np.zeros((len(SIGNALS), len(rows)), dtype=np.float32)
        voters, warm = plan.rows[-VOTERS:], rows[:warm_count]
        votes = VOTE_WEIGHTS[-len(voters) :]
        signals[0] = logits
        taste = (votes / votes.sum()) @ self._texts.take(voters)
        signals[1] = self._texts.take(rows) @ taste
        if plan.limits.eligible[plan.seen].any():
            seen = np.sort(plan.seen)
            signals[2] = np.log2(1 + seen.searchsorted(rows, "right") - seen.searchsorted(rows))
        signals[3, :warm_count] = log_probabilities
        signals[4, :warm_count] = self._co_occurrence(voters, votes, warm)
        signals[5, :warm_count] = self._log_counts.take(warm)
        moment = int(plan.timestamps[-1]) if plan.now is None else plan.now
        signals[6:, :warm_count] = self._trend(warm, moment)
        return signals

    def _co_occurrence(self, voters: Ints, votes: Floats, rows: Ints) -> Floats:
        neighbours = self._neighbours.take(voters, axis=0, mode="clip").ravel()
        weights = votes * (voters < len(self._neighbours))
        affinities = self._affinities.take(voters, axis=0, mode="clip") * weights[:, None]
        np.add.at(self._tally, neighbours, affinities.ravel())
        totals: Floats = np.log(self._tally.take(rows) + 0.03)
        self._tally[neighbours] = 0
        return totals

    def _trend(self, rows: Ints, moment: int) -> Floats:
        """Count the training events of the days before a moment; past the log, as at its end."""
        keys = rows * DAYS_PER_ROW + min(moment // DAY, self._last_day + 1)
        entries = self._trend_keys.searchsorted(keys) - 1
        # Another item's entry seems so old that it adds nothing.
        ages = np.minimum(keys - self._trend_keys.take(entries) - 1, 500).astype(np.float32)
        trends: Floats = np.log(
            self._trends.take(entries, axis=1) * np.exp(-ages / TREND_DAYS) + 0.5
        )
        return trends
