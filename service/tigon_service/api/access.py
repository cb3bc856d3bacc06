"""Who may read, who may name a user or see earnings, and who may change things."""

import hashlib
import hmac
import ipaddress
from collections.abc import Mapping
from typing import Literal
from urllib.parse import urlsplit

from pydantic import SecretStr

from tigon_service.errors import ApiError
from tigon_service.settings import Settings

# "user" takes either key, and "write" the admin's. Both need one as soon as any is set.
Need = Literal["nothing", "read", "user", "write"]

_PUBLIC = frozenset(
    {"/healthz", "/readyz", "/metrics", "/docs", "/openapi.json", "/dashboard", "/", "/client.js"}
)
_READING_POSTS = frozenset({"/recommend", "/recommend/batch", "/similar", "/together"})
_RECORDING_POSTS = frozenset({"/events", "/shown", "/tokens"})
_ABOUT_USERS = ("/users/", "/shown")
_EARNINGS = ("/results", "/experiment")


def need(method: str, path: str) -> Need:
    """Classify a request. A route that nobody thought of here is guarded, not open."""
    if path in _READING_POSTS:
        return "read"  # its route asks for "user" too, if the body names one
    is_about_user = path.startswith(_ABOUT_USERS)
    is_merge = is_about_user and path.endswith("/merge")
    if method == "POST" and (path in _RECORDING_POSTS or is_merge):
        return "user"
    if is_about_user or method not in ("GET", "HEAD", "OPTIONS"):
        return "write"
    if path.startswith(_EARNINGS):
        return "user"
    return "nothing" if path in _PUBLIC or path.startswith(("/dashboard/", "/docs/")) else "read"


class Access:
    def __init__(self, settings: Settings) -> None:
        self._api_key = _digest_of(settings.api_key)
        self._admin_key = _digest_of(settings.admin_key)
        names = ["localhost", settings.host, *settings.allowed_hosts.split(",")]
        self._own_names = {_host_name(name.strip()) for name in names} - {""}

    def check(self, needed: Need, headers: Mapping[bytes, bytes], path: str = "") -> None:
        if needed == "nothing" or (needed == "read" and self._api_key is None):
            return
        if self._api_key is None and self._admin_key is None:
            self._check_origin(headers)
            if needed == "user" or path.startswith(_ABOUT_USERS):
                self._check_host(headers)
            return
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        offered = _digest(key.strip()) if scheme.lower() == b"bearer" else b""
        is_reader, is_admin = _matches(offered, self._api_key), _matches(offered, self._admin_key)
        needs_admin = needed == "write" and self._admin_key is not None
        if is_admin or (is_reader and not needs_admin):
            return
        name = "ADMIN" if needs_admin or self._api_key is None else "API"
        remedy = f"send `Authorization: Bearer` with TIGON_{name}_KEY"
        if is_reader:
            raise ApiError(403, "forbidden", f"Authorization: this key can only read; {remedy}")
        raise ApiError(401, "unauthorized", f"Authorization: missing or wrong; {remedy}")

    def allows(self, needed: Need, headers: Mapping[bytes, bytes]) -> bool:
        try:
            self.check(needed, headers)
        except ApiError:
            return False
        return True

    def _check_origin(self, headers: Mapping[bytes, bytes]) -> None:
        """Without keys, keep other sites' pages out. Browsers name the origin of every change."""
        origin = headers.get(b"origin")
        if origin is None and headers.get(b"sec-fetch-site") != b"cross-site":
            return
        host = headers.get(b"host", b"")
        if origin is None or origin.partition(b"://")[2] != host or not self._is_own(host):
            raise ApiError(
                403,
                "cross_origin",
                "Origin: without keys, only Tigon's own pages at localhost, an IP address or one "
                "of TIGON_ALLOWED_HOSTS may make changes or name users; set TIGON_ADMIN_KEY and "
                "send it",
            )

    def _check_host(self, headers: Mapping[bytes, bytes]) -> None:
        """A page's GET to its own site names no origin. Only old clients, no browser, lack Host."""
        if b"host" in headers and not self._is_own(headers[b"host"]):
            raise ApiError(
                403,
                "foreign_host",
                "Host: without keys, what names a user is answered only at localhost or an IP "
                "address; add this name to TIGON_ALLOWED_HOSTS, or set TIGON_API_KEY and send it",
            )

    def _is_own(self, host: bytes) -> bool:
        """Any site can point its own name at this machine, but can't be one of these."""
        name = _host_name(host.decode("latin-1"))
        if name in self._own_names or name.endswith(".localhost"):
            return True
        try:
            ipaddress.ip_address(name)
        except ValueError:
            return False
        return True


def _digest(key: bytes) -> bytes:
    """Digests are compared, so that timing doesn't even tell a key's length."""
    return hashlib.sha256(key).digest()


def _digest_of(key: SecretStr | None) -> bytes | None:
    return _digest(key.get_secret_value().strip().encode()) if key else None


def _matches(offered: bytes, expected: bytes | None) -> bool:
    return expected is not None and hmac.compare_digest(offered, expected)


def _host_name(authority: str) -> str:
    """Return the name in `NAME[:PORT]`, or in a URL; empty if there is none."""
    try:
        parts = urlsplit(authority if "://" in authority else f"//{authority}")
    except ValueError:
        return ""
    return "" if "@" in parts.netloc else (parts.hostname or "").removesuffix(".")
