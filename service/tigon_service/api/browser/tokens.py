"""A token: a user's ID and an expiry time, with a signature."""

import base64
import hmac
import secrets
from typing import NamedTuple

import orjson

PREFIX = b"tigon1."  # with the format's version
VISITOR_PREFIX = "visitor-"


class Claims(NamedTuple):
    user_id: str
    expires: int  # Unix seconds
    is_visitor: bool  # Tigon picked the ID, so the token may be renewed without a key


def new_visitor_id() -> str:
    return VISITOR_PREFIX + secrets.token_hex(16)


def sign(claims: Claims, key: bytes) -> str:
    signed = PREFIX + _encoded(orjson.dumps(tuple(claims)))
    return (signed + b"." + _signature(signed, key)).decode()


def verify(token: bytes, key: bytes) -> Claims | None:
    """Return what a token says, expired or not; None unless this key signed it."""
    signed, _, signature = token.rpartition(b".")
    if not hmac.compare_digest(signature, _signature(signed, key)):
        return None
    return Claims(*orjson.loads(base64.urlsafe_b64decode(signed.removeprefix(PREFIX) + b"==")))


def _signature(signed: bytes, key: bytes) -> bytes:
    return _encoded(hmac.digest(key, signed, "sha256"))


def _encoded(raw: bytes) -> bytes:
    return base64.urlsafe_b64encode(raw).rstrip(b"=")
