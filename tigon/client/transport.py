"""One HTTP call, with its timeout and as many retries as are safe."""

import math
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any, Literal

import httpx
import orjson
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt
from tenacity.wait import wait_random_exponential

from tigon.frames import plain
from tigon_models.errors import RequestError, TigonError

# When a call may be sent again: always, as a repeat changes nothing; unless its answer was just
# slow, as a page is waiting for it; or only if it never left.
Repeat = Literal["always", "unless_slow", "if_unsent"]

_UNSENT = httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout
_PASSING = 408, 429, 502, 503, 504
_LONGEST_PAUSE = 5.0
_BACKOFF = wait_random_exponential(multiplier=0.1, max=_LONGEST_PAUSE)


class ServiceError(TigonError):
    """The service refused a call. If no answer came, `status` is None."""

    def __init__(
        self, message: str, status: int | None = None, code: str = "no_answer", pause: float = 0
    ) -> None:
        super().__init__(message)
        self.status, self.code, self.retry_after = status, code, pause


class Transport:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self._http, self._retries = http, retries

    def call(
        self,
        method: str,
        path: str,
        body: object = None,
        query: Mapping[str, Any] | None = None,
        repeat: Repeat = "always",
    ) -> Any:
        """Return the answer's JSON, or the text of a CSV."""
        content = None if body is None else encode(body)
        given = {name: value for name, value in (query or {}).items() if value is not None}
        retrying = Retrying(
            retry=retry_if_exception(lambda error: _may_repeat(error, repeat)),
            stop=stop_after_attempt(self._retries + 1),
            wait=_pause,
            reraise=True,
        )
        return retrying(self._send, method, path, content, given)

    def close(self) -> None:
        self._http.close()

    def _send(self, method: str, path: str, content: bytes | None, query: dict[str, Any]) -> Any:
        try:
            response = self._http.request(method, path, content=content, params=query)
        except httpx.RequestError as error:
            address, cause = self._http.base_url.netloc.decode(), str(error) or type(error).__name__
            raise ServiceError(f"no answer from {address}: {cause}") from error
        status, wait = response.status_code, response.headers.get("retry-after", "")
        pause = int(wait) if wait.isdecimal() else 0
        try:
            if response.is_success:
                return response.text if path.endswith(".csv") else orjson.loads(response.content)
            refusal = orjson.loads(response.content)["error"]
            raise ServiceError(refusal["message"], status, refusal["code"], pause)
        except (ValueError, KeyError, TypeError):
            message = f"an answer with status {status} that is not Tigon's; check the URL"
            raise ServiceError(message, status, "foreign_answer", pause) from None


def encode(body: object) -> bytes:
    try:
        return orjson.dumps(_as_json(body))
    except TypeError as error:
        raise RequestError(f"body: can't be sent as JSON ({error})") from None


def _as_json(value: Any) -> Any:
    if isinstance(value := plain(value), Decimal):
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):  # it would arrive as "not given"
        raise TypeError(f"{value} is no finite number")
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return {name: _as_json(each) for name, each in value.items()}
    if isinstance(value, list | tuple | set | frozenset) or hasattr(value, "__array__"):
        return list(map(_as_json, value))
    return value


def _may_repeat(error: BaseException, repeat: Repeat) -> bool:
    if not isinstance(error, ServiceError) or error.retry_after > _LONGEST_PAUSE:
        return False
    if isinstance(error.__cause__, _UNSENT) or repeat == "if_unsent":
        return isinstance(error.__cause__, _UNSENT)
    if isinstance(error.__cause__, httpx.TimeoutException):
        return repeat == "always"
    return error.status is None or error.status in _PASSING


def _pause(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return (error.retry_after if isinstance(error, ServiceError) else 0) + _BACKOFF(state)
