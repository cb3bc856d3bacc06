"""What the network and the texts say about each candidate."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from tigon_models.kernels.containers cimport position_of
from tigon_models.kernels.linear cimport add_scaled, dot, dots, prefetch
from tigon_models.ranking.candidates cimport LAST, RECENCIES, Candidates
from tigon_models.ranking.pipeline cimport Feature, repeat

import numpy as np

from tigon_models.counts.live import DISLIKES, IMPRESSIONS
from tigon_models.kinds import Kind

cdef float ENOUGH_DISLIKES = 2, ENOUGH_IMPRESSIONS = 20  # to show that a new item is not wanted
cdef int RATED_EVENTS = 200  # the newest
cdef int DISLIKE = Kind.DISLIKE, DISLIKED = DISLIKES, SHOWN = IMPRESSIONS


cdef inline const float* vector(Candidates table, int64_t row) except NULL nogil:
    return table.model.unit_vectors.row(table.scratch, row)


cdef inline float highest(const float* values, Py_ssize_t count, float least) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        least = max(least, values[i])
    return least


cdef class Cosine(Feature):
    """The dense head's logit: the cosine over the temperature."""

    names = ("cosine",)
    cdef float _temperature

    def __init__(self, model):
        self._temperature = model.manifest.network.temperature

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        add_scaled(out[0], table.cosines(), 1 / self._temperature, table.found.size)
        return 0


cdef class BeamScore(Feature):
    """Scoring what the beam missed would cost a second decoding, so it gets the beam's last."""

    names = ("generator",)

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t i
        for i in range(table.found.size):
            out[0][i] = table.log_probabilities[i] if i < table.generated else table.beam_floor
        return 0


cdef class NetworkView(Feature):
    """How sure the network is of an item, and how much it could know of it."""

    names = ("cosine_gap", "in_beam", "like_last_visit", "trained_events")
    cdef const float[::1] _trained

    def __init__(self, model):
        self._trained = np.log1p(model.bundle.array("trained_events"))

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t width = table.model.unit_vectors.width, i, row
        cdef const float* cosines = table.cosines()
        cdef float best = highest(cosines, table.found.size, -1)
        cdef float* visit = table.scratch.zeros(width)
        for i in range(table.recent_rows.shape[0]):
            add_scaled(visit, vector(table, table.recent_rows[i]), table.recency[LAST, i], width)
        for i in range(table.found.size):
            row = table.found.keys[i]
            out[0][i] = cosines[i] - best
            out[1][i] = i < table.generated
            out[2][i] = dot(visit, vector(table, row), width)
            out[3][i] = self._trained[row] if row < self._trained.shape[0] else 0
        return 0


cdef class TextLikeness(Feature):
    """Cosines with the texts of the recent items."""

    names = ("text_last", "text_recent", "text_older", "text_best")

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t width = table.model.texts.width, count = table.recent_rows.shape[0], i, span
        cdef float* recent = table.model.texts.stack(table.scratch, &table.recent_rows[0], count)
        cdef float* cosines = table.scratch.floats(count)
        cdef const float* text
        cdef const float* following = table.model.texts.row(table.scratch, table.found.keys[0])
        cdef float[3] sums
        for i in range(table.found.size):
            text = following
            if i + 1 < table.found.size:
                following = table.model.texts.row(table.scratch, table.found.keys[i + 1])
                prefetch(following, width)
            dots(text, recent, count, width, width, cosines)
            dots(cosines, &table.recency[0, 0], RECENCIES, count, count, sums)
            for span in range(RECENCIES):
                out[span][i] = sums[span]
            out[3][i] = highest(cosines, count, -INFINITY)
        return 0


cdef class NoEvents(Feature):
    """Marks the items that have no interest yet, and those of them that get no start by their
    text: they have none, or people have disliked or ignored them."""

    names = ("has_no_events", "has_no_start")

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t i, own, item
        cdef const float* text
        for i in range(table.found.size):
            out[0][i] = table.model.trends.times[table.by_item.keys[i] + 1] <= 0
        for i in range(table.events):
            own = position_of(&table.found, table.event_rows[i])
            if own >= 0:
                out[0][own] = 0
        for i in range(table.found.size):
            if out[0][i]:
                item = table.by_item.keys[i]
                text = table.model.texts.row(table.scratch, table.found.keys[i])
                out[1][i] = dot(text, text, table.model.texts.width) == 0 or (
                    table.model.rejections[item, DISLIKED] / ENOUGH_DISLIKES
                    + table.model.rejections[item, SHOWN] / ENOUGH_IMPRESSIONS
                ) >= 1
        return 0


cdef class Ratings(Feature):
    """All zero where a log has no dislikes and no ratings, so its re-ranker leaves them out."""

    names = ("item_rating", "dislike_share", "like_disliked", "like_disliked_best")
    cdef const float[::1] _ratings  # [items, then zero for any other]

    def __init__(self, model):
        self._ratings = model.bundle.array("ratings")

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t width = table.model.unit_vectors.width, count = 0, i
        cdef Py_ssize_t events = min(table.events, RATED_EVENTS), first = table.events - events
        cdef int64_t* rows = table.scratch.ints(events)
        for i in range(table.found.size):
            out[0][i] = self._ratings[min(table.by_item.keys[i], self._ratings.shape[0] - 1)]
        for i in range(first, table.events):
            rows[count] = table.event_rows[i]
            count += table.kinds[i] == DISLIKE
        if not count:
            return 0
        # Against all of the history, which likes and dislikes both resemble.
        cdef float* contrast = table.scratch.zeros(width)
        cdef float weight
        for i in range(first, table.events):
            weight = (table.kinds[i] == DISLIKE) / <float>count - 1 / <float>events
            add_scaled(contrast, vector(table, table.event_rows[i]), weight, width)
        cdef float* disliked = table.model.unit_vectors.stack(table.scratch, rows, count)
        cdef float* cosines = table.scratch.floats(count)
        repeat(out[1], table, count / <float>events)
        for i in range(table.found.size):
            out[2][i] = dot(contrast, vector(table, table.found.keys[i]), width)
            dots(vector(table, table.found.keys[i]), disliked, count, width, width, cosines)
            out[3][i] = highest(cosines, count, -INFINITY)
        return 0
