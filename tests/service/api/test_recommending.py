"""The ranking routes, against the ranker that they wrap."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from datetime import UTC, datetime
from unittest.mock import ANY

import pytest

from tests.support.processes import Service
from tests.support.shop import AFTER_PRINTER, BOUGHT_AT, INK, MODES, PRINTER, ok, refused
from tigon_models.bundle.directory import ModelDirectory
from tigon_models.query import Query, Selection
from tigon_models.ranker import Ranker


@pytest.fixture(scope="module")
def service(shop_model):
    """Its catalogue is never changed, so that it equals the ranker's."""
    with Service(shop_model) as running:
        yield running


@pytest.fixture(scope="module")
def ranker(shop_model):
    return Ranker(ModelDirectory(shop_model).open())


def as_json(recommendation):
    answer = asdict(recommendation)
    for item in answer["items"]:
        item["score"] = pytest.approx(item["score"], abs=1e-3)
        for fields in (item["reason"] or {}, item):
            for absent in [name for name, value in fields.items() if value is None]:
                del fields[absent]
    return answer | {"recommendation_id": ANY}


def query(**fields):
    after_printer = {"item_ids": [PRINTER], "timestamps": [BOUGHT_AT], "now": BOUGHT_AT + 600}
    return Query(**after_printer | fields)


@pytest.mark.parametrize(
    "fields",
    [
        {},
        *({"mode": mode} for mode in MODES),
        {"k": 3, "beam": 2, "mode": "liger"},
        {"k": 700, "exclude_seen": False},
        {"exclude": [INK]},
        {"candidates": [INK, "corvid-eco-tent"]},
        {"candidates": []},
        {"filter": {"brand": ["Corvid"], "price": {"lte": 20}}, "include_attributes": True},
        {"diversity": 0.9},
    ],
    ids=str,
)
def test_each_field_reaches_the_ranker(client, ranker, fields):
    answer = ok(client.post("/recommend", json=AFTER_PRINTER | fields))
    assert answer == as_json(ranker.recommend(query(**fields)))


def test_new_item_share_bounds_the_cold_items(client):
    for share, count in (({"min": 0.4, "max": 0.4}, 4), ({"max": 0}, 0), ({"min": 1}, 10)):
        items = ok(client.post("/recommend", json=AFTER_PRINTER | {"new_item_share": share}))
        assert sum(item["source"] == "new" for item in items["items"]) == count


def test_now_is_given_withheld_or_the_servers(client, ranker):
    def top_title(bought_at, **fields):
        history = [{"item_id": PRINTER, "timestamp": bought_at}]
        return ok(client.post("/recommend", json={"history": history} | fields))["items"][0]

    assert "ink" in top_title(time.time() - 600)["item_id"]
    assert "paper" in top_title(time.time() - 40 * 86400)["item_id"]
    assert top_title(time.time() + 30)  # a client's clock runs a little ahead
    withheld = as_json(ranker.recommend(query(now=None)))["items"][0]
    assert top_title(BOUGHT_AT, now="unknown") == withheld


def test_every_form_of_a_time_means_the_same(client):
    moment = datetime.fromtimestamp(BOUGHT_AT, UTC)
    forms = [BOUGHT_AT * 1000, BOUGHT_AT + 0.5, moment.isoformat(), f"{moment:%Y-%m-%dT%H:%M:%S}"]
    expected = ok(client.post("/recommend", json=AFTER_PRINTER)) | {"recommendation_id": ANY}
    for form in forms:
        history = [{"item_id": PRINTER, "timestamp": form}]
        assert ok(client.post("/recommend", json=AFTER_PRINTER | {"history": history})) == expected


@pytest.mark.parametrize("item_ids", [[], ["never seen", 7]])
def test_a_history_with_nothing_usable_gets_popular_items(client, item_ids):
    history = [{"item_id": item_id, "timestamp": BOUGHT_AT} for item_id in item_ids]
    answer = ok(client.post("/recommend", json={"history": history}))
    assert answer["fallback"]
    assert answer["unknown_items"] == list(map(str, item_ids))
    assert [item["source"] for item in answer["items"]] == ["popular"] * 10


def test_similar_takes_the_same_filters(client, ranker):
    fields = {"k": 4, "filter": {"brand": "Fennel"}}
    answer = ok(client.post("/similar", json={"item_id": INK} | fields))
    assert answer == as_json(ranker.similar(INK, Selection(**fields)))
    assert refused(client.post("/similar", json={"item_id": "nope"}), 404).startswith("item_id")


def test_a_batch_answers_in_order_or_names_the_bad_request(client, ranker):
    requests = [AFTER_PRINTER | {"k": k, "mode": MODES[k % 4]} for k in range(1, 71)]
    results = ok(client.post("/recommend/batch", json={"requests": requests}))["results"]
    assert results == [as_json(ranker.recommend(query(k=r["k"], mode=r["mode"]))) for r in requests]
    assert ok(client.post("/recommend/batch", json={"requests": []})) == {"results": []}

    requests[40] = AFTER_PRINTER | {"filter": {"price": {"about": 3}}}
    message = refused(client.post("/recommend/batch", json={"requests": requests}), 422)
    assert message.startswith("requests[40].filter.price")


def test_concurrent_clients_each_get_their_own_answer(service, ranker):
    item_ids = ranker.catalogue.item_ids[:8]

    def ask(item_id):
        body = AFTER_PRINTER | {"history": [{"item_id": item_id, "timestamp": BOUGHT_AT}]}
        own = service.connect()
        return [ok(own.post("/recommend", json=body)) for _ in range(20)]

    with ThreadPoolExecutor(8) as pool:
        for item_id, answers in zip(item_ids, pool.map(ask, item_ids), strict=True):
            assert answers == [as_json(ranker.recommend(query(item_ids=[item_id])))] * 20
