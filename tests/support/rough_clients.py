"""What rough clients send to a `Service`, for tests and for the benchmark."""

import http.client
import json
import socket
from contextlib import ExitStack, contextmanager, suppress

import psutil

HALF_HEADERS = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nContent-Ty"
HEALTH_CHECK = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
BODY_BYTES = 8 * 2**20 - 1024


def head(length, path="/recommend"):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def connect(service, data=b""):
    connection = socket.create_connection(("127.0.0.1", service.port), timeout=20)
    with suppress(ConnectionError):  # the service may have had enough
        connection.sendall(data)
    return connection


@contextmanager
def connections(service, count, data=b""):
    with ExitStack() as stack:
        yield [stack.enter_context(connect(service, data)) for _ in range(count)]


def answer(connection):
    """Return the next answer's status and JSON."""
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, json.load(response)


def is_closed(connection):
    """Read what is left, and return True once the service has closed the connection."""
    with suppress(ConnectionError):
        while connection.recv(2**20):
            pass
    return True


def repeated(start, piece, end, size=BODY_BYTES):
    """Return a body of about `size` bytes. `%d` in `piece` is its number."""
    count = (size - len(start) - len(end)) // (len(piece.replace("%d", "9999999")) + 1)
    pieces = map(piece.__mod__, range(count)) if "%d" in piece else [piece] * count
    return (start + ",".join(pieces) + end).encode()


def ordinary_item(number):
    return {
        "item_id": f"sku-{number:07}",
        "title": f"Alder Classic Ink Cartridge XL, twin pack, model {number}",
        "description": f"Prints {number % 900} sharp pages, and fits all printers of the range.",
        "brand": f"Brand {number % 200}",
        "categories": "Office > Printing > Ink Cartridge",
        "price": number % 9000 / 100,
        "in_stock": True,
    }


def cpu_seconds(service):
    return sum(sum(worker.cpu_times()[:2]) for worker in service.workers())


@contextmanager
def capped(service, *, megabytes, seconds):
    """Let each worker take only so much more memory (on Linux), and check its CPU time."""
    workers = service.workers() if psutil.LINUX else []
    limits = [worker.rlimit(psutil.RLIMIT_DATA) for worker in workers]
    for worker, (_, hard) in zip(workers, limits, strict=True):
        worker.rlimit(psutil.RLIMIT_DATA, (worker.memory_info().data + megabytes * 2**20, hard))
    started = cpu_seconds(service)
    try:
        yield
    finally:
        for worker, limit in zip(workers, limits, strict=True):
            worker.rlimit(psutil.RLIMIT_DATA, limit)
    assert cpu_seconds(service) - started < seconds
