"""An event that quotes no list is credited to the newest one that showed its item."""

import pytest

from tests.support.planted import listed
from tests.support.shop import INK, LATER, PRINTER, event
from tigon_models.timestamps import DAY, MINUTE

MEASURES = "clicks", "carts", "purchases", "orders", "value"


def show(worker, placement, seconds=0, user_id="ann", items=(INK,), **fields):
    answer = worker.recommend(
        user_id=user_id, candidates=list(items), now=LATER + seconds, placement=placement,
        exclude_seen=False, **fields,
    )  # fmt: skip
    assert sorted(listed(answer)) == sorted(items)
    return answer.recommendation_id


def bought(user_id, seconds, value=30, item_id=INK, **fields):
    return event(user_id, item_id, seconds, event_type="purchase", value=value, **fields)


def earned(worker):
    rows = worker.results()["results"]
    found = {row["placement"]: {name: row[name] for name in MEASURES if row[name]} for row in rows}
    return {placement: sums for placement, sums in found.items() if sums}


@pytest.mark.parametrize("open_worker", ["sqlite", "redis", "cluster"], indirect=True)
def test_a_click_just_after_its_list_and_a_purchase_after_a_login_are_credited(open_worker):
    serving, recording = open_worker(), open_worker()
    for number in range(5):
        show(serving, "home", user_id=f"clicker-{number}")
        recording.record([event(f"clicker-{number}", INK)])
        show(serving, "cart", user_id=f"cookie-{number}")
        recording.merge_user(f"account-{number}", f"cookie-{number}")
        recording.record([bought(f"account-{number}", DAY)])
    assert earned(recording) == {
        "home": {"clicks": 5},
        "cart": {"purchases": 5, "orders": 5, "value": 150},
    }


def test_the_newest_list_before_an_event_wins_unless_another_is_quoted(open_worker):
    worker = open_worker()
    quoted = show(worker, "quoted", 0)
    show(worker, "older", 10)
    show(worker, "newest", 20)
    show(worker, "without-it", 25, items=[PRINTER])
    show(worker, "preview", 26, shown=False)
    show(worker, "other-user", 27, user_id="bo")
    show(worker, "later", 31)
    worker.record([event("ann", INK, 30), event("ann", INK, 29, recommendation_id=quoted)])
    assert earned(worker) == {"newest": {"clicks": 1}, "quoted": {"clicks": 1}}
    show(worker, "older", 40)  # a reload
    worker.record([event("ann", INK, 41), event("ann", INK, 11)])
    assert earned(worker)["older"] == {"clicks": 2}


def test_each_kind_of_event_has_its_window(open_worker):
    worker = open_worker()
    show(worker, "home")
    for kind, window in (("view", 30 * MINUTE), ("add_to_cart", DAY), ("purchase", 7 * DAY)):
        worker.record([event("ann", INK, at, event_type=kind) for at in (-1, window, window + 1)])
    assert earned(worker) == {"home": {"clicks": 1, "carts": 1, "purchases": 1, "orders": 1}}


def test_nothing_is_credited_twice_and_a_return_finds_its_purchases_list(open_worker):
    worker = open_worker()
    show(worker, "home", items=[INK, PRINTER])
    lines = [bought("ann", 60, order_id="A1"), bought("ann", 60, 100, PRINTER, order_id="A1")]
    for line in lines:
        worker.record([line])
    show(worker, "cart", 30)  # by now, a resend would be joined to another list
    assert worker.record(lines).duplicates == 2
    assert earned(worker) == {"home": {"purchases": 2, "orders": 1, "value": 130}}
    worker.record([event("ann", INK, 40 * DAY, event_type="refund")])
    assert earned(worker) == {"home": {"purchases": 2, "orders": 1, "value": 100}}


def test_a_sites_own_list_earns_for_its_placement_and_an_impression_takes_nothing(open_worker):
    worker = open_worker()
    show(worker, "home", items=[INK, PRINTER])
    search = {"user_id": "ann", "timestamp": LATER + 5, "item_ids": [INK], "placement": "search"}
    assert worker.record_shown([search]).recorded == worker.record_shown([search]).duplicates == 1
    worker.record([event("ann", PRINTER, 6, event_type="view_item_list")])
    worker.record([event("ann", INK, 9), event("ann", PRINTER, 9)])
    assert earned(worker) == {"home": {"clicks": 1}, "search": {"clicks": 1}}
    (row,) = (row for row in worker.results()["results"] if row["placement"] == "search")
    assert (row["model_version"], row["lists"]) == ("reported", 1)


def test_an_erasure_covers_a_list_that_waits_in_another_worker(open_worker):
    serving, erasing = open_worker(), open_worker()
    serving.feed.recorder.close()  # so the list waits until the flush below
    show(serving, "home")
    erasing.erase_user("ann")
    assert serving.feed.recorder.waiting("ann")
    serving.feed.recorder.flush()
    assert serving.shown_lists("ann") == []
    assert not serving.feed.store.shown.read((), 10).entries
