"""The counts of shows and of contexts, and one user's ignored items, against plain arithmetic."""

import numpy as np
import pytest

from tigon_models.counts.contexts import Contexts
from tigon_models.counts.events import NO_ITEM, WINDOW, CountedEvents
from tigon_models.counts.live import Counts
from tigon_models.counts.shows import CLICK, HALF_LIVES, Shows
from tigon_models.query import ShownList
from tigon_models.ranking.shown.ignored import Ignored
from tigon_models.timestamps import DAY, HOUR, MINUTE

NOW, ITEMS = 1_750_000_000, np.arange(4)


def add(shows, *rows):
    """Each row is an item, a person, seconds from NOW and a position in a list of four."""
    items, people, seconds, positions = np.array(rows).T
    shows.add(items, people, NOW + seconds, positions, np.full(len(rows), 4))
    return shows


def slowest(shows, measure):
    return shows.read(ITEMS)[0][measure, -1]


def test_shows_count_by_position_and_fade_whatever_their_order():
    rng = np.random.default_rng(0)
    rows = [(rng.integers(4), n + 1, rng.integers(DAY), rng.integers(4)) for n in range(200)]
    items, _, seconds, positions = np.array(rows).T
    (looks, shares, _), totals = add(Shows(Shows.empty(1.0)), *rows).read(ITEMS)
    for span, half_life in enumerate(HALF_LIVES.values()):
        plain = np.bincount(items, 2 ** ((seconds - seconds.max()) / half_life) / (positions + 1))
        np.testing.assert_allclose(looks[span], plain, rtol=1e-4)
        np.testing.assert_allclose(shares[span], plain * 12 / 25, rtol=1e-4)
        np.testing.assert_allclose(totals[0, span], plain.sum(), rtol=1e-4)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("person", "wait", "clicks"),
    [(1, 0, 1), (1, 30 * MINUTE, 1), (1, HOUR, 0), (1, -1, 0), (2, 9, 0)],
)
def test_a_click_joins_its_own_list_whichever_arrives_first(order, person, wait, clicks):
    shows = add(Shows(Shows.empty()), *[(0, 1, 0, 0), (0, person, wait, CLICK)][::order])
    assert slowest(shows, 2)[0] == pytest.approx(clicks)


def test_one_person_moves_no_click_rate():
    rows = [(0, 1, hour * HOUR, at) for hour in range(50) for at in (0, CLICK)]
    shows = add(Shows(Shows.empty()), *rows, *[(1, 1, hour * HOUR, 0) for hour in range(50)])
    assert not shows.click_lifts(ITEMS, np.ones(5, np.int64)).any()


def test_a_new_item_starts_ahead_and_sinks_as_it_is_ignored():
    rows = [(0, person, 0, 0) for person in range(1, 301)]
    rows += [(0, person, 9, CLICK) for person in range(1, 31)]
    rows += [
        (item, person, 0, 0) for item, most in ((2, 10), (3, 200)) for person in range(1, most)
    ]
    has_events = np.array([1, 1, 0, 0, 0])
    liked, unshown, tried, ignored = add(Shows(Shows.empty()), *rows).click_lifts(ITEMS, has_events)
    assert unshown > tried > 0 > ignored
    assert liked > 0


def counts_of(*events, counts=None):
    """Each event is an item, a person and a country."""
    counts = counts or Counts(Counts.empty().__getitem__)
    counts.grow_to(4)
    items, people, countries = zip(*events, strict=True)
    size = len(items)
    counts.update(
        CountedEvents(
            items=np.array(items),
            timestamps=np.full(size, NOW),
            types=np.zeros(size, np.int64),
            kinds=np.zeros(size, np.int8),
            people=np.array(people),
            earlier=np.full((size, WINDOW), NO_ITEM),
            in_session=np.zeros(size, np.bool_),
            contexts=np.array([{"country": each} for each in countries]),
        )
    )
    return counts


def lifts(counts, country):
    return counts.contexts.lifts({"country": country}, ITEMS, counts.trends)[0]


def test_one_user_makes_no_trend_in_a_context_but_two_do():
    crowd = [(0, person, "de") for person in range(10, 60)]
    counts = counts_of(*crowd, *[(item, 1, "is") for item in (1, 2) * 100])
    assert not lifts(counts, "is").any()
    lift = lifts(counts_of((1, 2, "is"), counts=counts), "is")
    assert lift[1] > 1 > 0 >= lift[2] > lift[0]


def test_made_up_values_push_out_no_counted_one():
    counts = Counts((Counts.empty() | {"contexts": Contexts.empty(most=3)}).__getitem__)
    counts_of((0, 1, "de"), (0, 2, "de"), *[(1, 3, str(n)) for n in range(50)], counts=counts)
    counts_of((2, 1, "fr"), (2, 2, "fr"), counts=counts)
    assert len(counts.contexts.arrays()["totals"]) == 3
    assert [counts.contexts.leaders({"country": c})[0].tolist() for c in ("de", "fr")] == [[0], [2]]


def test_a_snapshot_carries_shows_and_contexts_to_other_item_indexes():
    counts, other = counts_of((0, 1, "de"), (0, 2, "de")), Counts(Counts.empty().__getitem__)
    add(counts.shows, (1, 7, 0, 0))
    other.grow_to(4)
    other.put(counts.take(ITEMS), ITEMS[::-1].copy())
    counts_of((2, 7, "fr"), counts=other)  # the click comes after the snapshot
    assert slowest(other.shows, 0).tolist() == slowest(other.shows, 2).tolist() == [0, 0, 1, 0]
    assert other.contexts.leaders({"country": "de"})[0].tolist() == [3]


def looks(ages, last_events=()):
    lists = [ShownList(NOW - age, ["a", "b"], offset=2) for age in ages]
    return Ignored(lists, dict(last_events), NOW).discounts(np.arange(3), ["a", "b", "c"])


def test_ignored_showings_add_up_by_position_and_halve_each_week():
    np.testing.assert_allclose(looks([7 * DAY, 14 * DAY]), [0.75 / 3**0.5, 0.75 / 2, 0], rtol=1e-5)


def test_reloads_are_one_showing_and_an_open_or_later_one_is_none():
    assert (
        looks([DAY - MINUTE, DAY, DAY - 4 * MINUTE, MINUTE, -DAY]).tolist() == looks([DAY]).tolist()
    )


def test_only_separate_lists_since_the_last_event_make_a_user_idle():
    lists = [ShownList(NOW - age, ["a"]) for age in (3 * DAY, 2 * DAY, DAY, DAY - MINUTE, MINUTE)]
    assert Ignored(lists, {}, NOW).idle_lists == 3
    assert Ignored(lists, {"other": NOW - 2 * DAY}, NOW).idle_lists == 1


def test_an_event_clears_the_showings_before_it():
    cleared = looks([DAY, 2 * DAY], {"a": NOW - DAY, "b": NOW - DAY - 1})
    assert cleared.tolist() == [0, looks([DAY])[1], 0]
