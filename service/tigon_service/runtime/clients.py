"""Limits on clients' connections, which uvicorn lacks: on time, size and number."""

import asyncio
import logging
import math
import resource
from contextlib import suppress
from typing import Any

import httptools
import orjson
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from tigon_service.errors import RETRY_SECONDS, ApiError
from tigon_service.monitoring.metrics import DropReason, Metrics
from tigon_service.settings import Settings

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.25
_LINGER_SECONDS = 2  # closing on unread data would reset the connection, and lose the answer
_LOG_SECONDS = 10
_SMALL_BYTES = 2**16  # what a socket's buffers are sure to take
_OWN_FILES = 128  # for the store, the model and the metrics


class Clients:
    """One worker's connections. A single timer watches them all, so a request sets none."""

    def __init__(self, settings: Settings, metrics: Metrics) -> None:
        self.settings = settings
        self.now = 0.0  # counts ticks, so that a pause of this process isn't blamed on clients
        self.buffered = 0  # bytes of bodies and of unread answers
        # Those that a client has to act on next, by how long it has kept them waiting.
        self.stalled: dict[Client, None] = {}
        self.idle: dict[Client, None] = {}  # between two requests
        self._all: set[Client] = set()
        self._metrics = metrics
        self._logged_at: dict[DropReason, float] = {}
        self._limit = _room_for(settings.max_connections)

    def watch(self) -> None:
        self.now += _TICK_SECONDS
        asyncio.get_running_loop().call_later(_TICK_SECONDS, self.watch)
        for client in [client for client in self._all if client.due_at <= self.now]:
            client.time_out()

    def admit(self, client: "Client") -> None:
        """Make room at the cost of the larger kind, so that a flood displaces only its own."""
        self._all.add(client)
        if len(self._all) > self._limit:
            oldest = next(iter(self.idle if len(self.idle) > len(self.stalled) else self.stalled))
            self.note("connections", f"over {self._limit} are open", "MAX_CONNECTIONS")
            oldest.abort()

    def forget(self, client: "Client") -> None:
        self._all.discard(client)
        self.stalled.pop(client, None)
        self.idle.pop(client, None)

    def shed(self) -> None:
        """Drop the largest holders among the clients that don't finish sending or reading."""
        limit = self.settings.max_buffered_bytes
        large = [client for client in self.stalled if client.held > _SMALL_BYTES]
        for client in sorted(large, key=lambda client: -client.held):
            if self.buffered <= limit:
                return
            cause = f"unfinished requests and unread answers hold over {limit} bytes"
            message = self.note("buffers", cause, "MAX_BUFFERED_BYTES")
            client.refuse(ApiError(503, "overloaded", message))

    def note(self, reason: DropReason, cause: str, setting: str) -> str:
        """Count a dropped connection, log it now and then, and return what to tell its client."""
        message = f"{cause}; the limit is TIGON_{setting}"
        self._metrics.dropped_connections.labels(reason).inc()
        if self.now >= self._logged_at.get(reason, -math.inf) + _LOG_SECONDS:
            self._logged_at[reason] = self.now
            logger.warning("Dropping connections: %s", message)
        return message


