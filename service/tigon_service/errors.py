"""Errors that the service answers with an HTTP status of their own."""

from typing import Literal

from tigon_models.errors import TigonError

StoreState = Literal["ok", "unavailable", "full", "read_only", "not_durable"]
RETRY_SECONDS = 1  # after a 503


class ApiError(TigonError):
    """A request that is turned away for a reason other than an invalid field."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code


class StoreError(ApiError):
    """The store can't be reached, or can't be used."""

    def __init__(self, message: str) -> None:
        super().__init__(503, "store_unavailable", message)


class WritesRefused(StoreError):
    """The store can be read, but it is full or read-only, or could lose a write."""

    def __init__(self, state: StoreState, message: str) -> None:
        super().__init__(message)
        self.state = state


class Overloaded(ApiError):
    """A bounded queue is full."""

    def __init__(self, queue: str) -> None:
        super().__init__(503, "overloaded", f"the {queue} queue is full; retry, or add workers")


class RateLimited(ApiError):
    """One caller asks too often."""

    def __init__(self, message: str, retry_seconds: int) -> None:
        super().__init__(429, "rate_limited", message)
        self.retry_seconds = retry_seconds


class ClientGone(ApiError):
    """The client hung up. Only logs and metrics see the status, which is nginx's."""

    def __init__(self) -> None:
        super().__init__(499, "client_gone", "the client closed the connection")
