"""The counts of shows and of contexts, and one user's ignored items, against plain arithmetic."""

import numpy as np
import pytest

from tigon_models.counts.contexts import Contexts
from tigon_models.counts.events import NO_ITEM, WINDOW, CountedEvents
from tigon_models.counts.live import Counts
from tigon_models.counts.shows import CLICK, HALF_LIVES, Shows
from tigon_models.ranking.shown.ignored import MOST_LOOKS, Ignored
from tigon_models.shown import RELOAD_WINDOW, ShownList, encode_lists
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


def ignored(lists, last_events=(), now=NOW):
    events = sorted(dict(last_events).items(), key=lambda event: event[1])
    times = np.array([time for _, time in events], dtype=np.int64)
    return Ignored(encode_lists(lists), np.arange(len(times)), times, [e for e, _ in events], now)


def discounts(found, item_ids):
    count = len(item_ids)
    return found.discounted(np.zeros(count, np.float32), np.arange(count), item_ids, -1)


def looks(ages, last_events=()):
    lists = [ShownList(NOW - age, ["a", "b"], offset=2) for age in ages]
    return discounts(ignored(lists, last_events), ["a", "b", "c"])


def test_ignored_showings_add_up_by_position_and_halve_each_week():
    np.testing.assert_allclose(looks([7 * DAY, 14 * DAY]), [0.75 / 3**0.5, 0.75 / 2, 0], rtol=1e-5)


def test_reloads_are_one_showing_and_an_open_or_later_one_is_none():
    assert (
        looks([DAY - MINUTE, DAY, DAY - 4 * MINUTE, MINUTE, -DAY]).tolist() == looks([DAY]).tolist()
    )


def test_only_separate_lists_since_the_last_event_make_a_user_idle():
    lists = [ShownList(NOW - age, ["a"]) for age in (3 * DAY, 2 * DAY, DAY, DAY - MINUTE, MINUTE)]
    assert ignored(lists).idle_lists == 3
    assert ignored(lists, {"other": NOW - 2 * DAY}).idle_lists == 1


def test_an_event_clears_the_showings_before_it():
    cleared = looks([DAY, 2 * DAY], {"a": NOW - DAY, "b": NOW - DAY - 1})
    assert cleared.tolist() == [0, looks([DAY])[1], 0]


ODD_IDS = [
    "",
    "a",
    "a\0",
    '"',
    "\\",
    '\\"',
    '"],0\t',
    "Crème 🧴",
    "12345678",
    "123456789",
    "x" * 99,
]


@pytest.mark.parametrize("seed", range(20))
def test_encoded_lists_give_what_plain_arithmetic_does(seed):
    rng = np.random.default_rng(seed)

    def some_ids(count):
        return [ODD_IDS[each] for each in rng.permutation(len(ODD_IDS))[:count]]

    times = (NOW - rng.choice([-1, 0, 200, 400, DAY, DAY + 200, 9 * DAY], 8)).tolist()
    lists = [ShownList(time, some_ids(rng.integers(8)), rng.integers(20)) for time in times]
    events = dict(zip(some_ids(3), times, strict=False))
    expected = {item_id: [] for item_id in ODD_IDS}
    for time, item_ids, offset in sorted(lists, key=lambda each: each.timestamp):
        for position, item_id in enumerate(item_ids, offset + 1):
            own = expected[item_id]
            if events.get(item_id, 0) < time <= NOW and (
                not own or time - own[-1][0] > RELOAD_WINDOW
            ):
                kept = 0.5 ** ((NOW - time) / (7 * DAY)) * (NOW - time > RELOAD_WINDOW)
                own.append((time, kept / position**0.5))
    found = ignored(lists, events)
    totals = [min(sum(look for _, look in own), MOST_LOOKS) for own in expected.values()]
    np.testing.assert_allclose(discounts(found, ODD_IDS), totals, rtol=1e-5)
    _, showings, ages = found.read(ODD_IDS)
    assert showings.tolist() == [len(own) for own in expected.values()]
    assert ages.tolist() == [NOW - own[-1][0] if own else 0 for own in expected.values()]


def test_lists_that_are_cut_short_are_refused():
    text = encode_lists([ShownList(NOW, ["a", '\\"', "b"], 10)])
    for size in range(1, len(text)):
        with pytest.raises(ValueError, match="not in the form"):
            Ignored(text[:size], ITEMS[:0], ITEMS[:0], [], NOW)