class Client(HttpToolsProtocol):
    def __init__(self, clients: Clients, **options: Any) -> None:
        super().__init__(**options)
        self.due_at = math.inf
        self.held = 0
        self._clients, self._settings = clients, clients.settings
        self._receiving: str | None = "headers"  # or "body"; None between requests
        self._unparsed = 0  # bytes since the last ones that ended the headers, or were body
        self._unsent = 0
        self._plain_head = b""  # of a request that asks for an upgrade, without that header
        self._is_dropped = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport, self.pipeline)
        self._wait(self._clients.stalled, self._settings.header_timeout_seconds)
        self._clients.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._drop()
        self._clients.forget(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        limit = self._settings.max_header_bytes
        for start in range(0, len(data), limit):
            if self._is_dropped:
                return
            if self._receiving is None:  # blank lines begin no message, yet end the keep-alive
                self._begin()
            part = data[start : start + limit]
            self._unparsed += len(part)
            self._parse(part)
            if self._unparsed > limit and not self._is_dropped:
                self.refuse(self._large_headers())
        if self._clients.buffered > self._settings.max_buffered_bytes:
            self._clients.shed()

    def _parse(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        while data:
            try:
                self.parser.feed_data(data)
                return
            except httptools.HttpParserUpgrade as upgrade:
                # Java's client and `curl --http2` ask for HTTP/2. The parser then takes the body
                # for another protocol, so it gets the request again, without that wish.
                data, self._plain_head = self._plain_head + data[upgrade.args[0] :], b""
            except httptools.HttpParserError as error:
                cause = error.__context__
                self.refuse(cause if isinstance(cause, ApiError) else _not_http())
                return

    def _begin(self) -> None:
        self._receiving = "headers"
        self._wait(self._clients.stalled, self._settings.header_timeout_seconds)

    def on_message_begin(self) -> None:
        super().on_message_begin()
        if self._receiving is None:
            self._begin()

    def on_headers_complete(self) -> None:
        size = len(self.url) + sum([len(name) + len(value) + 4 for name, value in self.headers])
        if size > self._settings.max_header_bytes:
            raise self._large_headers()
        if self.parser.should_upgrade():
            self._plain_head = self._head_without_upgrade()
            return
        self._receiving, self._unparsed = "body", 0
        self.due_at = self._after(self._settings.body_timeout_seconds)
        super().on_headers_complete()

    def _head_without_upgrade(self) -> bytes:
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            raise _not_http()
        kept = (b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade")
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self.url, version, b"".join(kept))

    def on_body(self, body: bytes) -> None:
        self._unparsed = 0
        self._wait(self._clients.stalled, self._settings.body_timeout_seconds)
        if not self.cycle.response_complete:
            self._hold(self.held + len(body))
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._plain_head:
            return
        self._receiving, self._unparsed = None, 0
        super().on_message_complete()
        self._rest()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        if self._is_dropped:
            return
        if not self.transport.is_closing():
            self.flow.resume_reading()
        self._unsent = self.transport.get_write_buffer_size()
        self._hold(self._unsent)
        if self._receiving is None:
            self._rest()
        if self._unsent and self._clients.buffered > self._settings.max_buffered_bytes:
            self._clients.shed()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._unsent = 0
        if self._receiving is None and not self._is_dropped:
            self._hold(0)
            self._rest()

    def time_out(self) -> None:
        settings, note = self._settings, self._clients.note
        unsent = self.transport.get_write_buffer_size()
        if self._is_dropped:
            self.abort()
        elif unsent and unsent != self._unsent:  # it is reading, slowly
            self._unsent = unsent
            self.due_at = self._after(settings.keep_alive_seconds)
        elif unsent:
            note("unread", "a client stopped reading its answer", "KEEP_ALIVE_SECONDS")
            self.abort()
        elif self._receiving is None:  # the answer has gone out after all
            self._unsent = 0
            self._hold(0)
            self._rest()
        elif self.flow.read_paused:  # the wait is this server's
            self.due_at = self._after(settings.body_timeout_seconds)
        elif self._receiving == "body":
            cause = f"body: nothing came for {settings.body_timeout_seconds:g} seconds"
            self.refuse(ApiError(408, "timeout", note("body", cause, "BODY_TIMEOUT_SECONDS")))
        else:
            cause = f"headers: not complete after {settings.header_timeout_seconds:g} seconds"
            self.refuse(ApiError(408, "timeout", note("headers", cause, "HEADER_TIMEOUT_SECONDS")))

    def refuse(self, error: ApiError) -> None:
        """Answer and close, unless the answer would be taken for another request's."""
        cycle, is_in_body = self.cycle, self._receiving == "body"
        is_next = cycle is None or (
            not cycle.response_started if is_in_body else cycle.response_complete
        )
        if not is_next or self.pipeline or self.transport.get_write_buffer_size():
            self.abort()
            return
        self._drop()
        if not self.transport.is_closing():
            self.transport.write(_response(error))
            self.transport.write_eof()
            self.flow.resume_reading()
        self._wait(self._clients.stalled, _LINGER_SECONDS)

    def abort(self) -> None:
        self._drop()
        self._clients.forget(self)
        self.transport.abort()

    def _drop(self) -> None:
        self._is_dropped = True
        self._hold(0)
        if self.cycle is not None and not self.cycle.response_complete:
            self.cycle.disconnected = True
            self.cycle.message_event.set()

    def _rest(self) -> None:
        """All that the client began to send has come."""
        if self._unsent:
            self._wait(self._clients.stalled, self._settings.keep_alive_seconds)
        elif self.cycle.response_complete:
            self._wait(self._clients.idle, math.inf)  # uvicorn's keep-alive timer closes it
        else:
            self._wait({}, math.inf)

    def _wait(self, among: dict["Client", None], seconds: float) -> None:
        self._clients.stalled.pop(self, None)
        self._clients.idle.pop(self, None)
        among[self] = None
        self.due_at = self._after(seconds)

    def _after(self, seconds: float) -> float:
        return self._clients.now + seconds + _TICK_SECONDS

    def _hold(self, size: int) -> None:
        self._clients.buffered += size - self.held
        self.held = size

    def _large_headers(self) -> ApiError:
        cause = f"headers: over {self._settings.max_header_bytes} bytes"
        message = self._clients.note("header_size", cause, "MAX_HEADER_BYTES")
        return ApiError(431, "too_large", message)


class _Flow(FlowControl):
    """Reads no further while pipelined requests wait, or they would pile up without end."""

    def __init__(self, transport: asyncio.Transport, pipeline: Any) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


def _not_http() -> ApiError:
    return ApiError(400, "invalid_request", "request: not valid HTTP")


def _response(error: ApiError) -> bytes:
    body = orjson.dumps({"error": {"code": error.code, "message": str(error)}})
    retry = b"retry-after: %d\r\n" % RETRY_SECONDS if error.status == 503 else b""
    head = b"content-type: application/json\r\nconnection: close\r\ncontent-length: %d" % len(body)
    return b"%b%b%b\r\n\r\n%b" % (STATUS_LINE[error.status], retry, head, body)


def _room_for(connections: int) -> int:
    """Raise the limit on open files as far as needed and allowed; return the connections' part."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + _OWN_FILES
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):  # macOS has a ceiling below its hard limit
            raised = wanted if hard < 0 else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    if 0 <= soft < wanted:
        connections = max(soft - _OWN_FILES, soft // 2)
        logger.info("Only %d files may be open (ulimit -n), so %d connections", soft, connections)
    return connections
