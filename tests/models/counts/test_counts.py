"""Trends and pairs, each against plain sums over the events."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.reference.counts import PlainPairs, admitted
from tigon_models.catalogue.item_indexes import NO_ROW, ItemIndexes
from tigon_models.counts import people, trends
from tigon_models.counts.events import ANONYMOUS, WINDOW, CountedEvents
from tigon_models.counts.live import Counts
from tigon_models.counts.pairs import Pairs
from tigon_models.counts.people import People
from tigon_models.counts.trends import HALF_LIVES, Timeline
from tigon_models.timestamps import DAY, HOUR
from tigon_offline.data.dataset import Log
from tigon_offline.data.stream import EventStream
from tigon_offline.export.timeline import build_timeline

ITEMS, START = 12, 1_700_000_000
ALL = np.arange(ITEMS)
AFTER, BEFORE, NEXT = range(3)


def random_log(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(1, 14, size=12)
    waits = [rng.choice([1, 600, HOUR, DAY], size=length) for length in lengths]
    return Log(
        pl.Series([str(user) for user in range(len(lengths))]),
        np.append(0, lengths.cumsum()),
        rng.integers(ITEMS - 1, size=lengths.sum()),  # the last item has no event
        START + np.concatenate([each.cumsum() for each in waits]),
        types=rng.integers(3, size=lengths.sum()),
        quantities=rng.choice(np.float32([1, 2, -1]), size=lengths.sum()),
        type_names=("view", "cart", "purchase"),
    )


def counted(log, seed, width=ITEMS):
    """Feed the events in a random order, and in parts of random sizes."""
    counts = Counts(Counts.empty(recent_width=width, half_life=DAY).__getitem__)
    counts.grow_to(ITEMS)
    (events,) = EventStream(log, list(map(str, ALL)), ALL, log.types).blocks()
    rng = np.random.default_rng(seed)
    for part in np.array_split(rng.permutation(len(events)), rng.integers(1, 9)):
        counts.add(events[part])
    return counts


def plain_trend(log, moment):
    sums = np.zeros((len(HALF_LIVES), ITEMS))
    for item, time in zip(log.items[~log.returns], log.timestamps[~log.returns], strict=True):
        if time <= moment:
            sums[:, item] += [0.5 ** ((moment - time) / life) for life in HALF_LIVES.values()]
    return sums


def plain_pairs(log, moment, several=True):
    """With `several`, only the pairs that more than one person made."""
    sums, people, log = defaultdict(float), defaultdict(set), log.keep(~log.returns)
    for later in range(len(log)):
        for distance in range(1, min(WINDOW, log.positions[later]) + 1):
            a, b = log.items[later - distance], log.items[later]
            if a != b:
                people[min(a, b), max(a, b)].add(log.users[later])
                weight = 0.8 ** (distance - 1) * 0.5 ** ((moment - log.timestamps[later]) / DAY)
                sums[a, b, AFTER] += weight
                sums[b, a, BEFORE] += weight
                sums[a, b, NEXT] += weight * (distance == 1)
    table = np.zeros((ITEMS, ITEMS, 3))
    for (a, b, kind), weight in sums.items():
        table[a, b, kind] = weight * (len(people[min(a, b), max(a, b)]) > 1 or not several)
    return table


def pair_table(counts):
    neighbours, weights = counts.recent_pairs.read(ALL, counts.trends.latest)
    table = np.zeros((ITEMS, ITEMS, 3))
    np.add.at(table, (ALL[:, None], neighbours), weights)
    return table


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_counts_are_the_plain_sums_however_the_events_arrive(seed):
    counts = counted(log := random_log(seed), seed)
    latest = log.timestamps[~log.returns].max()
    trend, expected = counts.trend(ALL, latest + 400 * DAY), plain_trend(log, latest)
    np.testing.assert_allclose(trend.counts, expected, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(trend.totals[:, 0], expected.sum(axis=1), rtol=1e-3)
    np.testing.assert_allclose(pair_table(counts), plain_pairs(log, latest), rtol=1e-3, atol=1e-4)
    kinds = [log.returns, *(~log.returns & (log.types == number) for number in (1, 2, 3))]
    assert counts.item_arrays()["type_counts"].T.tolist() == [
        np.bincount(log.items[kind], minlength=ITEMS).tolist() for kind in kinds
    ]


@settings(max_examples=25)
@given(st.integers(0, 10_000), st.integers(-1, 4 * DAY))
def test_the_timeline_reads_as_of_any_moment(seed, wait):
    log = random_log(seed)
    timeline = Timeline(build_timeline(log.items[~log.returns], log.timestamps[~log.returns]))
    trend, expected = timeline.read(ALL, START + wait), plain_trend(log, START + wait)
    np.testing.assert_allclose(trend.counts, expected, rtol=1e-3, atol=1e-6)
    np.testing.assert_allclose(trend.totals[:, 0], expected.sum(axis=1), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_the_leaders_are_the_top_of_a_full_sort(seed, monkeypatch):
    monkeypatch.setattr(trends, "LEADERS", 3)
    counts = counted(log := random_log(seed), seed)
    expected = plain_trend(log, counts.trends.latest)
    found = np.take_along_axis(expected, counts.trends.leaders(), axis=1)
    np.testing.assert_allclose(found, -np.sort(-expected)[:, :3], rtol=1e-3)


def test_a_narrow_table_keeps_each_items_strongest_pairs():
    log = random_log(0)
    counts = Counts(Counts.empty(recent_width=3, half_life=DAY).__getitem__)
    counts.grow_to(ITEMS)
    (events,) = EventStream(log, list(map(str, ALL)), ALL, log.types).blocks()
    counts.add(replace(events, people=np.full(len(events), ANONYMOUS)))
    found, expected = pair_table(counts), plain_pairs(log, counts.trends.latest, several=False)
    found, expected = found[:, :, :NEXT], expected[:, :, :NEXT]
    strongest = np.sort(expected.sum(axis=2))[:, -3:]
    np.testing.assert_allclose(np.sort(found.sum(axis=2))[:, -3:], strongest, rtol=1e-3, atol=1e-6)


def random_events(rng, count, longest_wait):
    return CountedEvents(
        items=rng.integers(ITEMS, size=count),
        timestamps=rng.integers(1, longest_wait, size=count).cumsum(),
        types=rng.integers(6, size=count),
        kinds=rng.integers(8, size=count, dtype=np.int8),
        people=rng.integers(5, size=count),
        earlier=rng.integers(-1, ITEMS, size=(count, WINDOW)),
        in_session=np.ones(count, np.bool_),
    )


@pytest.mark.parametrize("seed", range(10))
def test_a_narrow_live_table_forgets_as_the_plain_one_does(seed):
    rng = np.random.default_rng(seed)
    events, pairs, plain = (
        random_events(rng, 60, HOUR),
        Pairs(Pairs.empty(4, DAY)),
        PlainPairs(4, DAY),
    )
    pairs.grow_to(ITEMS)
    for part in np.array_split(rng.permutation(len(events)), 12):
        pairs.update(events[part])
        plain.update(events[part])
    for item, neighbours, weights in zip(ALL, *pairs.read(ALL, 3 * DAY), strict=True):
        found = {other: each for other, each in zip(neighbours, weights, strict=True) if each.any()}
        expected = plain.read(item, 3 * DAY)
        assert list(found) == list(expected)
        np.testing.assert_allclose([*found.values()], [*expected.values()], rtol=1e-4)


@pytest.mark.parametrize("longest_wait", [HOUR, 12 * HOUR, 2 * DAY])
def test_people_are_admitted_by_the_plain_rules(longest_wait, monkeypatch):
    monkeypatch.setattr(people, "BUSY_PEOPLE", 4)
    events, gate = random_events(np.random.default_rng(0), 600, longest_wait), People()
    gate.grow_to(ITEMS)
    found = [gate.admit(events[start : start + 50]) for start in range(0, 600, 50)]
    assert np.concatenate(found).tolist() == list(admitted(events, busy_people=4))


def test_an_event_on_an_item_that_has_no_room_is_refused():
    counts = Counts(Counts.empty().__getitem__)
    counts.grow_to(ITEMS - 1)
    events = random_events(np.random.default_rng(0), 100, HOUR)
    for update in (counts.update, counts.add, counts.recent_pairs.update):
        with pytest.raises(IndexError):
            update(events)


def test_an_item_keeps_its_index_through_moves_and_deletion():
    indexes = ItemIndexes({"a": 0, "b": 1})
    assert indexes.of_ids(["new", "b", "new"]).tolist() == [2, 1, 2]
    assert indexes.rows(np.array([2])).tolist() == [NO_ROW]
    indexes.move(["b", "new"], np.array([2, 3]))
    assert indexes.of_rows(np.array([0, 2, 3])).tolist() == [0, 1, 2]
    indexes.move(["b"], np.array([NO_ROW]))
    indexes.move(["newer"], np.array([2]))
    assert indexes.rows(indexes.of_ids(["b", "newer"])).tolist() == [NO_ROW, 2]
