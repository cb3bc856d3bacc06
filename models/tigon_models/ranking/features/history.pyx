"""What the user's own history says: about the user, and about each item in it."""

from libc.math cimport exp2f, expf, log1pf, log2f, logf, sqrtf
from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from tigon_models.kernels.containers cimport OrderedSet, add, position_of, reserve
from tigon_models.ranking.candidates cimport TYPES, Candidates
from tigon_models.ranking.pipeline cimport Feature, repeat

from tigon_models import timestamps
from tigon_models.counts import events
from tigon_models.kinds import Kind

cdef float HOUR = timestamps.HOUR, MONTH = timestamps.MONTH
cdef int SESSION_GAP = events.SESSION_GAP, PURCHASE = Kind.PURCHASE
cdef float SLOW = -log2f(0.9), FAST = -log2f(0.5)  # halvings for each visit
cdef int FRESH_EVENTS = 30  # the newest


cdef inline float log_age(int64_t seconds) noexcept nogil:
    return logf(max(seconds, 0) + 10)


cdef inline float halved(float times) noexcept nogil:
    return exp2f(-min(times, 60))


cdef inline bint is_liked(Candidates table, Py_ssize_t event) except -1 nogil:
    return table.liked[event] if table.liked.shape[0] else True


cdef class User(Feature):
    """The same for all candidates: these tell the scorer which other features to trust."""

    names = (
        "events", "visits", "last_visit_size", "repeat_share",
        "knows_now", "user_last_age", "user_last_gap", "user_first_age",
        "last_type_1", "last_type_2", "last_type_3",
        "predict_type_0", "predict_type_1", "predict_type_2", "predict_type_3",
    )

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t count = table.events, opening = count, i
        cdef int64_t last = table.timestamps[count - 1], visit = table.visits[count - 1], kind = 0
        cdef OrderedSet rows = OrderedSet(NULL, 0, 0, NULL)
        while opening and table.visits[opening - 1] == visit:
            opening -= 1
            kind = max(kind, table.types[opening])
        reserve(&rows, table.scratch, count)
        for i in range(count):
            add(&rows, table.scratch, table.event_rows[i])
        repeat(out[0], table, logf(count))
        repeat(out[1], table, logf(visit + 1))
        repeat(out[2], table, logf(count - opening))
        repeat(out[3], table, 1 - rows.size / <float>count)
        repeat(out[4], table, table.knows_now)
        repeat(out[5], table, log_age(table.moment - last))
        repeat(out[6], table, log_age(last - table.timestamps[opening - 1] if opening else 0))
        repeat(out[7], table, log_age(last - table.timestamps[0]))
        if 0 < kind < TYPES:
            repeat(out[7 + kind], table, 1)
        if 0 <= table.predict < TYPES:
            repeat(out[11 + table.predict], table, 1)
        return 0


cdef class OwnCounts(Feature):
    """How much of the history is each item. All zero for an item that it doesn't hold."""

    names = (
        "own_count", "own_visits_slow", "own_visits_fast", "own_hour", "own_month",
        "own_quantity_share", "own_value_share", "own_returns",
        "own_type_0", "own_type_1", "own_type_2", "own_type_3",
    )

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef float quantity = mean_given(table.quantities), value = mean_given(table.values)
        cdef float ago, age
        cdef Py_ssize_t event, i, column
        for event in range(table.events):
            i = position_of(&table.found, table.event_rows[event])
            if i >= 0 and table.kinds[event] > PURCHASE:  # returned, disliked or removed
                out[7][i] += 1
            elif i >= 0 and is_liked(table, event):
                ago = table.visits[table.events - 1] - table.visits[event]
                age = max(table.moment - table.timestamps[event], 0)
                out[0][i] += 1
                out[1][i] += halved(ago * SLOW)
                out[2][i] += halved(ago * FAST)
                out[3][i] += halved(age / HOUR)
                out[4][i] += halved(age / MONTH)
                out[5][i] += share(table.quantities[event], quantity) if quantity else 1
                out[6][i] += share(table.values[event], value) if value else 1
                if 0 <= table.types[event] < TYPES:
                    out[8 + table.types[event]][i] += 1
        for i in range(table.found.size):
            for column in range(8 + TYPES if out[0][i] or out[7][i] else 0):
                out[column][i] = log1pf(out[column][i])
        return 0


