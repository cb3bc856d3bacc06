"""POST /events, and the routes that name a user."""

import time

import pytest

from tests.support.processes import Service, wait_until
from tests.support.shop import (
    INK,
    LATER,
    PRINTER,
    counted,
    event,
    new_ink,
    ok,
    record,
    refused,
    register,
    without_id,
)

TENT = "corvid-eco-tent"


@pytest.fixture(scope="module")
def service(shop_model):
    with Service(shop_model, "--access-log", max_events=50) as running:
        yield running


def ask(client, **fields):
    return without_id(ok(client.post("/recommend", json={"now": LATER + 600} | fields)))


def inline(*events):
    return [{name: value for name, value in each.items() if name != "user_id"} for each in events]


def test_a_user_id_gives_the_list_of_the_same_history_inline(client):
    events = [event("ann", TENT, -9000, quantity=2, value=80.5, order_id="A17"), event("ann")]
    assert record(client, *events) == {"recorded": 2, "duplicates": 0, "warnings": []}
    expected = ask(client, history=inline(*events))
    assert (expected["fallback"], expected["warnings"]) == (False, [])
    assert ask(client, user_id="ann") == expected
    assert ask(client, user_id="nobody") == ask(client, history=[])

    requests = [{"user_id": "nobody"}, {"history": inline(*events)}, *[{"user_id": "ann"}] * 20]
    body = {"requests": [request | {"now": LATER + 600} for request in requests]}
    results = ok(client.post("/recommend/batch", json=body))["results"]
    assert [result["fallback"] for result in results] == [True] + [False] * 21
    assert {result["items"][0]["item_id"] for result in results[1:]} == {
        expected["items"][0]["item_id"]
    }


def test_a_history_is_joined_with_the_stored_one_without_duplicates(client):
    stored, fresh = [event("bo", TENT, -9000), event("bo", INK, -60)], event("bo", quantity=1)
    record(client, *stored)
    joined = ask(client, user_id="bo", history=inline(fresh, stored[1]))
    assert joined == ask(client, history=inline(*stored, fresh))
    assert len(ok(client.get("/users/bo"))["events"]) == 2


def test_stored_events_after_now_are_left_out_with_a_warning(client):
    record(client, event("cy", TENT, -9000), event("cy"))
    answer = ask(client, user_id="cy", now=LATER - 8000)
    assert answer["warnings"] == ["now: later stored events are left out (1)"]
    earlier = ask(client, history=inline(event("cy", TENT, -9000)), now=LATER - 8000)
    assert answer["items"] == earlier["items"]


def test_events_are_counted_on_return_and_a_retry_counts_nothing(service, client):
    rush = [event(f"fan-{number}", TENT, 100) for number in range(50)]
    before, recorded = counted(client), service.metric("tigon_events_total", outcome="recorded")
    score = ask(client, history=[], candidates=[TENT])["items"][0]["score"]
    assert record(client, *rush)["recorded"] == 50
    trending = ask(client, history=[], k=1)["items"][0]
    assert trending["item_id"] == TENT
    assert trending["score"] > score
    assert record(client, *rush) == {"recorded": 0, "duplicates": 50, "warnings": []}
    assert ask(client, history=[], k=1)["items"] == [trending]
    assert counted(client) == before + 50
    assert service.metric("tigon_events_total", outcome="recorded") == recorded + 50


def test_an_unknown_item_counts_once_it_is_registered_and_an_unknown_type_warns(service, client):
    before = counted(client)
    assert record(client, event("di", "ink-to-come", event_type="Wish"))["warnings"] == []
    assert counted(client) == before
    assert service.metric("tigon_unknown_item_events_total") == 1
    assert ask(client, user_id="di")["unknown_items"] == ["ink-to-come"]
    register(client, new_ink("ink-to-come"))
    wait_until(lambda: counted(client) == before + 1)
    assert not ask(client, user_id="di")["fallback"]
    (warning,) = record(client, event("dee", event_type="Teleport"))["warnings"]
    assert "'Teleport'" in warning
    assert ask(client, user_id="dee")["fallback"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"timestamp": time.time() + 10**6}, "events[1].timestamp: "),
        ({"item_id": None}, "events[1].item_id: "),
        ({"user_id": "u" * 257}, "TIGON_MAX_ID_LENGTH"),
        ({"quantity": "two"}, "events[1].quantity: "),
        ({"received_at": 5}, "events[1].received_at: unknown field"),
    ],
    ids=["future", "item", "user", "quantity", "field"],
)
def test_one_invalid_event_refuses_the_call(client, bad, message):
    body = {"events": [event("ed"), event("ed", INK) | bad]}
    assert message in refused(client.post("/events", json=body), 422)
    assert ok(client.get("/users/ed")) == {"user_id": "ed", "events": []}


