"""Counts that follow the stream, against the same events counted directly."""

import random
from contextlib import closing

import numpy as np
import pytest

from tests.support.shop import INK, LATER, PRINTER, add_version
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.catalogue.items import ItemRecord
from tigon_models.counts.events import NO_ITEM, SESSION_GAP, WINDOW, CountedEvents, person_tag
from tigon_models.kinds import Kind
from tigon_models.ranker import Ranker
from tigon_service.events import follower as follower_module
from tigon_service.events.event import Event
from tigon_service.events.feed import EventFeed
from tigon_service.events.snapshots import snapshot_name
from tigon_service.events.stores.urls import open_event_store
from tigon_service.settings import Settings

ADDED = ["added-a", "added-b"]


class Process:
    """A ranker and its feed, as a worker has them. `entries_read` counts what it took in."""

    def __init__(self, settings, added=ADDED, version=None):
        self.settings, self.entries_read = settings, 0
        store = open_event_store(settings)
        read = store.read

        def counting_read(*arguments):
            batch = read(*arguments)
            self.entries_read += len(batch.entries)
            return batch

        store.read = counting_read
        self.feed = EventFeed(store, settings)
        self.swap(version, added)

    def swap(self, version=None, added=ADDED):
        self.ranker = open_ranker(self.settings.model_dir, added, version)
        with self.feed.switching_to(self.ranker):
            pass


def open_ranker(model_dir, added=ADDED, version=None):
    ranker = Ranker(ModelDirectory(model_dir).open(version))
    add_items(ranker, added)
    return ranker


def add_items(ranker, item_ids):
    records = [ItemRecord(item_id=each, attributes={"title": "Ink"}) for each in item_ids]
    ranker.catalogue.apply(ranker.catalogue.prepare(records))


@pytest.fixture
def settings(model_dir, tmp_path):
    return Settings(model_dir=model_dir, store=str(tmp_path / "store.sqlite"))


def traffic(count, start=0):
    """Few items, so that none has to forget a neighbour."""
    rng, items = random.Random(start), [PRINTER, INK, "corvid-eco-tent", *ADDED]
    return [
        Event(rng.choice(items), LATER + 900 * n, f"u{rng.randrange(9)}", quantity=n % 7 - 1)
        for n in range(start, start + count)
    ]


def counted_directly(model_dir, events):
    ranker, windows, last_times = open_ranker(model_dir), {}, {}
    for event in events:
        (number,) = ranker.catalogue.item_indexes.of_ids([event.item_id])
        window = windows.setdefault(event.user_id, [NO_ITEM] * WINDOW)
        in_session = event.timestamp - last_times.get(event.user_id, 0) <= SESSION_GAP
        kind, person = np.int8(Kind.RETURN * event.is_return), person_tag(event.user_id)
        columns = number, event.timestamp, 0, kind, person, window[:WINDOW], in_session
        ranker.count(CountedEvents(*(np.array([cell]) for cell in columns)))
        if not event.is_return:
            window.insert(0, number)
            last_times[event.user_id] = event.timestamp
    return ranker


def readings(ranker):
    """Whatever the features can read, by item ID."""
    items = ranker.catalogue.item_indexes.of_ids([PRINTER, INK, "corvid-eco-tent", *ADDED])
    counts = ranker.model.counts
    neighbours, weights = counts.recent_pairs.read(items, counts.trends.latest)
    pairs = (weights[:, :, None] * (neighbours[:, :, None] == items)[..., None]).sum(axis=1)
    ages = counts.item_arrays()["first_times"][items] - LATER
    trends = (
        *counts.trends.read(items),
        counts.session_trends.read(items, counts.trends.latest).counts,
    )
    parts = *trends, ages, counts.item_arrays()["type_counts"][items], pairs
    return pytest.approx(np.concatenate([np.ravel(part) for part in parts]), rel=1e-3, abs=1e-3)


def assert_counts(process, events):
    expected = counted_directly(process.settings.model_dir, events)
    assert readings(process.ranker).expected == readings(expected)
    assert process.feed.counted == len(events)


def test_every_process_counts_each_event_once(settings):
    first, second, events = Process(settings), Process(settings), traffic(300)
    first.feed.record(events[:200])
    assert_counts(first, events[:200])
    second.feed.record(events[100:])
    first.feed.poll()
    for process in (first, second, Process(settings)):
        assert_counts(process, events)


def test_what_the_bundle_has_counted_is_not_counted_again(settings):
    process = Process(settings)
    end = process.ranker.bundle.manifest.trained_on["last_timestamp"]
    assert process.feed.record([Event(INK, end + late) for late in (-5, 0, 1)]).recorded == 3
    assert process.feed.counted == 1


