"""What all users' events say about an item, alone and beside the history's recent items."""

from libc.math cimport log1pf, logf, sqrtf
from libc.stdint cimport int64_t

from tigon_models.counts.pairs cimport AFTER, BEFORE, KINDS, NEXT, Pair, Pairs
from tigon_models.counts.trends cimport ALL_ITEMS, ALL_TIME, SPANS
from tigon_models.kernels.containers cimport position_of
from tigon_models.ranking.candidates cimport RECENCIES, TYPES, Candidates, Trend
from tigon_models.ranking.pipeline cimport Feature, repeat

import numpy as np

from tigon_models import timestamps
from tigon_models.counts import live
from tigon_models.counts.trends import HALF_LIVES

cdef int SHORT = 4  # so many of the half-lives are short
cdef int SHIFT_FIRST = list(HALF_LIVES).index("3h"), SHIFT_SPANS = 3
cdef int RETURNS = live.RETURNS, DISLIKES = live.DISLIKES
cdef float DAY = timestamps.DAY
cdef float SMOOTHING = 0.05  # of an event, which is about what one is worth after four half-lives
cdef float SHIFT_SMOOTHING = 2, APPROVAL_PRIOR = 3  # in events
# Training's leader is worth so many people, and half of that once the counts hold enough events.
cdef float PRIOR_PEOPLE = 4, ENOUGH_EVENTS = 200


cdef inline float all_events(Candidates table, int64_t item) except? -1 nogil:
    return table.model.trends.counts[item + 1, ALL_TIME]


cdef class Trends(Feature):
    """Decayed counts, beside the whole shop's."""

    names = tuple([f"{part}_{name}" for part in ("trend", "traffic") for name in HALF_LIVES])

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef const Trend* trends = table.trends()
        cdef Py_ssize_t span, i
        cdef float traffic
        for span in range(SPANS):
            traffic = logf(trends[table.found.size].counts[span] + 1)
            repeat(out[SPANS + span], table, traffic)
            for i in range(table.found.size):
                out[span][i] = logf(trends[i].counts[span] + SMOOTHING) - traffic
        return 0


cdef class Ages(Feature):
    """How old an item and the counts are. An item without events is as new as can be.

    `silence` is the events expected since its last one: many, if it stopped selling.
    """

    names = ("item_last_age", "item_first_age", "silence", "counts_age", "is_past")

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef const Trend* trends = table.trends()
        cdef int64_t as_of = table.moment if table.is_past else table.model.trends.times[0]
        cdef float first, last
        cdef Py_ssize_t i
        for i in range(table.found.size):
            first = max(as_of - table.model.first_times[table.by_item.keys[i]], 0)
            last = min(<float>trends[i].age, first)
            out[0][i], out[1][i] = logf(last + 60), logf(first + 60)
            out[2][i] = logf(1 + last * trends[i].counts[ALL_TIME] / (first - last + DAY))
        repeat(out[3], table, logf(max(table.moment - as_of, 0) + 60))
        repeat(out[4], table, table.is_past)
        return 0


cdef class TypeRates(Feature):
    """How much of an item's events are returns, and how much are of each rarer type."""

    names = ("return_rate", "type_1_rate", "type_2_rate", "type_3_rate")

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef const Trend* trends = table.trends()
        cdef Py_ssize_t i, kind
        cdef float count
        for i in range(table.found.size):
            for kind in range(TYPES):
                count = table.model.type_counts[table.by_item.keys[i], kind]
                out[kind][i] = sqrtf(min(count / (trends[i].counts[ALL_TIME] + 10), 1))
        return 0


