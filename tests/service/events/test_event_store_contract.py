"""What every event store promises."""

import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import numpy as np
import polars as pl
import pytest

from tigon_models.counts.events import NO_ITEM, WINDOW
from tigon_models.kinds import Kind
from tigon_models.timestamps import DAY, HOUR
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.load import read_dataset
from tigon_offline.data.stream import EventStream
from tigon_service.events.event import Event, StoredHistory
from tigon_service.events.stores.appending import without_excess_repeats
from tigon_service.events.stores.base import KEPT_BLOBS, NEWEST_EVENTS, START, StreamLost
from tigon_service.events.stores.merges import user_digest
from tigon_service.events.stores.tallies import (
    MAX_FIELDS,
    Exposure,
    Increment,
    TallyBatch,
    UserSample,
)
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

T = 480_000 * HOUR


@pytest.fixture(params=["sqlite", "redis", "cluster"])
def connect(request, tmp_path):
    """Each call opens the same store anew, as another worker would, or else `another` store."""
    if request.param == "sqlite":
        url = str(tmp_path / "store")
    else:
        url = request.getfixturevalue(f"{request.param}_url")

    def open_store(another="", **settings):
        chosen = Settings(model_dir="unused", store=url + another, **settings)
        return stores.enter_context(closing(open_event_store(chosen)))

    with ExitStack() as stores:
        yield open_store


def visit(user_id, items, start=T):
    return [Event(item, start + second, user_id) for second, item in enumerate(items)]


def counted(store):
    return sorted(entry.item_id for entry in store.read(START, 10**6).entries)


def scanned(store):
    return [event._replace(received_at=None) for block in store.scan() for event in block]


def test_an_event_comes_back_exactly(connect):
    full = Event("Crème 🧴", T, "u", "addToCart", -2, 39.9, "A17", "list-1")
    full = full._replace(event_id="e\r1", rating=4.5, context={"country": "DE"})
    connect().append([full, Event("b", 5, "u")])

    store = connect()
    early, late = store.events_of("u")
    assert late._replace(received_at=None) == full
    assert early == Event("b", 5, "u", received_at=pytest.approx(time.time(), abs=600))
    assert store.histories(["nobody", "u"]) == [
        StoredHistory(),
        StoredHistory(
            ("b", "Crème 🧴"), (5, T), (None, "addtocart"), (None, -2), (None, 39.9),
            (None, "A17"), (None, 4.5),
        ),
    ]  # fmt: skip


def test_any_text_is_an_id_of_its_own(connect):
    names = ["a", "A", "a ", "a\0b", "a\0c", "007", "7", "*", "{x}", '"\t,\n', "\\", "true", "é"]
    events = [Event(item, T, user) for user in names for item in names]
    store = connect()
    assert all(store.append(events))
    assert not any(store.append(events))
    assert sorted(scanned(store)) == sorted(events)
    assert {item for entry in store.read(START).entries for item in entry.earlier} <= set(names)


def test_every_field_tells_an_event_from_a_resend(connect):
    store = connect()
    first = Event("a", T, "u", "view")
    others = [
        first._replace(**change)
        for change in (
            {"user_id": "v"},
            {"item_id": "b"},
            {"event_type": None},
            {"timestamp": T + 1},
            {"user_id": None},
            {"user_id": None, "order_id": "u"},
            {"quantity": 2},
            {"quantity": -2},
            {"value": 2},
            {"order_id": 'A,"'},
            {"order_id": "B"},
            {"rating": 4},
            {"context": {"a": "1", "b": "2"}},
            {"context": {"a": "2", "b": "1"}},
            {"event_id": "1"},
            {"event_id": "2"},
            *({"user_id": None, "recommendation_id": each} for each in "xyz"),
        )
    ]
    assert all(store.append([event])[0] for event in [first, *others])
    respelled = [
        {"event_type": "VIEW"},
        {"quantity": 2.0},
        {"context": {"b": "2", "a": "1"}},
        {"context": {}},
    ]
    resent = [first, *others, *(first._replace(**change) for change in respelled)]
    assert not any(connect().append([event])[0] for event in resent)
    assert len(scanned(store)) == 1 + len(others)
    assert store.append([]) == []