cdef float mean_given(const float[::1] amounts) except? -1 nogil:
    cdef double total = 0
    cdef Py_ssize_t count = 0, i
    for i in range(amounts.shape[0]):
        if amounts[i] > 0:
            total, count = total + amounts[i], count + 1
    return total / count if count else 0


cdef inline float share(float amount, float mean) noexcept nogil:
    """An amount against the user's mean. One that wasn't given counts as the mean."""
    return amount / mean if amount > 0 else 1


cdef struct Span:
    Py_ssize_t first, last, count  # an item's first and last events, and the liked ones
    bint exists


cdef class OwnTiming(Feature):
    """When the user came to each item, and whether it is due again."""

    names = (
        "own", "own_visit_share", "own_last_age", "own_first_age", "own_visits_since",
        "own_in_last_visit", "own_overdue", "own_on_time", "own_last_returned",
        "own_last_type_1", "own_last_type_2", "own_last_type_3",
    )

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Span* spans = <Span*>table.scratch.zeros(table.found.size * sizeof(Span) // 4)
        cdef int64_t visit = table.visits[table.events - 1], last_age, first_age
        cdef Py_ssize_t event, i
        cdef float interval
        for event in range(table.events):
            i = position_of(&table.found, table.event_rows[event])
            if i >= 0:
                spans[i].first = spans[i].first if spans[i].exists else event
                spans[i].last, spans[i].exists = event, True
                spans[i].count += is_liked(table, event)
        for i in range(table.found.size):
            if not spans[i].exists:
                continue
            event = spans[i].last
            last_age = max(table.moment - table.timestamps[event], 0)
            first_age = max(table.moment - table.timestamps[spans[i].first], 0)
            out[0][i] = 1
            out[1][i] = sqrtf(min(spans[i].count / <float>(visit + 1), 1))
            out[2][i], out[3][i] = log_age(last_age), log_age(first_age)
            out[4][i] = log1pf(visit - table.visits[event])
            out[5][i] = visit == table.visits[event]
            if spans[i].count > 1:
                interval = (first_age - last_age) / <float>(spans[i].count - 1)
                out[6][i] = logf((last_age + HOUR) / (interval + HOUR))
                out[7][i] = expf(-4 * out[6][i] * out[6][i])
            out[8][i] = table.kinds[event] > PURCHASE
            if 0 < table.types[event] < TYPES:
                out[8 + table.types[event]][i] = 1
        return 0


cdef class Freshness(Feature):
    """How new the user likes items to be, which matters most for news.

    An item is as old as its first event. The first three are the same for all candidates.
    """

    names = (
        "picked_age", "last_picked_age", "session_events", "item_since_last_event", "item_age_gap",
    )

    cdef int fill(self, Candidates table, float** out) except -1 nogil:
        cdef Py_ssize_t count = min(table.events, FRESH_EVENTS), session = 0, i
        cdef int64_t time = 0, picked = 0, later = table.moment, first
        cdef float age = 0, total = 0
        for i in range(table.events - count, table.events):
            time = table.timestamps[i]
            first = table.model.first_times[table.model.item_of_row[table.event_rows[i]]]
            picked = min(first, time)
            age = logf(time - picked + 60)
            total += age
        for i in range(table.events - 1, table.events - count - 1, -1):
            if later - table.timestamps[i] > SESSION_GAP:
                break
            session, later = session + 1, table.timestamps[i]
        repeat(out[0], table, total / count)
        repeat(out[1], table, age)
        repeat(out[2], table, log1pf(session))
        for i in range(table.found.size):
            first = min(table.model.first_times[table.by_item.keys[i]], table.moment)
            out[3][i], out[4][i] = first > time, logf(llabs(first - picked) + 60)
        return 0
