"""Says why a bucket can't be used.

The library's own messages are never passed on: S3's answers quote the request, with its token.
"""

import os
import re
from urllib.parse import urlsplit

from tigon_models.errors import BucketError

_KEY, _SECRET, _TOKEN = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
_ENDPOINTS = "AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"
_WRONG_REGION = "the bucket is in another region: set AWS_REGION"
_CAUSES = {
    "NoSuchBucket": "there is no such bucket: create it, or check AWS_ENDPOINT_URL",
    "InvalidAccessKeyId": f"the server doesn't know the key in {_KEY}",
    "SignatureDoesNotMatch": f"{_SECRET} doesn't go with {_KEY}",
    "AccessDenied": "these keys may not do that; see the permissions in docs/buckets.md",
    "ExpiredToken": f"{_TOKEN} has expired",
    "InvalidToken": f"{_TOKEN} is not valid",
    "InvalidTokenId": f"{_TOKEN} is not valid",
    "PreconditionFailed": "it was replaced while it was being read",
    "RequestTimeTooSkewed": "this machine's clock is wrong",
    "AuthorizationHeaderMalformed": _WRONG_REGION,
    "PermanentRedirect": _WRONG_REGION,
    "NotImplemented": "the server lacks a part of S3 that Tigon needs, such as conditional writes",
}


def check_variables() -> None:
    """Refuse what the library would crash on, or pass over in silence."""
    given = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
    for name in (_KEY, _SECRET, _TOKEN, "AWS_REGION", "AWS_DEFAULT_REGION", *_ENDPOINTS):
        if given.get(name) == "":
            raise BucketError(f"{name} is empty: give it a value, or unset it")
        if not re.fullmatch(r"[!-~]*", given.get(name, "")):
            raise BucketError(f"{name} holds a space, a line break or a character beyond ASCII")
    for name in _ENDPOINTS:
        if name in given and not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./-]*)?", given[name]):
            raise BucketError(f"{name} must be an address such as https://s3.example.com:9000")
    if (_KEY in given) != (_SECRET in given):
        raise BucketError(f"set both {_KEY} and {_SECRET}")
    if given.get("AWS_PROFILE") and _KEY not in given:
        raise BucketError(
            "Tigon doesn't read AWS_PROFILE: run "
            '`eval "$(aws configure export-credentials --format env)"` first'
        )


def error_code(error: Exception) -> str | None:
    found = re.search(r"(?:<Code>|\(code: )(\w+)", str(error))
    return found[1] if found else None


def cause_of(error: Exception) -> str:
    text = str(error)
    if code := error_code(error):
        return _CAUSES.get(code, f"the server answered {code}")
    if "Received redirect" in text:
        return _WRONG_REGION
    if status := re.search(r"status code: (\d{3})", text):
        cause = f"{_server()} answered with status {status[1]}"
    elif re.search(r"kind: Timeout|TimedOut|timed out", text):
        cause = f"{_server()} didn't answer in time"
    elif "certificate" in text.lower():
        cause = f"the certificate of {_server()} isn't trusted: name its issuer in SSL_CERT_FILE"
    elif "HTTP error" in text:
        cause = f"{_server()} can't be reached"
    else:
        cause = f"{_server()} didn't answer as S3 does, or an AWS_… variable isn't valid"
    if _KEY not in os.environ:
        return f"{cause}, or no role gave keys: without one, set {_KEY} and {_SECRET}"
    return cause


def _server() -> str:
    endpoint = next(filter(None, map(os.environ.get, _ENDPOINTS)), None)
    return urlsplit(endpoint).netloc if endpoint else "AWS"
