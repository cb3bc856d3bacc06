from collections import Counter

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tigon_offline.data.k_core import k_core


def plain_k_core(events, k):
    while True:
        users, items = Counter(u for u, _ in events), Counter(i for _, i in events)
        weak = next(((u, i) for u, i in events if min(users[u], items[i]) < k), None)
        if weak is None:
            return events
        events = [event for event in events if event != weak]


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), max_size=40), st.integers(0, 4))
@example([(0, 0), (0, 1), (1, 0), (1, 1), (2, 1), (2, 2), (3, 2), (3, 3)], 2)  # a chain unravels
def test_k_core_equals_removing_one_weak_event_at_a_time(events, k):
    users, items = np.array(events, dtype=np.int64).reshape(-1, 2).T
    kept = np.flatnonzero(k_core(users, items, k))
    assert [events[event] for event in kept] == plain_k_core(events, k)
