"""A request with an offset continues the list that its user was given."""

import random
from collections import Counter

import pytest

from tests.released.release import first_release
from tests.support.planted import listed, store
from tests.support.shop import LATER, MODES, PRINTER, event
from tigon_models.catalogue.items import ItemRecord
from tigon_models.timestamps import MINUTE

PINNED = "alder-plus-printer"
CAPPED = {"max_per": {"brand": 9}, "max_seen": 1, "exclude_seen": False}
SHAPES = [
    {},
    CAPPED,
    CAPPED | {"diversity": 0.4, "explain": True},
    CAPPED | {"mode": "dense", "filter": {"in_stock": True}},
    {"max_per": {"categories": 2}, "new_item_share": {"max": 0.5}},
    CAPPED | {"pin": [{"item_id": PINNED, "position": 7}]},
]


def page(worker, offset=0, seconds=60, user_id="ann", k=5, **fields):
    return worker.recommend(user_id=user_id, k=k, offset=offset, now=LATER + seconds, **fields)


def test_pages_repeat_nothing_and_keep_their_caps_whatever_comes_between(open_worker, tmp_path):
    models = first_release().unpack_models(tmp_path / "models")
    # The last has another model of the same catalogue, as after a swap.
    workers = [open_worker(models / name) for name in ("tigon", "tigon", "dense-indexed")]
    item_ids = workers[0].ranker.catalogue.listed_ids()
    groups = {item_id: f"g{n // 3}" for n, item_id in enumerate(item_ids[:60])}
    for worker in workers:
        records = [
            ItemRecord(item_id=it, attributes={"item_group_id": groups[it]}) for it in groups
        ]
        store(worker.ranker, *records)
    chance, naive_repeats = random.Random(0), 0
    for number in range(30):
        user_id, rules = f"u{number}", SHAPES[number % len(SHAPES)] | {"include_attributes": True}
        own = chance.sample(sorted(set(item_ids) - {PINNED}), chance.randrange(6))
        workers[0].record([event(user_id, item_id, n) for n, item_id in enumerate(own)])
        seconds, k, pages = 60, chance.choice([4, 5, 8]), {}
        history = [(item_id, LATER + n) for n, item_id in enumerate(own)]
        for offset in [0, *(k * chance.randint(1, 3) for _ in range(5))]:
            worker = chance.choice(workers)
            items = page(worker, offset, seconds, user_id, k, **rules).items
            assert pages.setdefault(offset, items) == items
            if offset:
                naive = worker.recommend(history, k, offset=offset, now=LATER + seconds, **rules)
                naive_repeats += len(set(listed(naive)) & {it.item_id for it in pages[0]})
            if items and chance.random() < 0.6:
                history.append((clicked := chance.choice(items).item_id, LATER + seconds))
                chance.choice(workers).record([event(user_id, clicked, seconds)])
            seconds += chance.choice([0, 1, 29 * MINUTE])
        given = [item for items in pages.values() for item in items]
        assert len(pages[0]) == k < len(given)
        assert len({item.item_id for item in given}) == len(given)
        assert max(Counter(groups.get(it.item_id, it.item_id) for it in given).values()) == 1
        assert sum(item.item_id in own for item in given) <= rules.get("max_seen", len(own))
        for name, most in rules.get("max_per", {}).items():
            assert max(Counter(str(item.attributes[name]) for item in given).values()) <= most
        if "pin" in rules and (held := pages.get(6 // k * k)):
            assert held[6 % k].item_id == PINNED
    assert naive_repeats > 20  # so these steps do disturb pages that nobody remembers


@pytest.mark.parametrize("open_worker", ["sqlite"], indirect=True)
def test_with_nothing_between_them_pages_are_slices_of_one_list(open_worker):
    worker = open_worker()
    worker.record([event("ann")])
    for fields in ({}, CAPPED, {"diversity": 0.5}, *({"mode": mode} for mode in MODES)):
        whole = page(worker, k=24, shown=False, **fields).items
        pages = [page(worker, offset, k=8, **fields).items for offset in (0, 8, 16)]
        assert [item for items in pages for item in items] == whole, fields


@pytest.mark.parametrize("open_worker", ["sqlite", "cluster"], indirect=True)
def test_a_hidden_deleted_or_disliked_item_leaves_its_page_at_once(open_worker):
    first, worker = open_worker(), open_worker()
    worker.record([event("ann")])
    before, second = listed(page(first)), listed(page(worker, 5))
    hidden, deleted, disliked, clicked, kept = second
    store(worker.ranker, ItemRecord(item_id=hidden, hidden=True))
    store(worker.ranker, ItemRecord(item_id=deleted, deleted=True))
    worker.record([event("ann", disliked, 60, event_type="dislike"), event("ann", clicked, 60)])
    again = listed(page(worker, 5))
    assert again[3:] == [clicked, kept]
    assert len({*before, *second, *again}) == 13
    assert listed(page(worker, 5)) == again
    assert {*before, *second, *again}.isdisjoint(listed(page(worker, 10, k=50)))


@pytest.mark.parametrize("open_worker", ["sqlite"], indirect=True)
def test_only_a_recent_list_of_the_same_placement_and_rules_is_continued(open_worker):
    worker = open_worker()
    worker.record([event("ann")])
    rules = {"placement": "home", "filter": {"in_stock": True, "price": {"gt": 0}}}
    given = listed(page(worker, k=10, **rules))
    worker.record([event("ann", item_id, 60) for item_id in given[1:5]])

    def is_continued(seconds=61, **changes):
        return listed(page(worker, 1, seconds, k=9, shown=False, **rules | changes)) == given[1:]

    assert is_continued(60 + 30 * MINUTE - 1, filter={"price": {"gt": 0}, "in_stock": True})
    assert not is_continued(60 + 30 * MINUTE)
    assert not is_continued(placement="cart")
    assert not is_continued(filter={"in_stock": True})
    assert not is_continued(user_id="bo")
    assert listed(page(worker, 0, 61, k=10, shown=False, **rules)) != given
    assert is_continued()  # a preview is not a list that she got
    page(worker, 0, 61, **rules)
    assert not is_continued()


def test_similar_and_together_continue_too(open_worker):
    first, worker = open_worker(), open_worker()
    fields = {"user_id": "ann", "now": LATER, "exclude_seen": True}
    for route, about in (("similar", PRINTER), ("together", [PRINTER])):
        whole = listed(getattr(first, route)(about, 10, shown=False, **fields))
        assert listed(getattr(first, route)(about, 5, **fields)) == whole[:5]
        worker.record([event("ann", item_id) for item_id in whole[:3]])
        following = listed(getattr(worker, route)(about, 40, offset=5, **fields))
        assert set(whole[5:]) <= set(following)
        assert set(whole[:5]).isdisjoint(following)