def test_identical_lines_of_one_call_are_each_an_event(connect):
    store, line = connect(), Event("a", T, "u", quantity=1, order_id="A")
    assert store.append([line, line]) == [True, True]
    assert store.append([line, line]).duplicates == 2
    assert store.append([line] * 3) == [False, False, True]
    restored = connect("-restored")
    assert all(restored.append([event])[0] for event in reversed(store.events_of("u")))
    assert not any(restored.append([line] * 3))


@pytest.mark.parametrize("user_id", ["u", None])
def test_an_event_id_decides_whatever_else_changed(connect, user_id):
    store, event = connect(), Event("a", T, user_id, event_id="e1")
    lines = [event, event._replace(item_id="b"), event._replace(timestamp=T + 1)]
    assert store.append(lines) == [True, True, False]
    assert store.append([event._replace(timestamp=T + DAY, value=3)]) == [False]
    assert store.append([event._replace(event_id="e2"), event._replace(user_id="v")]) == [True] * 2
    assert not any(store.append(lines))


def test_a_placeholder_is_a_guest(connect):
    store = connect()
    store.append([*visit("undefined", "ab"), *visit("NULL", "c"), *visit("ann", "d")])
    assert store.merge("ann", "undefined") == store.merge("guest", "ann") == 0
    assert [event.user_id for event in sorted(scanned(store))] == [None, None, None, "ann"]
    assert store.histories(["undefined"]) == [StoredHistory()]
    assert [entry.earlier for entry in store.read(START).entries] == [[]] * 4


def test_a_window_holds_interest_alone(connect):
    store = connect()
    store.append([Event("seen", T, "u"), Event("poor", T + 1, "u", rating=1)])
    store.append([Event(f"i{n}", T + 2 + n, "u", "impression") for n in range(20)])
    position = store.position()
    store.append([Event("bought", T + 30, "u", order_id="A", rating=5)])
    (entry,) = store.read(position).entries
    assert (entry.earlier, entry.is_order, entry.rating) == (["seen"], 1, 5)


def test_of_a_long_history_ranking_gets_the_newest_and_what_rules_items_out(connect):
    store = connect()
    old = [("a", "view"), ("b", "purchase"), ("a", "view"), ("b", "purchase"), ("c", "dislike")]
    old += [("d", "impression")]
    store.append([Event(item, T - 9 + n, "u", name) for n, (item, name) in enumerate(old)])
    store.append(visit("u", "z" * NEWEST_EVENTS))
    (history,) = store.histories(["u"])
    assert "".join(history.item_ids) == "babc" + "z" * NEWEST_EVENTS
    assert len(store.events_of("u")) == NEWEST_EVENTS + len(old)


def test_racing_copies_are_stored_once(connect):
    events = [Event(f"i{n}", T + n, f"u{n % 7}") for n in range(60)]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda store: store.append(events), [connect() for _ in range(3)]))
    assert np.sum(answers, axis=0).tolist() == [1] * 60
    assert len(counted(connect())) == 60


