"""Clients that send nothing, too little or too much, or that don't read."""

import resource
import select
import socket

import pytest

from tests.support.processes import Service, wait_until
from tests.support.rough_clients import (
    HALF_HEADERS,
    HEALTH_CHECK,
    answer,
    capped,
    connect,
    connections,
    head,
    is_closed,
)
from tests.support.shop import ok, recommended, refused

OPEN_FILES = 200


@pytest.fixture(scope="module")
def impatient(shop_model):
    waits = {"header_timeout_seconds": 1, "body_timeout_seconds": 1, "keep_alive_seconds": 2}
    with Service(shop_model, **waits) as running:
        yield running


@pytest.fixture(scope="module")
def cramped(shop_model):
    """It can't raise its limit on open files, and waits for longer than the tests do."""
    service = Service(
        shop_model, header_timeout_seconds=99, body_timeout_seconds=99, max_buffered_bytes=2**24
    )
    service.limits = {resource.RLIMIT_NOFILE: OPEN_FILES}
    with service:
        yield service


def dropped(service, reason):
    service.client = service.connect()  # the last one may have been idle for too long
    return service.metric("tigon_dropped_connections_total", reason=reason)


def test_a_client_that_stops_is_told_which_limit_it_passed(impatient):
    chunked = b"POST /events HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n5\r\n{"
    stops = [(b"", "HEADER"), (HALF_HEADERS, "HEADER"), (head(9) + b"{", "BODY"), (chunked, "BODY")]
    opened = [connect(impatient, data) for data, _ in stops]
    reused = [connect(impatient, HEALTH_CHECK) for _ in range(2)]
    for connection, data in zip(reused, (HALF_HEADERS, b"\r\n"), strict=True):
        assert answer(connection)[0] == 200
        connection.sendall(data)
    answered_early = connect(impatient, head(2**30) + b"{")
    assert answer(answered_early)[0] == 413

    limits = [limit for _, limit in stops] + ["HEADER"] * 2
    for connection, limit in zip(opened + reused, limits, strict=True):
        status, body = answer(connection)
        assert status == 408
        assert f"TIGON_{limit}_TIMEOUT_SECONDS" in body["error"]["message"]
    assert all(map(is_closed, [*opened, *reused, answered_early]))
    assert (dropped(impatient, "headers"), dropped(impatient, "body")) == (4, 3)


def test_a_body_may_trickle_but_headers_may_not(impatient):
    body = b'{"history":[]}'.rjust(1000)
    unsent = iter(body)
    with connect(impatient, head(len(body))) as slow, connect(impatient, HALF_HEADERS) as endless:
        (answered := select.poll()).register(endless, select.POLLIN)

        def trickle():
            slow.sendall(bytes([next(unsent)]))
            endless.sendall(b"p")

        # A wait that each byte began anew would never end.
        wait_until(lambda: answered.poll(100) or trickle())
        assert answer(endless)[0] == 408
        slow.sendall(bytes(unsent))  # it began first, and has the same limit
        assert answer(slow)[0] == 200


def test_a_client_that_reads_nothing_neither_piles_up_work_nor_stays(impatient):
    requests = b"GET /openapi.json HTTP/1.1\r\n\r\n" * 2**16
    with capped(impatient, megabytes=100, seconds=10), connect(impatient) as deaf:
        deaf.settimeout(0.2)
        with pytest.raises(socket.timeout):
            for _ in range(100):
                deaf.sendall(requests)
        wait_until(lambda: dropped(impatient, "unread"), seconds=20)


def test_pipelined_requests_are_answered_in_full(service):
    with connect(service, HEALTH_CHECK * 3000) as connection:
        received = b""
        while received.count(b'{"status":"ok"}') < 3000:
            received += (more := connection.recv(2**20))
            assert more


@pytest.mark.parametrize(
    "data",
    [
        b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 2**16 + b"\r\n\r\n",
        b"GET /healthz HTTP/1.1\r\nCookie: " + b"x" * 2**24,
        b"GET /healthz HTTP/1.1\r\n" + b"a: b\r\n" * 2**20,
        b"GET /" + b"x" * 2**22,
        head(0).replace(b"Content-Length: 0", b"Transfer-Encoding: chunked")
        + b"0\r\nTrailer: "
        + b"x" * 2**22,
    ],
    ids=["just over", "endless", "many", "path", "trailer"],
)
def test_huge_headers_are_refused(service, data):
    with capped(service, megabytes=50, seconds=1), connect(service, data) as connection:
        status, body = answer(connection)
    assert status == 431
    assert "TIGON_MAX_HEADER_BYTES" in body["error"]["message"]


def test_large_cookies_pass_and_what_is_not_http_gets_json(service):
    ok(service.client.get("/healthz", headers={"Cookie": "x" * 60_000}))
    with connect(service, b"\x16\x03\x01 a TLS handshake") as connection:
        assert answer(connection)[1]["error"]["code"] == "invalid_request"


@pytest.mark.parametrize(
    "data", [b"", HALF_HEADERS, head(9) + b"{", HEALTH_CHECK], ids=["none", "head", "body", "idle"]
)
def test_more_connections_than_files_keep_nobody_out(cramped, data):
    regular = cramped.connect()
    stream = regular.get("/healthz").extensions["network_stream"]
    with connections(cramped, 2 * OPEN_FILES, data):
        with connect(cramped, HEALTH_CHECK) as probe:
            assert answer(probe)[0] == 200
        if data != HEALTH_CHECK:
            assert regular.get("/healthz").extensions["network_stream"] is stream
        assert recommended(cramped.connect())
        assert dropped(cramped, "connections") >= OPEN_FILES
    assert "TIGON_MAX_CONNECTIONS" in cramped.log()


def test_unfinished_bodies_share_a_bounded_memory(cramped):
    almost = head(2**23) + b" " * (2**23 - 1)
    with capped(cramped, megabytes=100, seconds=5), connections(cramped, 30, almost) as opened:
        status, body = answer(opened[0])
        assert (status, body["error"]["code"]) == (503, "overloaded")
        assert "TIGON_MAX_BUFFERED_BYTES" in body["error"]["message"]
    client = cramped.connect()
    for _ in range(3):  # what has been answered no longer counts
        assert "JSON" in refused(client.post("/recommend", content=b" " * 2**23), 422)
