"""Shown lists over HTTP."""

import time

import pytest

from tests.support.processes import Service
from tests.support.shop import INK, LATER, PRINTER, event, ok, record, refused


def lists_of(client, user_id):
    return ok(client.get("/shown", params={"user_id": user_id}))["lists"]


def ids(answer):
    return [item["item_id"] for item in answer["items"]]


def test_every_route_remembers_its_list_unless_it_is_not_shown(client):
    fields = {"user_id": "every-route", "k": 3, "now": LATER, "context": {"country": "DE"}}
    bodies = {"/recommend": {}, "/similar": {"item_id": INK}, "/together": {"item_ids": [INK]}}
    for route, body in bodies.items():
        ok(client.post(route, json=fields | body | {"shown": False}))
    refused(client.post("/similar", json=fields | {"item_id": "no-such-item"}), 404)
    refused(
        client.post("/recommend/batch", json={"requests": [fields, fields | {"predict": "?"}]}), 422
    )
    assert lists_of(client, "every-route") == []

    answers = [ok(client.post(route, json=fields | body)) for route, body in bodies.items()]
    batch = {"requests": [fields | {"k": 2}, fields | {"shown": False}]}
    answers.append(ok(client.post("/recommend/batch", json=batch))["results"][0])
    assert lists_of(client, "every-route") == [
        {
            "timestamp": LATER,
            "item_ids": ids(answer),
            "offset": 0,
            "context": {"country": "DE"},
            "recommendation_id": answer["recommendation_id"],
        }
        for answer in answers
    ]
    ok(client.delete("/users/every-route"))
    assert lists_of(client, "every-route") == []


def test_two_pages_of_one_batch_are_of_one_list(client):
    fields = {"user_id": "one-batch", "now": LATER + 60, "k": 5, "max_seen": 2**70}
    ok(client.post("/recommend", json=fields))
    record(client, event("one-batch"))
    requests = [fields, fields | {"offset": 5}, fields | {"k": 10, "shown": False}]
    first, second, whole = ok(client.post("/recommend/batch", json={"requests": requests}))[
        "results"
    ]
    assert ids(first) + ids(second) == ids(whole)


SEARCH = {"user_id": 17, "timestamp": "2025-12-01T09:30:00Z", "item_ids": [INK, 5]}


@pytest.mark.parametrize(
    ("lists", "message"),
    [
        ([SEARCH] * 201, "200 entries; send fewer at a time, or raise TIGON_MAX_SHOWN_LISTS"),
        ([SEARCH | {"item_ids": [INK] * 201}], "TIGON_MAX_SHOWN_ITEMS"),
        ([SEARCH, {"item_ids": [INK], "timestamp": LATER}], "lists[1].user_id: required"),
        ([SEARCH, SEARCH | {"timestamp": int(time.time()) + 10**6}], "lists[1].timestamp: "),
        ([SEARCH | {"context": {"a": []}}], "lists[0].context: "),
    ],
)
def test_one_bad_list_refuses_all(client, lists, message):
    assert message in refused(client.post("/shown", json={"lists": lists}), 422)
    assert lists_of(client, 17) == []


def test_a_site_reports_its_own_lists(client):
    lists = [SEARCH | {"user_id": user_id, "context": {}} for user_id in ("reported", "null")]
    receipt = ok(client.post("/shown", json={"lists": lists}))
    assert receipt["recorded"] == 1
    assert receipt["warnings"] == ["user_id: 'null' stands for no user, so its lists are left out"]
    assert ok(client.post("/shown", json={"lists": lists}))["duplicates"] == 1
    assert [each["item_ids"] for each in lists_of(client, "reported")] == [[INK, "5"]]


def test_page_two_may_reach_another_worker_at_once(shop_model, redis_url):
    keys = {"api_key": "reader", "admin_key": "admin"}
    with Service(shop_model, store=redis_url, workers=2, **keys) as service:
        first, second = service.connect_to_each_worker().values()
        refused(first.post("/shown", json={"lists": []}), 401)
        first.headers["Authorization"] = second.headers["Authorization"] = "Bearer reader"
        ok(first.post("/shown", json={"lists": []}))
        refused(first.get("/shown?user_id=ann"), 403)
        for number in range(3):
            fields = {"user_id": f"u{number}", "now": LATER + 60}
            given = ids(ok(first.post("/recommend", json=fields)))
            with_history = {"history": [{"item_id": PRINTER, "timestamp": LATER}], "offset": 1}
            assert ids(ok(second.post("/recommend", json=fields | with_history)))[:9] == given[1:]