@pytest.mark.parametrize("ties", ["basket", "sequence"])
def test_a_log_posted_visit_by_visit_counts_as_its_file_does(connect, ties):
    draw, visits = random.Random(0), []
    for number in range(60):
        user, at = f"u{draw.randrange(4)}", T + number * HOUR
        order = f"o{number}" if number % 2 else None
        quantity = -1 if number % 7 == 3 else 1
        items = draw.sample(range(40), draw.choice([1, 2, 13]))
        visits.append([Event(f"i{item}", at, user, None, quantity, None, order) for item in items])
    store = connect()
    for events in visits:
        store.append(events, ties)

    columns = ["user_id", "item_id", "timestamp", "quantity", "order_id"]
    rows = [[getattr(event, name) for name in columns] for events in visits for event in events]
    frame = pl.DataFrame(rows, columns, orient="row", infer_schema_length=None)
    dataset, _ = read_dataset(frame, options=InputOptions(ties=ties))
    ids = dataset.catalogue.item_ids.to_list()
    (block,) = EventStream(dataset.log, ids, np.arange(len(ids)), dataset.log.each_type).blocks()
    expected = [
        (ids[item], at, back, *(None if each == NO_ITEM else ids[each] for each in earlier))
        for item, at, back, earlier in zip(
            block.items, block.timestamps, block.kinds == Kind.RETURN, block.earlier, strict=True
        )
    ]
    assert Counter(expected) == Counter(
        (each.item_id, each.timestamp, each.is_return, *[*each.earlier, *[None] * WINDOW][:WINDOW])
        for each in store.read(START, 10**6).entries
    )
    assert Counter(zip(block.timestamps, block.in_session, strict=True)) == Counter(
        (each.timestamp, each.in_session) for each in store.read(START, 10**6).entries
    )


def test_a_late_event_pairs_with_what_came_before_its_time(connect):
    store = connect()
    store.append([Event("a", T, "u"), Event("c", T + 2, "u")])
    position = store.position()
    store.append([Event("b", T + 1, "u")])
    assert [entry.earlier for entry in store.read(position).entries] == [["a"]]
    assert store.histories(["u"])[0].item_ids == ("a", "b", "c")


def test_a_guest_pairs_only_with_its_order(connect):
    store = connect()
    store.append([Event("a", T, order_id="A"), Event("x", T), Event("y", T, order_id="B")])
    store.append([Event("b", T, order_id="A"), Event("z", T + 1)])
    pairs = {entry.item_id: entry.earlier for entry in store.read(START).entries}
    assert pairs == {"a": [], "b": ["a"], "x": [], "y": [], "z": []}


def test_repeats_are_kept_but_only_a_few_an_hour_count(connect):
    store = connect(max_hourly_guest_repeats=7)
    for event in reversed(visit("bot", "ab" * 20)):
        assert store.append([event._replace(event_type=str(event.timestamp))]) == [True]
    others = [Event("a", T + HOUR, "bot"), Event("a", T, "other"), *visit(None, "g" * 30)]
    assert store.append(others).uncounted == 30 - 7
    assert Counter(counted(store)) == {"a": 5 + 2, "b": 5, "g": 7}
    assert len(store.events_of("bot")) == 41


def test_views_do_not_use_up_a_purchase_s_place_in_the_counts(connect):
    events = [*visit("u", "a" * 9), Event("a", T + 9, "u", "purchase")]
    connect().append(events)
    times = [entry.timestamp - T for entry in connect().read(START).entries]
    kept = without_excess_repeats(events, Settings(model_dir="unused"))
    assert times == [event.timestamp - T for event in kept] == [0, 1, 2, 3, 4, 9]


def test_a_full_history_drops_its_oldest_and_counts_no_retry(connect):
    store, events = connect(max_user_events=3), visit("u", "abcde")
    assert store.append(events).dropped == 2
    store.append(events)
    assert store.histories(["u"])[0].item_ids == ("c", "d", "e")
    assert counted(store) == list("abcde")


def test_a_scan_can_end_at_a_position(connect):
    store = connect()
    store.append(visit("ann", "ab") + visit("bob", "c"))
    position = store.position()
    store.append(visit("ann", "x", T - 5) + visit("cy", "y"))
    assert sorted(event.item_id for block in store.scan(position) for event in block) == list("abc")
    assert store.count_histories() == 3


