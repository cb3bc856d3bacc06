from collections import Counter
from itertools import chain, permutations

import numpy as np
import polars as pl

from tests.support.planted import START
from tigon_models.timestamps import DAY, MINUTE
from tigon_offline.data import baskets
from tigon_offline.data.baskets import SIZE_POWER, count_basket_pairs, find_baskets
from tigon_offline.data.reading.load import read_dataset


def read(rows):
    columns = ["user_id", "item_id", "timestamp", "event_type"]
    dataset, _ = read_dataset(pl.DataFrame(rows, columns, orient="row"), None)
    item_ids = dataset.catalogue.item_ids.to_list()
    found = find_baskets(dataset.log, len(item_ids))
    groups = [{item_ids[each] for each in found.items(b)} for b in range(len(found.sizes))]
    return found, groups, item_ids


def test_a_pause_of_over_half_an_hour_ends_a_session():
    minutes = {"a": 0, "b": 29, "c": 58, "d": 90}
    found, groups, _ = read([(1, it, START + at * MINUTE, "view") for it, at in minutes.items()])
    assert found.are_sessions
    assert groups == [{"a", "b", "c"}, {"d"}]


def test_views_beside_orders_are_no_baskets():
    visit = [("rival", 0, "view"), ("a", 1, "view"), ("a", 2, "purchase"), ("b", 2, "purchase")]
    rows = [(u, it, START + u * DAY + at * MINUTE, k) for u in range(60) for it, at, k in visit]
    found, groups, _ = read(rows)
    assert not found.are_sessions
    assert groups == [{"a", "b"}] * 60


def test_what_is_bought_within_a_day_joins_the_basket():
    hours = {"printer": 0, "ink": 1, "cable": 20, "milk": 30, "paper": 900}
    rows = [(u, it, START + at * 60 * MINUTE, "buy") for u in range(60) for it, at in hours.items()]
    _, groups, _ = read(rows)
    assert groups == [{"printer", "ink", "cable"}] * 60 + [{"milk"}] * 60 + [{"paper"}] * 60


def test_pairs_counted_in_parts_equal_a_plain_count(monkeypatch):
    monkeypatch.setattr(baskets, "PAIRS_AT_ONCE", 100)
    rng = np.random.default_rng(0)
    orders = [rng.choice(20, rng.integers(1, 7), replace=False) for _ in range(120)]
    found, groups, item_ids = read(
        [(n, f"i{it}", START + n * MINUTE, "buy") for n, order in enumerate(orders) for it in order]
    )
    expected = Counter()
    for group in groups:
        for pair in permutations(group, 2):
            expected[pair] += (2 / len(group)) ** SIZE_POWER

    arrays = count_basket_pairs(found, width=20)
    owners = np.repeat(item_ids, np.diff(arrays["offsets"]))
    pairs = list(zip(owners, np.take(item_ids, arrays["neighbours"]), strict=True))
    assert sorted(pairs) == sorted(expected)
    np.testing.assert_allclose(arrays["counts"][:, 0], [expected[p] for p in pairs], rtol=1e-5)

    strongest = count_basket_pairs(found, width=3)
    rows = np.split(arrays["counts"].sum(axis=1), arrays["offsets"][1:-1])
    np.testing.assert_allclose(
        strongest["counts"].sum(axis=1), [*chain(*(np.sort(each)[:-4:-1] for each in rows))]
    )