def test_calls_are_bounded_and_a_request_needs_a_user_or_a_history(client):
    assert record(client) == {"recorded": 0, "duplicates": 0, "warnings": []}
    many = {"events": [event("flo")] * 51}
    assert "TIGON_MAX_EVENTS" in refused(client.post("/events", json=many), 422)
    assert refused(client.post("/recommend", json={}), 422).startswith("history: required")
    batch = {"requests": [{"user_id": 7}, {"user_id": None}]}
    assert "requests[1].history: " in refused(client.post("/recommend/batch", json=batch), 422)


def test_a_visitor_is_merged_shown_and_erased(service, client):
    details = {"event_type": "Buy", "quantity": -1, "order_id": "7", "recommendation_id": "r"}
    events = [event("cookie", TENT, -50, **details), event("cookie"), event("a/merge")]
    record(client, *events)
    before, path = counted(client), "/users/a%2Fmerge"
    for moved in (1, 0):
        merged = ok(client.post(f"{path}/merge", json={"from": "cookie"}))
        assert merged == {"user_id": "a/merge", "moved": moved}
    assert ok(client.get(path)) == {"user_id": "a/merge", "events": inline(*events[:2])}
    assert ok(client.get("/users/cookie"))["events"] == inline(*events[:2])
    assert ask(client, user_id="cookie") == ask(client, user_id="a/merge")
    assert record(client, *events)["duplicates"] == 3
    assert counted(client) == before

    refused(client.delete("/users/a/merge"), 405)
    assert [ok(client.delete(path))["erased"] for _ in range(2)] == [2, 0]
    retried = record(client, *events)
    assert (retried["recorded"], retried["duplicates"]) == (0, 0)
    assert "events: 3 are not stored, since their user was erased" in retried["warnings"]
    assert service.metric("tigon_left_out_events_total", reason="erased") == 3
    assert ask(client, user_id="a/merge")["fallback"]


def test_one_item_s_events_are_taken_back(client):
    record(client, event("gus/events"), event("gus"), event("gus", TENT), event("gus", TENT, 1))
    refused(client.delete("/users/gus/events"), 422)
    refused(client.get("/users/gus/events"), 405)
    taken = ok(client.delete("/users/gus/events", params={"item_id": TENT}))
    assert taken == {"user_id": "gus", "erased": 2}
    assert ok(client.get("/users/gus"))["events"] == inline(event("gus"))
    assert ok(client.delete("/users/gus%2Fevents"))["erased"] == 1


def test_a_placeholder_is_no_user(client):
    (warning,) = record(client, event("undefined"))["warnings"]
    assert "'undefined' stands for no user" in warning
    assert ask(client, user_id="undefined")["fallback"]


def test_no_log_or_metric_names_a_user(service, client):
    user = "private-person"
    record(client, event(user))
    ask(client, user_id=user)
    for method in ("GET", "DELETE", "PUT", "POST"):
        for tail in ("", "/merge", "/other", "%FF", "x" * 300):
            client.request(method, f"/users/{user}{tail}", json={"from": f"{user}-cookie"})
    for body in (f'{{"user_id": "{user}"', f'{{"user_id": ["{user}"]}}', f'"{user}"'):
        assert client.post("/recommend", content=body).status_code == 422
    client.post("/events", json={"events": [event(user, timestamp=user)]})
    client.get("/healthz", headers={"X-Request-ID": "the-last"})
    wait_until(lambda: "the-last" in service.log())
    assert "/users/{user_id}/merge" in service.log()
    assert user not in service.log() + client.get("/metrics").text
    assert PRINTER not in client.get("/metrics").text
