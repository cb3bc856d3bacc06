"""Tells an `s3://` URL from a path."""

import os
import re
from pathlib import Path

from tigon_models.errors import InputError

Location = Path | str  # a string is an `s3://` URL

_S3 = re.compile(r"s3:/+", re.IGNORECASE)  # `Path` makes one slash of the two


def is_url(source: object) -> bool:
    """Tell whether this names something by a URL, even of a scheme that Tigon can't read."""
    if not isinstance(source, str | os.PathLike):
        return False
    return bool(re.match(r"\w[\w+.-]*://", text := os.fspath(source)) or _S3.match(text))


def locate(source: str | os.PathLike[str]) -> Location:
    if not is_url(source):
        return Path(source)
    return "s3://{}/{}".format(*split_url(os.fspath(source))).rstrip("/")


def split_url(url: str) -> tuple[str, str]:
    """Return the bucket and the key. A refused URL is not quoted, since it may hold a secret."""
    if not (scheme := _S3.match(url)):
        raise InputError(
            f"{url.partition(':')[0]}:// is unknown: give a local path, or an s3:// URL"
        )
    if re.match(r"[^/]*:|[^/]*@", rest := url[scheme.end() :]):
        raise InputError(
            "an s3:// URL is s3://BUCKET/PATH: give keys in AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY, and a server's address in AWS_ENDPOINT_URL"
        )
    bucket, _, key = rest.rstrip("/").partition("/")
    if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
        raise InputError("an s3:// URL needs a bucket's name, as in s3://BUCKET/PATH")
    if key and ({"", ".", ".."} & set(key.split("/")) or re.search(r"[\x00-\x1f\x7f]", key)):
        raise InputError(f"{url!r}: its path can't hold //, ., .. or a control character")
    return bucket, key