cdef class SessionTrends(Feature):
    """People arrive at some items, and go on to others. These are the short trends of each."""

    names = tuple(
        [f"trend_{part}_{name}" for part in ("later", "first") for name in [*HALF_LIVES][:SHORT]]
    )

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        if table.is_past:  # they can't be read as of then
            return 0
        cdef const Trend* whole = table.trends()
        cdef int64_t latest = table.model.trends.times[0]
        cdef Py_ssize_t size = table.found.size, i, span
        cdef float[7] later, totals
        table.model.session_trends.read_one(ALL_ITEMS, latest, totals)
        for i in range(size):
            table.model.session_trends.read_one(table.by_item.keys[i], latest, later)
            for span in range(SHORT):
                out[span][i] = log_share(later[span], totals[span])
                out[SHORT + span][i] = log_share(
                    whole[i].counts[span] - later[span], whole[size].counts[span] - totals[span]
                )
        return 0


cdef inline float log_share(float count, float total) noexcept nogil:
    return logf((max(count, 0) + SMOOTHING) / (max(total, 0) + 1))


cdef class PredictedType(Feature):
    """How much of an item's events are of the type that the request asks about."""

    names = ("predicted_type_rate",)

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t i, item, kind
        cdef float events, typed
        for i in range(table.found.size if 0 <= table.predict < TYPES else 0):
            item = table.by_item.keys[i]
            typed = events = all_events(table, item)
            for kind in range(1, TYPES):
                typed -= table.model.type_counts[item, kind]
            if table.predict:
                typed = table.model.type_counts[item, table.predict]
            out[0][i] = logf((typed + 0.5) / (events + 2))
        return 0


cdef class Habits(Feature):
    """How often users came back to the item in the training log, and after how long."""

    names = ("repeat_rate", "repeat_interval")
    cdef const float[:, ::1] _habits  # [items, then one for any other; names]

    def __init__(self, model):
        self._habits = model.bundle.array("habits")

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t i, item
        for i in range(table.found.size):
            item = min(table.by_item.keys[i], self._habits.shape[0] - 1)
            out[0][i], out[1][i] = self._habits[item, 0], self._habits[item, 1]
        return 0


cdef class Approval(Feature):
    """The logarithm of the share of an item's events that are interest, and were not returned."""

    names = ("item_approval",)

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t i, item
        cdef float events, kept
        for i in range(table.found.size):
            item = table.by_item.keys[i]
            events = all_events(table, item)
            kept = max(events - table.model.type_counts[item, RETURNS], 0)
            events += table.model.rejections[item, DISLIKES]
            out[0][i] = logf((kept + APPROVAL_PRIOR) / (events + APPROVAL_PRIOR))
        return 0


cdef class FromPopularity(Feature):
    cdef const float[::1] _counts
    cdef float total, highest
    cdef int span  # of the half-life that best foretold the log's newest events

    def __init__(self, model):
        popularity = model.popularity
        self._counts, self.total, self.highest = (
            popularity.recent, popularity.total, popularity.highest
        )
        self.span = list(HALF_LIVES).index(model.manifest.hybrid.popular_half_life)

    cdef float in_training(self, int64_t item) except? -1 nogil:
        return self._counts[item] if item < self._counts.shape[0] else 0


cdef class Shift(FromPopularity):
    """The logarithm of an item's live share of the events over its share in training.

    It is the mean over three half-lives. A few events leave it near zero, and so do stale counts.
    """

    names = ("trend_shift",)

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        if table.is_past:
            return 0
        cdef const Trend* trends = table.trends()
        cdef Py_ssize_t i, span
        cdef float usual, ratio
        for i in range(table.found.size):
            usual, ratio = self.in_training(table.by_item.keys[i]) / self.total, 1
            for span in range(SHIFT_FIRST, SHIFT_FIRST + SHIFT_SPANS):
                ratio *= (trends[i].counts[span] + SHIFT_SMOOTHING) / (
                    trends[table.found.size].counts[span] * usual + SHIFT_SMOOTHING
                )
            out[0][i] = logf(ratio) / SHIFT_SPANS
        return 0


