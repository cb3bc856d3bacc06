"""What was shown, and where events happened, reaches later lists and every worker's counts."""

import numpy as np
import polars as pl
import pytest

import tigon
from tests.support.planted import listed
from tests.support.processes import RedisServer
from tests.support.shop import INK, LATER, PRINTER, event
from tigon_models.timestamps import DAY, HOUR
from tigon_service.connections.redis import RedisConnection


def shows_and_clicks(worker):
    """Of the ink and the printer, and of the whole shop."""
    catalogue = worker.ranker.catalogue
    items = catalogue.item_indexes.of_rows(catalogue.rows_of([INK, PRINTER]))
    return np.concatenate(worker.ranker.model.counts.shows.read(items), axis=-1)[:, -1]


@pytest.mark.parametrize("history", [[PRINTER, INK], []])
def test_an_idle_users_home_page_changes_over_a_week(open_worker, history):
    worker = open_worker()
    worker.record([event(user, item) for user in ("ann", "bo") for item in history])

    def week(**fields):
        days = (LATER + day * DAY for day in range(1, 8))
        lists = [worker.recommend(now=now, placement="home", **fields) for now in days]
        return len({item_id for each in lists for item_id in listed(each)})

    assert week(user_id="bo", shown=False) < 18 <= week(user_id="ann")


@pytest.mark.parametrize("open_worker", ["sqlite", "redis", "cluster"], indirect=True)
def test_every_worker_counts_each_list_and_its_click_once_whenever_it_starts(open_worker):
    serving, following = open_worker(), open_worker()

    def traffic(hours):
        for hour in hours:
            for user_id in ("ann", "bo"):
                serving.recommend(
                    user_id=user_id,
                    now=LATER + hour * HOUR,
                    candidates=[INK, PRINTER],
                    exclude_seen=False,
                )
            serving.record([event(user_id, INK, hour * HOUR + 9) for user_id in ("ann", "bo")])

    traffic(range(3))
    from_the_stream = open_worker()
    serving.feed.save_snapshot()
    traffic(range(3, 6))
    expected = shows_and_clicks(serving)
    assert expected[-1] == pytest.approx([12, 0, 12], rel=0.01)  # clicks, with a little decay
    assert expected[1, -1] == pytest.approx(12, rel=0.01)  # lists
    for worker in (following, from_the_stream, open_worker()):
        worker.feed.poll()
        assert shows_and_clicks(worker) == pytest.approx(expected, rel=1e-4)


def test_a_first_visitor_gets_what_is_popular_where_they_are(open_worker):
    recording, worker = open_worker(), open_worker()
    usual = listed(worker.recommend([], k=100, now=LATER))
    for country, item_id in (("DE", usual[-1]), ("FR", usual[-2])):
        place = {"country": country}
        recording.record([event(f"{country}{n}", item_id, n, context=place) for n in range(30)])
    worker.feed.poll()
    for country, item_id in (("DE", usual[-1]), ("FR", usual[-2])):
        answer = worker.recommend(user_id="new", now=LATER + 60, context={"country": country})
        assert listed(answer)[0] == item_id


@pytest.mark.parametrize("open_worker", ["sqlite"], indirect=True)
def test_the_batch_job_reads_shown_lists_and_adds_to_them_only_if_asked(
    open_worker, shop_model, run_tigon, tmp_path
):
    worker, out = open_worker(), tmp_path / "lists.csv"
    worker.record([event("ann")])

    def job(day, *options):
        where = "--store", tmp_path / "store", "--out", out
        done = run_tigon("recommend", shop_model, *where, "--now", LATER + day * DAY, *options)
        assert done.status == 0, done.err
        return dict(pl.read_csv(out)["item_id", "score"].rows())

    fresh = job(2, "--placement", "mail")
    assert worker.shown_lists("ann") == []
    sent = job(1, "--shown", "--context", '{"country": "DE"}')
    (stored,) = worker.shown_lists("ann")
    assert (stored["item_ids"], stored["context"]) == (list(sent), {"country": "DE"})
    later = job(2)
    assert {item for item in fresh if later.get(item, -np.inf) < fresh[item]} == fresh.keys() & sent
    given = "--candidates", f'["elsewhere", "{INK}"]', "--candidates-ranked"
    assert set(job(2, *given)) == {"elsewhere", INK}


@pytest.mark.parametrize("open_worker", ["sqlite"], indirect=True)
def test_a_search_page_continues_with_candidates_that_the_catalogue_lacks(open_worker):
    worker = open_worker()
    known = worker.ranker.catalogue.listed_ids()[:8]
    found = [item_id for n, each in enumerate(known) for item_id in (f"elsewhere-{n}", each)]
    fields = {"user_id": "ann", "now": LATER, "candidates": found, "candidates_ranked": True}
    fields |= {"exclude_seen": False, "pin": [{"item_id": known[0], "position": 10}]}
    pages = []
    for offset in (0, 4, 8, 12):
        pages.append(listed(worker.recommend(k=4, offset=offset, **fields)))
        worker.record([event("ann", known[-1 - offset // 4])])
    assert sorted(item_id for page in pages for item_id in page) == sorted(found)
    assert pages[2][1] == known[0]
    assert listed(worker.recommend(k=4, offset=4, **fields)) == pages[1]


@pytest.fixture
def own_redis(needs_redis, tmp_path):
    with RedisServer(tmp_path / "redis") as redis:
        yield redis


def test_a_list_makes_one_round_trip_and_waits_for_no_disk(shop_model, own_redis, monkeypatch):
    worker, trips = tigon.Recommender.load(shop_model, store=own_redis.url, follow=False), []
    worker.record([event("cookie")])
    worker.merge_user("ann", "cookie")
    worker.recommend(user_id="cookie", now=LATER)
    worker.feed.recorder.close()  # so that nothing is written behind the requests
    worker.feed.recorder.flush()
    exchange = RedisConnection._exchange
    monkeypatch.setattr(RedisConnection, "_exchange", lambda *it: trips.append(exchange(*it)))
    logged = own_redis.client.info("persistence")["aof_current_size"]
    for offset in (0, 10):
        assert len(worker.recommend(user_id="cookie", now=LATER, offset=offset).items) == 10
    assert len(trips) == 2
    assert own_redis.client.info("persistence")["aof_current_size"] == logged
    assert len(worker.feed.store.shown.of(["ann"])[0].pending) == 2
    worker.close()