def test_a_reader_gets_each_entry_once_from_a_saved_position(connect):
    store, position, seen = connect(), START, []
    assert store.read(START).entries == []
    store.append([Event(f"i{n}", T, f"u{n}") for n in range(150)])
    while len(seen) < 150:
        batch = connect().read(json.loads(json.dumps(position)), 64)
        position, seen = batch.position, seen + batch.entries
        assert 0 < len(batch.entries) <= 64
        assert (batch.remaining, batch.missed) == (150 - len(seen), 0)
    assert len({entry.item_id for entry in seen}) == 150
    assert position == store.position() == store.read(position).position


def test_a_reader_learns_how_much_was_trimmed(connect):
    store = connect(event_stream_length=32)
    store.append(visit("u", "a"))
    position = store.position()
    store.append(visit("u", map(str, range(50)), T + 1))
    batch = store.read(position)
    assert 0 < len(batch.entries) <= 32
    assert [entry.item_id for entry in batch.entries] == list(map(str, range(batch.missed, 50)))


def test_a_position_of_another_store_is_refused(connect):
    store, wiped = connect(), connect("-wiped")
    store.append(visit("u", "ab"))
    for refill in ("", "abc"):
        wiped.append(visit("u", refill))
        with pytest.raises(StreamLost):
            wiped.read(store.position())


def test_events_expire_by_their_arrival(connect, monkeypatch):
    store, now = connect(), int(time.time())
    old = [Event("old", T, f"u{n}", received_at=now - 401 * DAY) for n in range(250)]
    store.append([Event("ancient", 5, "u0"), *old])
    assert scanned(store) == [Event("ancient", 5, "u0")]
    assert store.histories(["u0"])[0].item_ids == ("ancient",)
    patient = connect(event_retention_days=1000)
    assert len(scanned(patient)) == 251
    while store.expire():
        pass
    assert (len(scanned(patient)), store.expired) == (1, 250)

    store.erase("someone")
    store.merge("account", "cookie")
    position = store.position()
    with monkeypatch.context() as later:
        later.setattr(Settings, "retention_cutoff", lambda _: now + DAY)
        while store.expire():
            pass
    assert (scanned(patient), counted(patient), store.merges()) == ([], [], {})
    assert list(store.erasures()) == [user_digest("someone")]  # an old file may still name them
    assert store.read(position).missed == 0
    assert store.read(START).missed == 251


def test_the_last_few_blobs_stay(connect):
    store = connect()
    for name in [0, *range(1, KEPT_BLOBS), 0, KEPT_BLOBS]:
        store.save_blob(f"counts-{name}", bytes([name, 255]))
    assert connect().load_blob("counts-0") == b"\0\xff"
    assert connect().load_blob("counts-1") is None


def test_a_lease_has_one_holder(connect):
    store = connect()
    assert [store.lease("job", holder, 600) for holder in "aba"] == [True, False, True]
    store.lease("job", "b", 0)
    assert not store.lease("job", "b", 600)
    store.lease("job", "a", 0)
    assert store.lease("job", "b", 600)


def test_a_batch_of_tallies_counts_once_however_often_it_is_sent(connect):
    increments = [Increment("day", "lists", 2), Increment("day", "value", -0.5)]
    exposures = [Exposure("trial", user % 2, user) for user in range(5)]
    for writer, number in (("a", 1), ("a", 1), ("b", 1), ("a", 2), ("a", 1)):
        connect().tallies.add(TallyBatch(writer, number, increments, exposures))
    tallies = connect().tallies
    assert tallies.read(["day", "unknown"]) == [{"lists": 6, "value": -1.5}, {}]
    assert (tallies.sample("trial"), tallies.sample("other")) == (UserSample(3, 2), UserSample())


def test_a_full_table_of_tallies_sums_new_fields_under_one_name(connect):
    fields = [*range(MAX_FIELDS + 3), 0]
    increments = [Increment("day", str(field), 1, overflow="other") for field in fields]
    tallies = connect().tallies
    tallies.add(TallyBatch("a", 1, increments, []))
    (table,) = tallies.read(["day"])
    assert (len(table), table["0"], table["other"]) == (MAX_FIELDS + 1, 2, 3)
