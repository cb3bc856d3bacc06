"""What every store promises of shown lists."""

# ruff: noqa: F811

import json
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from types import SimpleNamespace

import pytest

from tests.service.events.test_event_store_contract import connect  # noqa: F401
from tigon_models.counts.events import person_tag
from tigon_models.kinds import EventKinds
from tigon_models.shown import RELOAD_WINDOW, ShownList, encode_lists
from tigon_models.timestamps import DAY, HOUR
from tigon_service.backups.file import write_backup
from tigon_service.backups.sections import (
    Source,
    Target,
    open_backup,
    read_blocks,
    restore_sections,
)
from tigon_service.errors import StoreError
from tigon_service.events import recorder as recording
from tigon_service.events.event import Event
from tigon_service.events.impressions import append_events
from tigon_service.events.recorder import Recorder
from tigon_service.events.showing import Ask, Showing
from tigon_service.events.stores.shown import RANKED_BYTES, RANKED_LISTS, Added, Write, add_durably

T = 480_000 * HOUR
_ticks = count()


def showing(items, seconds=0, *, age=0, **fields):
    stamp = time.time_ns() // 1000 + next(_ticks) - age * 10**6
    return Showing(T + seconds, list(items), 0, T + seconds, stamp)._replace(**fields)


def served(items, seconds=0, **fields):
    details = [[0.5, "dense"] for _ in items]
    return showing(items, seconds, rules=7, first_stamp=1, details=details, **fields)


def add(store, user_id, *showings):
    return add_durably(store.shown, [Write(user_id, each) for each in showings])


def held(store, user_id):
    return ["".join(each.item_ids) for each in store.shown.of([user_id])[0].showings]


def streamed(store):
    return sorted("".join(entry.item_ids) for entry in store.shown.read((), 10**4).entries)


def test_a_list_comes_back_exactly_and_with_the_history(connect):
    odd = ['"\t,\n', "\\", "Crème 🧴", "a\0b"]
    whole = served(odd, offset=20, recommendation_id="r1", placement="ho\tme", context={"a": "b"})
    assert add(connect(), "u\n", whole) == [Added.NEW]

    store = connect()
    nobody, brief, full = store.histories(["v", "u\n", "u\n"], asks=[Ask(), Ask(), Ask(whole=True)])
    assert not nobody.lists.newest
    assert brief.lists.newest == full.lists.newest == encode_lists([ShownList(T, odd, 20)])
    assert not brief.lists.showings
    assert full.lists.showings == [whole._replace(user_id="u\n")]
    assert [each for block in store.shown.scan() for each in block] == full.lists.showings
    assert store.shown.of(["u\n"], {"u\n": odd[:1]})[0].showings == full.lists.showings
    (entry,) = store.shown.read((), 100).entries
    assert entry[1:] == (person_tag("u\n"), T, odd, 20)
    assert store.count_histories() == 0


def test_a_reload_or_a_resend_is_the_same_showing(connect):
    store, first = connect(), showing("ab", recommendation_id="first")
    other, reload = showing("ba", 1), showing("ab", RELOAD_WINDOW - 1, recommendation_id="second")
    outcomes = add(store, "u", first, first, other, reload, first)
    assert [each is Added.NEW for each in outcomes] == [True, False, True, False, False]
    last = store.shown.of(["u"])[0].showings[-1]
    assert (last.timestamp, last.last_shown) == (T, reload.timestamp)
    assert last.recommendation_id == "second"
    assert add(store, "u", showing("ab", RELOAD_WINDOW)) == [Added.NEW]
    assert streamed(store) == ["ab", "ab", "ba"]


def test_a_user_keeps_only_their_newest_lists(connect):
    store = connect(max_user_lists=RANKED_LISTS + 3)
    add(store, "u", *(showing([str(n)], n) for n in range(50)))
    assert held(store, "u") == [str(n) for n in range(47 - RANKED_LISTS, 50)]
    newest = store.histories(["u"], asks=[Ask()])[0].lists.newest
    assert newest == encode_lists(ShownList(T + n, [str(n)]) for n in range(50 - RANKED_LISTS, 50))


