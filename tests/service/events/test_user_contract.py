"""What every event store promises about merging and erasing users."""

# ruff: noqa: F811

import json
import time

import pytest

from tests.service.events.test_event_store_contract import (
    T,
    connect,  # noqa: F401
    counted,
    scanned,
    visit,
)
from tigon_service.events.event import Event
from tigon_service.events.stores.merges import account_at, user_digest


def test_a_merge_moves_events_and_counts_none_again(connect):
    store = connect(max_user_events=4)
    store.append(visit("cookie", "abc") + visit("account", "cde", T + 2))
    position = store.position()
    assert store.merge("account", "cookie") == 2
    assert store.merge("account", "cookie") == store.merge("account", "account") == 0
    assert [each.item_ids for each in store.histories(["account", "cookie"])] == [tuple("bcde")] * 2
    assert store.read(position).entries == []
    assert counted(store) == list("abcde")
    assert {event.user_id for event in scanned(store)} == {"account"}


def items_of(store, *user_ids):
    return ["".join(history.item_ids) for history in store.histories(user_ids)]


def test_a_merge_is_remembered(connect):
    store, before = connect(), [*visit("cookie", "ab"), Event("c", T + 2, "cookie", event_id="e")]
    store.append([*before, before[0]])
    assert store.merge("ann", "cookie") == 4
    late = [Event("d", T + 3, "cookie"), Event("x", T, "other")]
    assert connect().append([*before, before[0], *late]) == [False] * 4 + [True] * 2
    assert store.append([Event("c", T + 9, "ann", event_id="e")]) == [False]
    assert items_of(store, "ann", "cookie") == ["aabcd"] * 2
    assert {event.user_id for event in store.events_of("cookie")} == {"ann"}


def test_a_call_with_one_event_under_several_ids_can_be_resent_after_their_merges(connect):
    store, events = connect(), [Event("a", T, each) for each in ("ann", "phone", "laptop")]
    store.append(events)
    assert store.merge("ann", "phone") == store.merge("ann", "laptop") == 0
    assert store.append(events).duplicates == 3


def test_merges_chain_and_never_form_a_cycle(connect):
    store = connect()
    store.append([*visit("cookie", "a"), *visit("old", "b", T + 1), *visit("new", "c", T + 2)])
    assert [store.merge("old", "cookie"), store.merge("new", "old")] == [1, 2]
    assert store.merge("cookie", "new") == store.merge("old", "cookie") == 0
    store.append(visit("cookie", "d", T + 3))
    assert items_of(store, "cookie", "old", "new") == ["abcd"] * 3
    assert store.erase("cookie") == 4
    assert (scanned(store), store.merges()) == ([], {})
    assert store.append([Event("a", T, each) for each in ("cookie", "old", "new")]).erased == 3


def test_people_who_share_a_device_keep_their_own_events(connect):
    store, anns = connect(), visit("tablet", "ab")
    store.append(anns)
    store.merge("ann", "tablet")
    assert store.merge("bob", "tablet") == 0
    assert store.append([*anns, Event("c", T + 9, "tablet")]) == [False, False, True]
    assert items_of(store, "ann", "bob", "tablet") == ["ab", "c", "c"]

    restored = connect("-restored")
    restored.add_merges(json.loads(json.dumps(store.merges())))
    assert [account_at(restored.merges().get, "tablet", at) for at in (T, T + 9)] == ["ann", "bob"]

    assert store.erase("ann") == 2
    assert store.append([*anns, Event("d", T + 10, "tablet")]) == [False, False, True]
    assert items_of(store, "ann", "bob") == ["", "cd"]
    assert [link.account_id for link in store.merges()["tablet"]] == ["bob"]


def test_an_erased_user_comes_back_only_with_later_events(connect):
    store, now = connect(), int(time.time())
    sent = [Event("a", T, "cookie"), Event("b", T, "ann"), Event("clock ahead", now + 600, "ann")]
    store.append(sent)
    store.merge("ann", "cookie")
    store.erase("ann")
    retried = connect().append([*sent, Event("in flight", now, "cookie")])
    assert (any(retried), retried.erased, retried.duplicates) == (False, 4, 0)
    assert all(store.append([Event("x", now + 601, "ann"), Event("y", now + 601, "cookie")]))
    assert items_of(store, "ann", "cookie") == ["x", "y"]


def test_a_backup_s_erasure_removes_what_came_before_it(connect):
    store = connect()
    store.append([*visit("ann", "abc"), *visit("bob", "d")])
    store.add_erasures({user_digest("ann"): T + 1, user_digest("cy"): T})
    assert store.append(visit("cy", "ef")) == [False, True]
    assert items_of(store, "ann", "bob", "cy") == ["c", "d", "f"]


def test_one_item_s_events_can_be_taken_back(connect):
    store = connect()
    store.append([*visit("ann", "aba"), *visit("bob", "a")])
    store.merge("ann", "cookie")
    assert [store.take_back("cookie", "a"), store.take_back("ann", "a")] == [2, 0]
    assert items_of(store, "ann", "bob") == ["b", "a"]
    assert counted(store) == ["a", "b"]


def test_erasure_reaches_the_stream_and_what_was_merged(connect):
    store = connect()
    many = [f"i{n}" for n in range(1100)]
    store.append(visit("cookie", many) + visit("gone", "xy") + visit("stays", "z"))
    assert store.merge("gone", "cookie") == 1100
    position = store.position()
    assert store.erase("gone") == 1102
    assert store.erase("gone") == 0
    assert store.events_of("gone") == []
    assert scanned(store) == visit("stays", "z")
    assert counted(store) == ["z"]
    assert store.read(position).entries == []
    store.add_erasures({user_digest("gone"): 1})
    now = pytest.approx(time.time(), abs=600)
    assert store.erasures() == {user_digest("gone"): now, user_digest("cookie"): now}
