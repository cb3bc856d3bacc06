"""Bad requests get a 4xx that names the cause, and store nothing."""

import json
import socket

import pytest

from tests.support.shop import AFTER_PRINTER, ok, refused

EVENT = AFTER_PRINTER["history"][0]
MIB = 2**20


def nested(depth):
    return [nested(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"history": None}, "history"),
        ({"history": [EVENT] * 10_001}, "history"),
        ({"history": [{"item_id": "a"}]}, "history[0].timestamp"),
        ({"history": [EVENT | {"stars": 5}]}, "history[0].stars"),
        *(
            ({"history": [EVENT, EVENT | {"timestamp": time}]}, "history[1].timestamp")
            for time in (-1, 1e30, 10**400, "2026-02-30", "today", True, None, float("nan"))
        ),
        *(
            ({"history": [EVENT | {"item_id": item_id}]}, "history[0].item_id")
            for item_id in ("", "x" * 257, 1.5, True, None)
        ),
        ({"now": float("inf")}, "now"),
        ({"now": EVENT["timestamp"] - 10 * 86400}, "now"),
        *(({"k": k}, "k") for k in (0, 1001, "3", 2.5, True)),
        ({"beam": 1001}, "beam"),
        ({"mode": "best"}, "mode"),
        ({"exclude": ["a"] * 10_001}, "exclude"),
        ({"candidates": ["a"] * 10_001}, "candidates"),
        ({"diversity": float("nan")}, "diversity"),
        ({"new_item_share": {"min": 0.5, "max": 0.2}}, "new_item_share"),
        ({"filter": {"price": {"lte": float("inf")}}}, "filter"),
        ({"filter": {"price": {"near": 3}}}, "filter.price"),
        ({"filter": {"price": nested(40)}}, "filter"),
        ({"top_k": 3}, "top_k"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_field_is_named(client, fields, field):
    response = client.post("/recommend", content=json.dumps(AFTER_PRINTER | fields))
    assert refused(response, 422).startswith(f"{field}: ")


def test_requests_at_the_limits_are_served(client):
    most = {"history": [EVENT] * 10_000, "exclude": ["a"] * 10_000, "k": 1000, "beam": 1000}
    assert ok(client.post("/recommend", json=most))["items"]
    requests = [{"history": []}] * 256
    assert len(ok(client.post("/recommend/batch", json={"requests": requests}))["results"]) == 256
    response = client.post("/recommend/batch", json={"requests": [*requests, requests[0]]})
    assert refused(response, 422).startswith("requests: at most 256")
    ok(client.post("/items", json={"items": [{"item_id": "deepest", "tree": nested(13)}]}))


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        (b'{"item_id": "x", "price": NaN}', "items[1]: price must be a finite"),
        (b'{"item_id": "x", "sizes": [{"cm": -Infinity}]}', "sizes must be a finite"),
        (b'{"item_id": "x", "price": 1e999}', "price must be a finite"),
        (b'{"item_id": "x", "code": 99999999999999999999}', "code must fit in 64 bits"),
        (b'{"item_id": "x", "embedding": [NaN]}', "items[1].embedding"),
        (b'{"item_id": "x", "embedding": [1]}', "items[1].embedding"),
        (b'{"item_id": "x", "title": "\xff\xfe"}', "broken UTF-8"),
        (b'{"item_id": "x", "title": "\\ud800"}', "lone surrogate"),
        (b'{"item_id": "\\udc00"}', "lone surrogate"),
        (b'{"item_id": "x", "\\ud800x": 1}', "lone surrogate"),
        (b'{"item_id": "x", "hidden": "yes"}', "items[1].hidden"),
        (b'{"item_id": "x", "_tigon": 1}', "reserved"),
        (b'{"title": "no ID"}', "items[1].item_id: required"),
        (b'{"item_id": "innocent"}', "given twice"),
        (json.dumps({"item_id": "x", "tree": nested(14)}).encode(), "tree is nested too deep"),
        (b"[" * 100_000, "nested too deep"),
        (json.dumps({"item_id": "x", "title": "é" * 17_000}).encode(), "TIGON_MAX_ITEM_BYTES"),
        (b",".join(b'{"item_id": %d}' % number for number in range(1000)), "at most 1000"),
        (b'{"item_id": "x"', "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_item_stores_nothing(client, item, cause):
    body = b'{"items": [{"item_id": "innocent", "title": "Tent"}, %b]}' % item
    assert cause in refused(client.post("/items", content=body), 422)
    refused(client.get("/items/innocent"), 404)


def test_patches_cannot_grow_an_item_past_the_limit(client):
    ok(client.post("/items", json={"items": [{"item_id": "growing", "a": "x" * 20_000}]}))
    assert "bytes" in refused(client.patch("/items/growing", json={"b": "x" * 20_000}), 422)
    assert refused(client.patch("/items/growing", json={"item_id": "y"}), 422).startswith("item_id")


def test_a_bad_id_in_a_path_is_named(client):
    for item_id in ("x" * 257, "%FF"):
        assert refused(client.delete(f"/items/{item_id}"), 422).startswith("item_id")


@pytest.mark.parametrize("path", ["/recommend", "/items"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_body_is_refused_before_it_ends(service, path, chunked):
    framing = "Transfer-Encoding: chunked" if chunked else f"Content-Length: {8 * MIB + 1}"
    with socket.create_connection(("127.0.0.1", service.port), timeout=30) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: test\r\n{framing}\r\n\r\n".encode())
        if chunked:
            connection.sendall(b"%x\r\n%b\r\n" % (MIB, b" " * MIB) * 9)
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


def test_a_chunked_body_within_the_limit_is_served(client):
    body = json.dumps(AFTER_PRINTER).encode()
    assert ok(client.post("/recommend", content=iter([body[:9], body[9:]])))["items"]


def test_routing_errors_have_the_same_shape(client):
    refused(client.get("/nowhere"), 404)
    refused(client.post("/recommend", content=b""), 422)
    for path, allowed in (("/recommend", "POST"), ("/items/a", "GET, PATCH, DELETE")):
        response = client.put(path)
        refused(response, 405)
        assert response.headers["allow"] == allowed
