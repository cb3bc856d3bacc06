"""What every request passes through: its ID, access, errors, metrics and its log line."""

import itertools
import logging
import math
import re
import secrets
from collections.abc import Awaitable, Callable, Mapping
from time import perf_counter

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Match
from starlette.types import Message, Receive, Scope, Send

from tigon_service.api.access import Access, need
from tigon_service.api.answers import as_api_error, error_response
from tigon_service.api.browser.gate import Gate
from tigon_service.api.hold_back import HoldBack
from tigon_service.errors import ApiError, Overloaded
from tigon_service.monitoring.metrics import DASHBOARD_HEADER
from tigon_service.serving.worker import Worker

logger = logging.getLogger(__name__)

Handler = Callable[[Request], Awaitable[Response]]

_METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
_OVERLOAD_LOG_SECONDS = 1
_USABLE_REQUEST_ID = re.compile(rb"[\w.:=/+-]{1,128}")


class RequestMiddleware:
    """An ASGI app around FastAPI's. Plain POSTs to the `direct` paths skip its router."""

    def __init__(
        self,
        app: FastAPI,
        worker: Worker,
        access: Access,
        gate: Gate,
        direct: Mapping[str, Handler],
    ) -> None:
        self._app = app
        self._direct = direct
        self._access = access
        self._gate = gate
        self._metrics = worker.metrics
        self._hold_back = HoldBack(lambda: worker.settings.queue_size // 2 + 1 - worker.arms.depth)
        self._log_reads = worker.settings.access_log
        self._id_prefix = secrets.token_hex(6).encode()
        self._numbers = itertools.count(1)
        self._overload_logged_at = -math.inf

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = perf_counter()
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        if method == "HEAD":  # as some probes send; the server leaves out the body
            scope = {**scope, "method": "GET"}
        request_id = headers.get(b"x-request-id")
        if request_id is None or not _USABLE_REQUEST_ID.fullmatch(request_id):
            request_id = b"%b-%d" % (self._id_prefix, next(self._numbers))
        status, added = 0, [(b"x-request-id", request_id)]
        if cors := b"origin" in headers and self._gate.cors_headers(method, path, headers):
            added += cors

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message.get("headers", ()), *added]
            await send(message)

        needed = need(method, path)
        handler = self._direct.get(path) if method == "POST" and not scope["query_string"] else None
        client, hold_back = scope.get("client"), self._hold_back
        if client in hold_back.held or (hold_back.line and handler and needed == "read"):
            await hold_back.wait(client)
        api_error = bug = None
        try:
            if cors and method == "OPTIONS":
                handler, needed = _preflight, "nothing"
            elif needed != "nothing":
                may_be_page = cors or b"authorization" in headers
                if not (may_be_page and await self._gate.admit(scope, headers)):
                    self._access.check(needed, headers, path)
            if handler is None:
                await self._app(scope, receive, send_with_id)
            else:
                response = await handler(Request(scope, receive))
                await response(scope, receive, send_with_id)
        except Exception as error:
            if (api_error := as_api_error(error)) is None:
                message = f"an internal error; look for {request_id.decode()} in the log"
                api_error, bug = ApiError(500, "internal_error", message), error
            if isinstance(error, Overloaded):
                hold_back.hold(client)
            if not status:
                allow = {"Allow": self._allowed(scope)} if api_error.status == 405 else {}
                await error_response(api_error, allow)(scope, receive, send_with_id)

        seconds = perf_counter() - started
        route = path if handler else self._route(scope)
        method = method if method in _METHODS else "OTHER"
        code = api_error.code if api_error else None
        counted_as = "/dashboard" if DASHBOARD_HEADER in headers else route
        self._metrics.count_request(counted_as, method, status, seconds, code)
        if isinstance(api_error, Overloaded):  # a line for each would cost more than its refusal
            if started < self._overload_logged_at + _OVERLOAD_LOG_SECONDS:
                return
            self._overload_logged_at = started
        if api_error or needed == "write" or self._log_reads:
            fields = {
                "request_id": request_id.decode(),
                "method": method,
                "route": route,
                "status": status,
                "milliseconds": round(seconds * 1000, 3),
            }
            if api_error:
                fields |= {"code": code, "error": str(api_error)}
            level = logging.ERROR if bug else logging.WARNING if status >= 500 else logging.INFO
            logger.log(level, "Request", extra={"fields": fields}, exc_info=bug)

    def _match(self, scope: Scope, method: str) -> BaseRoute | None:
        asked = {"type": "http", "method": method, "path": scope["path"], "headers": []}
        return next((it for it in self._app.routes if it.matches(asked)[0] is Match.FULL), None)

    def _route(self, scope: Scope) -> str:
        """Return the template of the route that takes this path, with any usual method."""
        routes = (self._match(scope, method) for method in (scope["method"], "GET", "POST"))
        template: str = getattr(next(filter(None, routes), None), "path_format", "other")
        return template.removesuffix("/{path}")

    def _allowed(self, scope: Scope) -> str:
        return ", ".join(method for method in _METHODS if self._match(scope, method))


async def _preflight(_: Request) -> Response:
    return Response(status_code=204)