cdef class LivePopularity(FromPopularity):
    """The count at the half-life that best foretold the log's newest events.

    Training popularity is its prior, which decides where the counts are few or stale.
    """

    names = ("live_popularity",)

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef int64_t latest = table.model.trends.times[0]
        cdef float[7] counts
        cdef Py_ssize_t i, span
        cdef float count
        table.model.trends.read_one(ALL_ITEMS, latest, counts)
        cdef float prior = PRIOR_PEOPLE / (1 + counts[self.span] / ENOUGH_EVENTS) / self.highest
        for i in range(table.found.size):
            table.model.trends.read_one(table.by_item.keys[i], latest, counts)
            count = 0
            for span in range(SPANS - 1, self.span - 1, -1):
                count = counts[span] + 0.01 * count  # the longer counts break the ties
            out[0][i] = log1pf(count + prior * self.in_training(table.by_item.keys[i]))
        return 0


cdef class CoOccurrence(Feature):
    """How often a candidate has come just after, or before, the history's recent items.

    That is PCTM's log count of each kind, and the pair's share of the recent item's pairs: in the
    live table and the training log's, with the recent items weighed in three ways.
    """

    names = tuple(
        [
            f"{pairs}_{evidence}_{span}"
            for pairs in ("recent_pairs", "pairs")
            for evidence in ("after", "before", "next", "share")
            for span in ("last", "recent", "older")
        ]
    )

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t columns = (KINDS + 1) * RECENCIES, column, i
        if not table.is_past:  # the live table can't be read as of then
            add_evidence(table, table.model.recent_pairs, out)
        add_evidence(table, table.model.pairs, out + columns)
        for column in range(2 * columns):
            for i in range(table.found.size):
                out[column][i] = sqrtf(out[column][i])
        return 0


cdef int add_evidence(Candidates table, Pairs counted, float** out) except -1 nogil:
    cdef Pair* pairs = <Pair*>table.scratch.take(counted.width, sizeof(Pair))
    cdef float* shares = table.scratch.floats(counted.width)
    cdef Py_ssize_t recent, pair, kind, span, i
    cdef float evidence
    for recent in range(table.recent_rows.shape[0]):
        for pair in range(read_shares(table, counted, recent, pairs, shares)):
            i = position_of(&table.by_item, pairs[pair].item)
            for kind in range(KINDS + 1 if i >= 0 else 0):
                evidence = shares[pair] if kind == KINDS else log1p(pairs[pair].weights[kind])
                for span in range(RECENCIES):
                    out[kind * RECENCIES + span][i] += table.recency[span, recent] * evidence
    return 0


cdef inline float log1p(float count) noexcept nogil:
    """Several times as quick as the C library's."""
    return count if count < 1e-4 else logf(1 + count)


cdef Py_ssize_t read_shares(
    Candidates table, Pairs counted, Py_ssize_t recent, Pair* pairs, float* shares
) except -1 nogil:
    """Put out a recent item's pairs and each one's share of them, and return their number."""
    cdef int64_t item = table.model.item_of_row[table.recent_rows[recent]]
    cdef int64_t latest = table.model.trends.times[0]
    cdef Py_ssize_t count = counted.read_one(item, latest, counted.width, pairs), i
    cdef float total = 10
    for i in range(count):
        shares[i] = pairs[i].weights[AFTER] + pairs[i].weights[BEFORE] + pairs[i].weights[NEXT]
        total += shares[i]
    total = 1 / total
    for i in range(count):
        shares[i] *= total
    return count


def pair_shares(Candidates table not None):
    shares = np.zeros((table.recent_rows.shape[0], table.found.size), dtype=np.float32)
    cdef float[:, ::1] out = shares
    cdef Py_ssize_t recent, pair, i
    cdef Pairs counted
    cdef Pair* pairs
    cdef float* own
    for counted in (table.model.pairs, table.model.recent_pairs)[: 1 if table.is_past else 2]:
        pairs = <Pair*>table.scratch.take(counted.width, sizeof(Pair))
        own = table.scratch.floats(counted.width)
        for recent in range(out.shape[0]):
            for pair in range(read_shares(table, counted, recent, pairs, own)):
                i = position_of(&table.by_item, pairs[pair].item)
                if i >= 0:
                    out[recent, i] = max(out[recent, i], own[pair])
    return shares