@pytest.mark.parametrize(("files_end", "expected"), [(None, 3), (LATER - 10**8, 2)])
def test_a_model_lacks_what_came_after_its_place_in_the_store(settings, files_end, expected):
    store, ranker = open_event_store(settings), open_ranker(settings.model_dir)
    store.append([Event(INK, LATER, "trained on")])
    trained_on = {"position": list(map(list, store.position())), "files_end": files_end}
    ranker.bundle.manifest.trained_on["store"] = trained_on
    late = [LATER - 10**8, ranker.model.counts.log_end, LATER]
    store.append([Event(INK, at, "late") for at in late])
    moved = open_event_store(settings.model_copy(update={"store": f"{settings.store}-moved"}))
    moved.append([event for block in store.scan() for event in block])
    for each, count in ((store, expected), (moved, 2)):  # elsewhere, only times can tell
        with (feed := EventFeed(each, settings)).switching_to(ranker):
            pass
        assert feed.counted == count


@pytest.mark.parametrize("url", [None, "cluster_url"])
def test_a_restart_goes_on_from_the_snapshot_whatever_numbers_its_items_get(settings, request, url):
    settings = settings.model_copy(update={"store": request.getfixturevalue(url)} if url else {})
    events = traffic(320)
    for part in (events[:200], events[200:300]):  # the second snapshot builds on the first
        process = Process(settings)
        process.feed.record(part)
        process.feed.save_snapshot()
    process.feed.record(events[300:])
    restarted = Process(settings, added=["newer", *ADDED[::-1]])
    assert_counts(restarted, events)
    assert restarted.entries_read <= 40  # the last 20, and a look at each partition


def test_a_damaged_snapshot_is_passed_over(settings, caplog):
    process, events = Process(settings), traffic(50)
    process.feed.record(events)
    process.feed.save_snapshot()
    store, name = process.feed.store, snapshot_name(process.ranker.bundle)
    store.save_blob(name, store.load_blob(name)[:-9])
    assert_counts(Process(settings), events)
    assert "damaged" in caplog.text


def test_a_new_version_skips_the_stream_that_it_trained_on(settings, monkeypatch):
    monkeypatch.setattr(follower_module, "_MARK_SPACING", 50)
    process, events = Process(settings), traffic(20)
    process.feed.record([Event(INK, 10**9 + 3600 * n, "old") for n in range(200)])
    process.feed.record(events)
    process.entries_read = 0
    process.swap(add_version(settings.model_dir))
    process.feed.save_snapshot()
    for each in (process, Process(settings, version=add_version(settings.model_dir))):
        assert_counts(each, events)
        assert each.entries_read < 25


def test_a_process_that_fell_behind_the_stream_takes_the_snapshot(settings):
    short = settings.model_copy(update={"event_stream_length": 30})
    ahead, behind, events = Process(short), Process(short), traffic(100)
    for start in range(0, 100, 20):
        ahead.feed.record(events[start : start + 20])
    ahead.feed.save_snapshot()
    behind.feed.poll()
    assert_counts(behind, events)


def test_events_that_the_store_lost_leave_the_counts_so_that_a_retry_counts_once(settings):
    process, events = Process(settings), traffic(100)
    process.feed.record(events)
    with closing(
        open_event_store(settings.model_copy(update={"store": f"{settings.store}2"}))
    ) as older:
        older.append(events[:60])
        for method in ("read", "append"):
            setattr(process.feed.store, method, getattr(older, method))
        process.feed.poll()
        assert_counts(process, events[:60])
        process.feed.record(events)
    assert_counts(process, events)


def test_made_up_items_take_bounded_room_and_the_newest_count_once_registered(settings):
    bounded = settings.model_copy(update={"max_waiting_events": 10})
    process = Process(bounded)
    numbered = len(process.ranker.catalogue.item_indexes)
    process.feed.record([Event(f"made-up-{n // 2}", LATER + n, f"u{n % 2}") for n in range(200)])
    process.feed.save_snapshot()
    for each in (process, Process(bounded)):
        assert (len(each.ranker.catalogue.item_indexes), each.feed.counted) == (numbered, 0)
        add_items(each.ranker, ["made-up-0", "made-up-99"])
        each.feed.poll()
        numbers = each.ranker.catalogue.item_indexes.of_ids(["made-up-0", "made-up-99"])
        assert each.ranker.model.counts.trends.read(numbers).counts[-1].tolist() == [0, 1]
