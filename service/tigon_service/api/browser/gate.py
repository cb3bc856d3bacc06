"""Decides which pages may call, and tells whose token a request carries."""

import asyncio
import ipaddress
import time
from collections.abc import Mapping

from starlette.types import Scope

from tigon_models.timestamps import DAY
from tigon_service.api.browser.rate_limit import RateLimit
from tigon_service.api.browser.tokens import PREFIX, Claims, Signer
from tigon_service.errors import ApiError
from tigon_service.placements.store import Placements
from tigon_service.settings import Settings

Headers = Mapping[bytes, bytes]

TOKEN_USER = "tigon.token_user"  # in the scope of a request that carries a token
IS_VISITOR = "tigon.is_visitor"  # in that of a page that asks for a token without a key
RENEWABLE_SECONDS = 90 * DAY  # after a visitor's token has expired

_TOKEN_PATHS = frozenset({"/recommend", "/recommend/batch", "/similar", "/together", "/events"})
_PREFLIGHT = (
    (b"access-control-allow-methods", b"POST"),
    (b"access-control-allow-headers", b"authorization, content-type"),
    (b"access-control-max-age", b"7200"),
)


class Gate:
    def __init__(self, settings: Settings, placements: Placements) -> None:
        self._settings, self._placements = settings, placements
        self._origins = frozenset(each.encode() for each in settings.browser_origins.split(","))
        self._origins -= {b""}
        self.signer = Signer(settings, placements)
        self.calls = RateLimit(settings.token_calls_per_minute, "TIGON_TOKEN_CALLS_PER_MINUTE")
        self._visitors = RateLimit(settings.visitors_per_minute, "TIGON_VISITORS_PER_MINUTE")

    def cors_headers(self, method: str, path: str, headers: Headers) -> list[tuple[bytes, bytes]]:
        """A page may read only the answers that it needed a token or a key for, and its token."""
        is_for_pages = path == "/tokens" or (
            path in _TOKEN_PATHS and (method == "OPTIONS" or b"authorization" in headers)
        )
        if not is_for_pages or (origin := headers[b"origin"]) not in self._origins:
            return []
        more = _PREFLIGHT if method == "OPTIONS" else ()
        exposed = b"access-control-expose-headers", b"retry-after, x-request-id"
        return [(b"access-control-allow-origin", origin), (b"vary", b"Origin"), exposed, *more]

    async def admit(self, scope: Scope, headers: Headers) -> bool:
        """Return whether a request is a page's, which needs no key. Its route then confines it."""
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        origin, is_post = headers.get(b"origin"), scope["method"] == "POST"
        if scheme.lower() != b"bearer" or not (token := token.strip()).startswith(PREFIX):
            if is_post and scope["path"] == "/tokens" and not scheme and origin in self._origins:
                self._visitors.spend(self._address(scope))
                scope[IS_VISITOR] = True
            return IS_VISITOR in scope
        claims = await self.read(token)
        if claims is None or claims.expires <= time.time():
            fault = "is not valid" if claims is None else "has expired"
            raise ApiError(401, "unauthorized", f"Authorization: the token {fault}; get a new one")
        if origin is not None and origin not in self._origins:
            raise ApiError(403, "cross_origin", "Origin: not one of TIGON_BROWSER_ORIGINS")
        self.calls.spend(claims.user_id)
        if not is_post or scope["path"] not in _TOKEN_PATHS:
            raise forbidden("Authorization: a token can only ask for lists and send events")
        scope[TOKEN_USER] = claims.user_id
        return True

    async def read(self, token: bytes) -> Claims | None:
        if self._placements.secret is None:  # another worker may just have issued the first token
            await asyncio.to_thread(self._placements.sync)
        return self.signer.verify(token)

    def _address(self, scope: Scope) -> str:
        """Each trusted proxy has appended its peer. Earlier entries are the caller's word."""
        lines = (value for name, value in scope["headers"] if name == b"x-forwarded-for")
        hops = [hop.strip().decode("latin-1") for line in lines for hop in line.split(b",")]
        hops.append((scope.get("client") or [""])[0])
        hop = hops[max(len(hops) - 1 - self._settings.trusted_proxies, 0)]
        if hop.startswith("[") or hop.count(":") == 1:  # with a port
            hop = hop.partition("]")[0][1:] if hop.startswith("[") else hop.partition(":")[0]
        try:
            address = ipaddress.ip_address(hop)
        except ValueError:
            return ""
        if isinstance(address, ipaddress.IPv6Address):  # one subscriber has a whole /64
            return str(address.ipv4_mapped or address.packed[:8].hex())
        return str(address)


def forbidden(message: str) -> ApiError:
    return ApiError(403, "forbidden", message)
