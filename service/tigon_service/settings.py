"""The service's settings. Each is also a TIGON_* environment variable."""

import ipaddress
import re
import time
from datetime import timedelta
from os import PathLike
from typing import Any, Literal

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from tigon_models.buckets.urls import Location, locate
from tigon_models.errors import InputError
from tigon_models.timestamps import DAY

DEFAULT_PORT = 8000


class RequestLimits(BaseSettings):
    """How large a request may be."""

    model_config = SettingsConfigDict(
        protected_namespaces=(), env_prefix="TIGON_", env_ignore_empty=True, frozen=True
    )

    max_body_bytes: PositiveInt = 8 * 2**20
    max_answer_bytes: PositiveInt = 64 * 2**20
    max_history: PositiveInt = 10_000
    max_k: PositiveInt = 1_000
    max_beam: PositiveInt = 1_000
    max_ids: PositiveInt = 10_000
    max_offset: PositiveInt = 10_000
    max_conditions: PositiveInt = 256
    max_filter_values: PositiveInt = 10_000
    max_boosts: PositiveInt = 32
    max_pins: PositiveInt = 100
    max_batch_requests: PositiveInt = 256
    max_items: PositiveInt = 1_000
    max_events: PositiveInt = 1_000
    max_shown_lists: PositiveInt = 200  # in a call
    max_shown_items: PositiveInt = 200  # in each of them
    max_stored_placements: PositiveInt = 200
    max_campaigns: PositiveInt = 32  # in each of them
    max_placement_bytes: PositiveInt = 256 * 2**10
    max_id_length: PositiveInt = 256
    max_item_bytes: PositiveInt = 32 * 2**10
    max_depth: int = Field(16, ge=5, le=128)


class Settings(RequestLimits):
    model_dir: Location
    host: str = "127.0.0.1"
    port: int = Field(DEFAULT_PORT, ge=0, le=65535)
    workers: PositiveInt = 1
    engine: Literal["auto", "onnx", "torch"] = "auto"
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt = 1
    max_cold_age_days: float | None = Field(None, gt=0, le=100_000)

    store: str | None = Field(None, repr=False)  # may hold a password
    store_timeout_seconds: PositiveFloat = 1.0
    store_poll_seconds: PositiveFloat = 0.1
    store_log_length: PositiveInt = 10_000
    model_poll_seconds: PositiveFloat = 1.0

    max_user_events: PositiveInt = 10_000
    event_retention_days: float = Field(400, gt=0, le=100_000)
    event_stream_length: PositiveInt = 1_000_000
    # How many events on one item count in an hour: one user's, and those with no user or order.
    max_hourly_repeats: PositiveInt = 5
    max_hourly_guest_repeats: PositiveInt = 100
    max_waiting_events: PositiveInt = 20_000  # in each worker, for items not yet registered
    history_timeout_seconds: PositiveFloat = 0.25
    snapshot_seconds: PositiveFloat = 60.0

    shown_retention_days: float = Field(30, gt=0, le=100_000)
    max_user_lists: PositiveInt = 200
    max_shown_bytes: PositiveInt = 256 * 2**20  # of all users' lists
    shown_stream_length: PositiveInt = 100_000

    max_placements: int = Field(200, ge=1, le=200)  # names in each worker; the rest are "other"
    # Comma-separated names, which join the table of event kinds.
    click_types: str = ""
    purchase_types: str = ""

    api_key: SecretStr | None = None
    admin_key: SecretStr | None = None
    allow_open_writes: bool = False
    allowed_hosts: str = ""  # separated by commas

    browser_origins: str = ""  # separated by commas
    token_seconds: int = Field(6 * 3600, ge=1, le=365 * 86400)
    # In each worker: one user's lists and events, and one address's new or renewed visitors.
    token_calls_per_minute: PositiveInt = 240
    visitors_per_minute: PositiveInt = 60
    trusted_proxies: int = Field(0, ge=0)  # how many in a row add to X-Forwarded-For

    max_header_bytes: int = Field(64 * 2**10, ge=1024)
    header_timeout_seconds: PositiveFloat = 10.0
    body_timeout_seconds: PositiveFloat = 10.0
    max_connections: PositiveInt = 10_000
    max_buffered_bytes: PositiveInt = 256 * 2**20

    batch_size: PositiveInt = 32
    queue_size: PositiveInt = 256
    drain_seconds: PositiveInt = 30
    keep_alive_seconds: PositiveInt = 75
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    access_log: bool = False

    @field_validator("model_dir", mode="before")
    @classmethod
    def _locate(cls, given: object) -> object:
        return locate(given) if isinstance(given, str | PathLike) else given

    @field_validator("port", mode="before")
    @classmethod
    def _ignore_service_link(cls, port: object) -> object:
        return DEFAULT_PORT if is_service_link(port) else port

    @field_validator("browser_origins")
    @classmethod
    def _spell_as_browsers_do(cls, origins: str) -> str:
        return ",".join(_origin(each.strip()) for each in origins.split(",") if each.strip())

    @property
    def event_kinds(self) -> dict[str, str]:
        """The kind of each event type that these settings name."""
        listed = {"view": self.click_types, "purchase": self.purchase_types}
        return {
            name.strip(): kind
            for kind, names in listed.items()
            for name in names.split(",")
            if name.strip()
        }

    @property
    def max_cold_age(self) -> int | None:
        """In seconds."""
        days = self.max_cold_age_days
        return None if days is None else round(timedelta(days=days).total_seconds())

    def retention_cutoff(self) -> int:
        """Events that arrived at this Unix time or before it have expired."""
        return int(time.time() - timedelta(days=self.event_retention_days).total_seconds())

    def shown_cutoff(self) -> int:
        """Lists that arrived at this Unix time in microseconds, or before it, have expired."""
        return int((time.time() - self.shown_retention_days * DAY) * 10**6)

    @property
    def shown_patience(self) -> float:
        """How long a list that another worker has served is waited for, in seconds."""
        return 1 + self.store_timeout_seconds

    def check_exposure(self) -> None:
        """Refuse to let a network change the catalogue by accident."""
        if not (self.admin_key or self.allow_open_writes or _is_loopback(self.host)):
            raise InputError(
                f"anyone who reaches {self.host} could change the catalogue: "
                "set TIGON_ADMIN_KEY, or pass --allow-open-writes"
            )
        if self.browser_origins and not (self.api_key or _is_loopback(self.host)):
            raise InputError(
                f"with TIGON_BROWSER_ORIGINS, every visitor reaches {self.host}, and could read "
                "all attributes and rules without a token: set TIGON_API_KEY"
            )


def read_settings(**given: Any) -> Settings:
    """Combine options with the environment. An option that is None was not given."""
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        raise InputError(f"setting {name} (TIGON_{name.upper()}): {problem['msg']}") from None


def is_service_link(value: object) -> bool:
    """Kubernetes, and Docker's links, set NAME_PORT to the address of a service called NAME."""
    return isinstance(value, str) and re.match(r"(tcp|udp|sctp)://", value) is not None


def _origin(text: str) -> str:
    parts = re.fullmatch(r"(https?)://([^/?#@*:\s]+|\[[0-9a-f:]+\])(?::(\d+))?/?", text.lower())
    if parts is None:
        raise ValueError(f"{text!r} is no origin; name each site as in https://shop.example")
    scheme, host, port = parts.groups()
    is_usual = port in (None, {"http": "80", "https": "443"}[scheme])
    return f"{scheme}://{host.encode('idna').decode()}" + ("" if is_usual else f":{port}")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
