"""What every store promises of an experiment's participants."""

from collections import Counter
from contextlib import closing

import pytest

from tests.service.events.test_event_store_contract import T, connect, visit  # noqa: F401
from tigon_service.events.event import Membership
from tigon_service.events.stores.merges import user_digest
from tigon_service.events.stores.participants import (
    Change,
    Outcome,
    Participant,
    enrol,
    outcomes_table,
)
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

CONTROL, VARIANT = (Participant("one", 1, arm, T, 0) for arm in (0, 1))
BOUGHT = Outcome(buyers=1, orders=1, value=20.5)


@pytest.fixture
def store(connect):  # noqa: F811
    return connect()


def sums(store, experiment="one"):
    """Each arm's sums that aren't zero."""
    found = Counter()
    for field, amount in store.tallies.read([outcomes_table(experiment)])[0].items():
        cell, name = field.split("\t")
        found[int(cell) // 1024, name] += amount
    return {key: amount for key, amount in found.items() if amount}


def settling(marked, outcome=BOUGHT):
    user_id, participant, mark, _ = marked
    return Change(user_id, participant, participant._replace(outcome=outcome), mark)


def settle_all(store):
    store.participants.replace(list(map(settling, store.participants.marked(1000))))


def marked_ids(store):
    return {each.user_id for each in store.participants.marked(1000)}


def test_a_user_joins_once_with_their_earliest_request(store):
    enrol(store.participants, {"ann": CONTROL, "bob": CONTROL})
    enrol(store.participants, {"ann": VARIANT._replace(since=T + 1), "bob": CONTROL})
    assert sums(store) == {(0, "users"): 2}
    enrol(store.participants, {"ann": (first := VARIANT._replace(since=T - 1))})
    assert store.participants.get(["ann", "nobody", "bob"]) == [first, None, CONTROL]
    assert sums(store) == {(0, "users"): 1, (1, "users"): 1}


def test_two_workers_settle_a_change_once_and_miss_no_later_one(store):
    enrol(store.participants, {"ann": VARIANT})
    (marked,) = store.participants.marked(1000)
    store.append(visit("ann", "a") + visit("outsider", "a"))
    assert store.participants.replace([settling(marked)]) == []
    assert store.participants.replace([settling(marked)]) == [settling(marked)]
    assert sums(store) == {(1, "users"): 1, (1, "buyers"): 1, (1, "orders"): 1, (1, "value"): 20.5}
    (marked,) = store.participants.marked(1000)  # for the event that came in between
    store.participants.replace([settling(marked), settling(marked, Outcome())])
    assert sums(store)[1, "value"] == 20.5
    assert not marked_ids(store)
    store.take_back("ann", "a")
    assert marked_ids(store) == {"ann"}


@pytest.mark.parametrize(("account_since", "arm"), [(None, 1), (T + 1, 1), (T - 1, 0)])
def test_a_login_makes_one_participant_in_the_arm_of_the_first_request(store, account_since, arm):
    enrol(store.participants, {"cookie": VARIANT})
    if account_since:
        enrol(store.participants, {"ann": CONTROL._replace(since=account_since)})
    settle_all(store)
    for _ in range(2):
        store.merge("ann", "cookie")
    histories = store.histories(["ann", "cookie", "nobody"], memberships=True)
    assert [each.membership for each in histories] == [
        *[Membership("ann", "one", arm)] * 2,
        Membership("nobody"),
    ]
    assert (sums(store)[arm, "users"], sums(store).get((1 - arm, "users"))) == (1, None)
    assert marked_ids(store) == {"ann"}


def test_a_history_brings_its_arm_in_one_round_trip(redis_url, monkeypatch):
    with closing(open_event_store(Settings(model_dir="unused", store=redis_url))) as store:
        enrol(store.participants, {"cookie": VARIANT})
        store.merge("ann", "cookie")
        store.histories(["ann"])  # loads the script
        trips, exchange = [], store._redis._exchange
        monkeypatch.setattr(store._redis, "_exchange", lambda *it: trips.append(exchange(*it)))
        assert store.histories(["cookie"], memberships=True)[0].membership.arm == 1
        assert len(trips) == 1


def test_a_visitor_who_is_enrolled_after_their_login_is_seen_to_be_merged(store):
    store.merge("ann", "cookie")
    enrol(store.participants, {"cookie": VARIANT})
    assert [each.merged_into for each in store.participants.marked(1000)] == ["ann"]


@pytest.mark.parametrize("by_backup", [False, True])
def test_an_erased_user_leaves_and_a_late_worker_cannot_bring_them_back(store, by_backup):
    enrol(store.participants, {"ann": VARIANT})
    settle_all(store)
    if by_backup:
        store.add_erasures({user_digest("ann"): T})
    else:
        store.erase("ann")
    enrol(store.participants, {"ann": VARIANT})
    assert (sums(store), list(store.participants.scan()), marked_ids(store)) == ({}, [], set())


def test_a_newer_experiment_frees_the_last_ones_participants(store):
    users = [f"user-{number}" for number in range(300)]
    enrol(store.participants, dict.fromkeys(users, CONTROL))
    newer = Participant("two", 2, 1, T + 9, 0)
    enrol(store.participants, dict.fromkeys(users[:200], newer))
    enrol(store.participants, dict.fromkeys(users, CONTROL))  # from a worker that lags
    while store.expire():
        pass
    assert dict(store.participants.scan()) == dict.fromkeys(users[:200], newer)
    assert (sums(store), sums(store, "two")) == ({(0, "users"): 300}, {(1, "users"): 200})


def test_past_the_limit_nobody_joins(store):
    enrol(store.participants, {f"user-{number}": CONTROL for number in range(400)}, limit=64)
    assert sums(store) == {(0, "users"): 64}
