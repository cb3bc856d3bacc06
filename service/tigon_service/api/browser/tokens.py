"""A token: a user's ID and an expiry time, with a signature."""

import base64
import hmac
import secrets
import time
from typing import Annotated, NamedTuple

import orjson
from pydantic import Field
from typing_extensions import TypedDict

from tigon_models.errors import RequestError
from tigon_models.guests import is_guest
from tigon_service.placements.store import Placements
from tigon_service.settings import Settings

PREFIX = b"tigon1."  # with the format's version


class Token(TypedDict):
    token: Annotated[str, Field(description="Send it as a key is sent.")]
    user_id: str
    expires: Annotated[int, Field(description="In Unix seconds.")]


class Claims(NamedTuple):
    user_id: str
    expires: int
    is_visitor: bool  # Tigon picked the ID, so the token may be renewed without a key


class Signer:
    """Signs with a random secret from the store, so that a token gives no hint of a weak key."""

    def __init__(self, settings: Settings, placements: Placements) -> None:
        self._seconds, self._placements = settings.token_seconds, placements
        # So that a new API key ends the tokens that the old one asked for.
        self._api_key = settings.api_key.get_secret_value().strip() if settings.api_key else ""

    def issue(self, user_id: str | None, *, is_visitor: bool = False) -> Token:
        """None is a new visitor. The store's first token waits for the store."""
        if user_id is None:
            user_id, is_visitor = f"visitor-{secrets.token_hex(16)}", True
        elif is_guest(user_id):
            raise RequestError("user_id: stands for no user; leave it out for a visitor")
        claims = Claims(user_id, int(time.time()) + self._seconds, is_visitor)
        signed = PREFIX + _encoded(orjson.dumps(tuple(claims)))
        secret = self._placements.secret or self._placements.make_secret()
        token = signed + b"." + self._signature(signed, secret)
        return {"token": token.decode(), "user_id": user_id, "expires": claims.expires}

    def verify(self, token: bytes) -> Claims | None:
        """Return what a token says, expired or not; None unless it was signed here."""
        (signed, _, signature), secret = token.rpartition(b"."), self._placements.secret
        if secret is None or not hmac.compare_digest(signature, self._signature(signed, secret)):
            return None
        return Claims(*orjson.loads(base64.urlsafe_b64decode(signed.removeprefix(PREFIX) + b"==")))

    def _signature(self, signed: bytes, secret: bytes) -> bytes:
        return _encoded(hmac.digest(secret + self._api_key.encode(), signed, "sha256"))


def _encoded(raw: bytes) -> bytes:
    return base64.urlsafe_b64encode(raw).rstrip(b"=")
