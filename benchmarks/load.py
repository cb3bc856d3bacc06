"""A small HTTP load generator for a server on loopback. Every run is bounded in count or time."""

import asyncio
import json
import socket
import time
from collections import deque
from collections.abc import Callable, Sequence
from itertools import cycle

import httptools
import numpy as np
import uvloop

HOST = "127.0.0.1"
PATIENCE_SECONDS = 120


def post(path: str, body: object) -> bytes:
    payload = json.dumps(body).encode()
    head = f"POST {path} HTTP/1.1\r\nHost: {HOST}\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(payload)}\r\n\r\n".encode() + payload


class Connection(asyncio.Protocol):
    """Has one request in flight, and says when its answer is whole."""

    def __init__(self, on_answer: Callable[["Connection"], None], failures: list[int]) -> None:
        self._on_answer = on_answer
        self._failures = failures
        self._parser = httptools.HttpResponseParser(self)
        self.due = 0.0

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_message_complete(self) -> None:
        self.status = status = self._parser.get_status_code()
        if status >= 300:
            self._failures.append(status)
        self._on_answer(self)

    def send(self, request: bytes, due: float) -> None:
        self.due = due
        self.transport.write(request)


async def _connect(port: int, count: int, *arguments: object) -> list[Connection]:
    loop = asyncio.get_running_loop()
    opened = [
        await loop.create_connection(
            lambda: Connection(*arguments), HOST, port, family=socket.AF_INET
        )
        for _ in range(count)
    ]
    return [connection for _, connection in opened]


def _finish(connections: Sequence[Connection], failures: list[int]) -> None:
    for connection in connections:
        connection.transport.close()
    if failures:
        raise RuntimeError(f"{len(failures)} requests failed, the first with {failures[0]}")


def closed_loop(
    port: int, requests: Sequence[bytes], clients: int, seconds: float, *, may_refuse: bool = False
) -> np.ndarray:
    """Keep `clients` requests in flight, and return the latency of each that finished in time.

    With `may_refuse`, a 503 is no failure: it is left out, and its client asks again at once.
    """

    async def run() -> list[float]:
        latencies, failures, pending = [], [], cycle(requests)

        def on_answer(connection: Connection) -> None:
            if (now := time.perf_counter()) < end:
                if connection.status < 300:
                    latencies.append(now - connection.due)
                connection.send(next(pending), time.perf_counter())

        connections = await _connect(port, clients, on_answer, failures)
        end = time.perf_counter() + seconds
        for connection in connections:
            connection.send(next(pending), time.perf_counter())
        await asyncio.sleep(seconds + 0.2)
        _finish(connections, [each for each in failures if each != 503 or not may_refuse])
        return latencies

    return np.array(uvloop.run(run()))


def send_all(port: int, requests: Sequence[bytes], clients: int) -> None:
    """Send each request once, with `clients` in flight."""

    async def run() -> None:
        failures, pending, idle = [], deque(requests), asyncio.Queue()

        def send_next(connection: Connection) -> None:
            if pending:
                connection.send(pending.popleft(), 0)
            else:
                idle.put_nowait(connection)

        connections = await _connect(port, clients, send_next, failures)
        for connection in connections:
            send_next(connection)
        async with asyncio.timeout(PATIENCE_SECONDS):
            for _ in connections:
                await idle.get()
        _finish(connections, failures)

    uvloop.run(run())


def open_loop(
    port: int, streams: Sequence[tuple[Sequence[bytes], float]], seconds: float
) -> list[np.ndarray]:
    """Send each stream at its Poisson rate, whatever the answers do, and return its latencies.

    A latency counts from when the request was due, so it includes any wait for a free connection,
    and this generator's own lateness: its timer ticks in whole milliseconds.
    """

    async def drive(requests: Sequence[bytes], rate: float, seed: int) -> np.ndarray:
        count = int(rate * seconds)
        latencies, failures, waiting, pending = [], [], deque(), cycle(requests)
        done = asyncio.Event()

        def on_answer(connection: Connection) -> None:
            latencies.append(time.perf_counter() - connection.due)
            if waiting:
                connection.send(next(pending), waiting.popleft())
            else:
                idle.append(connection)
            if len(latencies) == count:
                done.set()

        connections = await _connect(port, min(128, int(rate)), on_answer, failures)
        idle = deque(connections)
        moments = np.random.default_rng(seed).exponential(1 / rate, count).cumsum()
        for moment in (moments + time.perf_counter()).tolist():
            while (delay := moment - time.perf_counter()) > 0:
                await asyncio.sleep(max(delay, 0.001))
            if idle:
                idle.popleft().send(next(pending), moment)
            else:
                waiting.append(moment)
        await asyncio.wait_for(done.wait(), PATIENCE_SECONDS)
        _finish(connections, failures)
        return np.array(latencies)

    async def run() -> list[np.ndarray]:
        return await asyncio.gather(*(drive(*stream, seed) for seed, stream in enumerate(streams)))

    return uvloop.run(run())
