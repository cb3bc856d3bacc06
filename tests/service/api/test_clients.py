"""What ordinary clients send: upgrades, nulls, empty lists, and what a route doesn't take."""

import json
import re
import shutil
import subprocess

import pytest

from tests.support.rough_clients import answer, connect
from tests.support.shop import (
    AFTER_PRINTER,
    INK,
    PRINTER,
    event,
    new_ink,
    ok,
    record,
    refused,
    register,
    without_id,
)

ASKED = {
    "/recommend": AFTER_PRINTER,
    "/similar": {"item_id": PRINTER},
    "/together": {"item_ids": [PRINTER]},
}
UPGRADE = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"


@pytest.fixture(scope="module")
def spec(service):
    return ok(service.client.get("/openapi.json"))


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl_may_ask_for_http2(service):
    command = ["curl", "-sS", "--noproxy", "*", "--http2", "-d", json.dumps(AFTER_PRINTER)]
    done = subprocess.run([*command, f"{service.url}/recommend"], capture_output=True, check=True)
    assert len(json.loads(done.stdout)["items"]) == 10


def test_an_upgrade_loses_no_body_however_it_comes(service):
    body, start = json.dumps(AFTER_PRINTER).encode(), b"POST /recommend HTTP/1.1\r\n" + UPGRADE
    sized = start + b"Content-Length: %d\r\n" % len(body)
    chunked = start + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    with connect(service) as connection:
        for request in (sized + b"\r\n" + body, chunked):
            connection.sendall(request)
            assert len(answer(connection)[1]["items"]) == 10
        connection.sendall(sized + b"Expect: 100-continue\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert len(answer(connection)[1]["items"]) == 10


@pytest.mark.parametrize("path", ASKED)
def test_null_and_an_empty_list_mean_not_given(client, spec, path):
    fields = spec["components"]["schemas"][f"{path[1:].title()}Request"]["properties"]
    empty = dict.fromkeys(("filter", "max_per", "new_item_share", "boost", "pin", "exclude"), ())
    inner = {"new_item_share": {"min": None, "max": None}, "boost": [{"filter": [], "factor": 1}]}
    plain, *others = (
        without_id(ok(client.post(path, json=given | ASKED[path])))
        for given in ({}, dict.fromkeys(fields), empty, inner)
    )
    assert others == [plain] * 3


def test_so_they_do_in_events_and_items(client, spec):
    nulls = dict.fromkeys(spec["components"]["schemas"]["SentEvent"]["properties"])
    sent = nulls | event("php"), event("php", INK, context=[])
    assert record(client, *sent)["recorded"] == 2
    register(client, new_ink("php-ink", hidden=None, embedding=None))
    for body in ([], {"item_id": None, "hidden": None}):
        assert ok(client.patch("/items/php-ink", json=body))["hidden"] is False
    ok(client.delete("/items/php-ink"))


def test_no_route_takes_a_parameter_or_a_body_that_it_does_not_know(client, spec):
    for template, operations in spec["paths"].items():
        path = re.sub(r"\{\w+\}", "nobody", template)
        for method, operation in operations.items():
            message = refused(client.request(method, f"{path}?colour=red"), 422)
            assert message.startswith("colour: unknown query parameter"), (method, path)
            if "requestBody" not in operation:
                sent = client.request(method, path, json={"colour": "red"})
                assert refused(sent, 422).startswith("body:"), (method, path)
    assert "given 2 times" in refused(client.get("/items?limit=1&limit=2"), 422)
    ok(client.request("DELETE", "/users/nobody", json={}))


def test_a_call_to_take_back_one_event_never_erases_its_user(client):
    record(client, event("undo", PRINTER), event("undo", INK, 100))
    assert "item_id" in refused(client.delete(f"/users/undo?item_id={INK}"), 422)
    assert "body" in refused(client.request("DELETE", "/users/undo", json={"item_id": INK}), 422)
    assert len(ok(client.get("/users/undo"))["events"]) == 2


@pytest.mark.parametrize("path", ["/similar", "/together"])
def test_a_users_dislikes_hold_on_a_product_page(client, path):
    def first(**fields):
        return ok(client.post(path, json=ASKED[path] | fields))["items"][0]["item_id"]

    record(client, event(f"picky{path}", disliked := first(), event_type="Not Interested"))
    assert first(user_id=f"picky{path}") != disliked == first(user_id="someone else")


@pytest.mark.parametrize("fields", [{"event_type": "teleport"}, {"rating": 1}])
def test_what_the_model_cannot_read_of_an_event_is_warned_of(client, fields):
    history = [AFTER_PRINTER["history"][0] | fields]
    for answered in (
        ok(client.post("/recommend", json={"history": history})),
        record(client, event("unread", **fields)),
    ):
        (warning,) = answered["warnings"]
        assert warning.startswith(f"{next(iter(fields))}:")


@pytest.mark.parametrize(
    "context", [dict.fromkeys("abcdefghi", "x"), {"city": "x" * 65}, {"city": ["x"]}, "DE"]
)
def test_a_context_is_a_few_short_strings(client, context):
    sent = client.post("/events", json={"events": [event("placed", context=context)]})
    assert refused(sent, 422).startswith("events[0].context:")