@pytest.mark.parametrize(("size", "kept"), [(RANKED_BYTES // 3, 2), (RANKED_BYTES, 1)])
def test_ranking_reads_fewer_of_long_lists_but_always_the_last(connect, size, kept):
    store, lists = connect(), [ShownList(T + n, [str(n) * size]) for n in range(5)]
    add(store, "u", *(showing(each.item_ids, n) for n, each in enumerate(lists)))
    assert store.histories(["u"], asks=[Ask()])[0].lists.newest == encode_lists(lists[-kept:])


def test_all_lists_together_stay_within_their_bytes_and_the_oldest_go(connect):
    store = connect(max_shown_bytes=64_000, shown_stream_length=64)
    for start in range(0, 600, 150):
        writes = [Write(f"u{n}", showing(["x" * 200])) for n in range(start, start + 150)]
        add_durably(store.shown, writes)
    kept = [int(each.user_id[1:]) for block in store.shown.scan() for each in block]
    assert 64_000 / 2 < len(kept) * 300 < 64_000 * 1.1  # a record takes about 300 bytes
    assert max(kept) == 599
    assert min(kept) > 100
    assert len(streamed(store)) <= 64


def test_lists_have_their_own_retention(connect):
    store = connect(shown_retention_days=2)
    store.append([Event("a", T, "u", received_at=int(time.time()) - 3 * DAY)])
    add(store, "u", showing("old", age=3 * DAY), showing("new", age=DAY))
    add(store, "gone", showing("old", age=3 * DAY))
    assert held(store, "u") == ["new"]
    while store.expire():
        pass
    longer = connect(shown_retention_days=9)
    assert (held(longer, "u"), held(longer, "gone")) == (["new"], [])
    assert len(store.events_of("u")) == 1


def test_the_stream_is_read_once_in_steps_and_up_to_a_stamp(connect):
    store, position, read = connect(), (), []
    add_durably(store.shown, [Write(f"u{n}", showing([f"i{n}"])) for n in range(100)])
    between = time.time_ns() // 1000
    add(store, "late", showing("z", 10**9))
    has_more = True
    while has_more:
        entries, position, has_more = store.shown.read(position, 32, between)
        read += entries
    assert sorted(entry.item_ids[0] for entry in read) == sorted(f"i{n}" for n in range(100))
    (late,) = store.shown.read(json.loads(json.dumps(position)), 32).entries
    assert late.timestamp <= time.time()  # or it would age every other count


def test_a_merge_moves_lists_now_and_later(connect):
    store = connect()
    add(store, "cookie", showing("a"))
    add(store, "ann", showing("b"))
    store.merge("ann", "cookie")
    add(store, "cookie", showing("c"))
    assert held(store, "ann") == held(store, "cookie") == ["a", "b", "c"]
    assert store.histories(["cookie"], asks=[Ask()])[0].lists.newest.count(b"\t") == 3
    assert {each.user_id for block in store.shown.scan() for each in block} == {"ann"}


def test_an_erasure_takes_lists_from_the_stream_too_and_refuses_those_that_waited(connect):
    store, waiting = connect(), served("w", 10**9)
    add(store, "cookie", showing("a"))
    add(store, "bo", showing("b"))
    store.merge("ann", "cookie")
    add(store, "ann", showing("c"))
    store.erase("ann")
    late = [Write("cookie", waiting, 1), Write("ann", waiting, 2), Write("ann", showing("d"))]
    assert add_durably(store.shown, late) == [Added.ERASED] * 3
    assert held(store, "ann") == held(store, "cookie") == []
    assert streamed(store) == ["b"]
    assert add(store, "ann", served("e", age=-2)) == [Added.NEW]  # she may come back


def test_a_backup_restores_lists_once_and_an_erasure_in_it_removes_them(connect, tmp_path):
    store, target = connect(), connect("-restored")
    add(store, "ann", served("ab", context={"country": "DE"}, recommendation_id="r"), showing("c"))
    add(store, "bo", showing("d"))
    scheme = SimpleNamespace(ties="basket", kinds=EventKinds())

    def restore():
        rules = SimpleNamespace(histories=list)  # no placements
        write_backup(path := tmp_path / "backup", [], read_blocks(Source(store, "first", rules)))
        return restore_sections(open_backup(path), Target(target, "second", rules, scheme))["shown"]

    assert (restore(), restore()) == (3, 0)
    assert target.shown.of(["ann", "bo"]) == store.shown.of(["ann", "bo"])
    store.erase("ann")
    restore()
    assert (held(target, "ann"), streamed(target)) == ([], ["d"])


def test_impressions_are_lists_and_push_no_event_out(connect):
    store = connect(max_user_events=3)
    events = [Event(item, T, "u", "view_item_list") for item in "abcdef"]
    events += [Event("x", T - 5, "u"), Event("g", T + 1, "u", "impression")]
    assert all(append_events(store, events, "basket", None, EventKinds()))
    assert append_events(store, events, "basket", None, EventKinds()).duplicates == 8
    assert [event.item_id for event in store.events_of("u")] == ["x"]
    assert held(store, "u") == ["abcdef", "g"]


@pytest.mark.parametrize("fields", [{}, {"event_id": "e1"}, {"context": {"a": "b"}, "rating": 4}])
def test_a_joined_id_is_kept_and_is_no_part_of_an_identity(connect, fields):
    store, sent = connect(), Event("a", T, "cookie", "purchase", **fields)
    assert store.append([sent._replace(joined_id="r1.first")]) == [True]
    assert store.append([sent]) == store.append([sent._replace(joined_id="r1.other")]) == [False]
    store.merge("ann", "cookie")
    assert store.append([sent]) == [False]
    (stored,) = store.events_of("ann")
    assert stored._replace(received_at=None) == sent._replace(user_id="ann", joined_id="r1.first")
    assert store.histories(["ann"])[0].ratings == (fields.get("rating") and (4,))


def test_a_reader_waits_for_the_list_that_another_process_has_served(connect):
    store, other = connect(), Recorder(connect().shown, patience=60)
    serving = Recorder(store.shown, patience=60)
    store.merge("ann", "cookie")
    token = serving.token()
    store.histories(["cookie"], asks=[Ask(token)])
    (found,) = store.shown.of(["ann"])
    assert other.is_awaited(found)
    assert not serving.is_awaited(found)
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(other.settled, {"ann": found})
        serving.note(Write("cookie", served("ab"), token))
        (lists,) = reading.result().values()
    assert ([each.item_ids for each in lists.showings], lists.pending) == ([["a", "b"]], [])
    serving.close()


def test_a_token_of_a_dead_process_is_not_waited_for_forever(connect):
    store = connect()
    store.histories(["ann"], asks=[Ask(Recorder(store.shown, 1).token())])
    assert Recorder(store.shown, patience=0).read(["ann"])["ann"].pending


def test_while_the_store_is_down_only_so_many_lists_wait(connect, monkeypatch):
    monkeypatch.setattr(recording, "MAX_WAITING_ITEMS", 60)
    store, left_out = connect(), []

    def refuse(writes, durably):
        raise StoreError("down")

    lists = SimpleNamespace(add=refuse)
    recorder = Recorder(lists, patience=1)
    recorder.close()  # this test does the flushing
    recorder.on_left_out = left_out.append
    for n in range(20):
        recorder.note(Write("ann", served([str(n), "."], n), recorder.token()))
        recorder.flush()
    assert (len(recorder.waiting("ann")), sum(left_out)) == (5, 15)
    lists.add = store.shown.add
    recorder.flush()
    assert held(store, "ann") == ["0.", "1.", "2.", "3.", "4."]
    assert not recorder.waiting("ann")
