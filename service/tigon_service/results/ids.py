"""A recommendation ID says where its list came from, so that serving needs to store nothing.

    r1.NAMES.DAY.CELL.NONCE.CHECKSUM

NAMES is the version, the placement and the experiment, in URL-safe Base64; the rest is hexadecimal.
The checksum catches damage. It is no signature: whoever may send events is trusted with them.
"""

import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from functools import lru_cache
from secrets import randbits
from typing import NamedTuple
from zlib import crc32

from tigon_service.events.stores.tallies import BUCKETS

_ID = re.compile(
    r"(r1\.([\w-]{1,240})\.([0-9a-f]{1,6})\.([0-9a-f]{1,3})\.[0-9a-f]{1,16})\.([0-9a-f]{1,8})",
    re.ASCII,
)


class Origin(NamedTuple):
    version: str
    placement: str
    day: int  # since 1970, in UTC
    experiment: str = ""
    cell: int = 0  # the arm times BUCKETS, plus the user's bucket


def make_id(origin: Origin) -> str:
    version, placement, day, experiment, cell = origin
    text = b"%b%x.%x" % (_start(version, placement, experiment, day), cell, randbits(48))
    return (b"%b.%x" % (text, crc32(text))).decode()


def parse_id(text: str) -> Origin | None:
    """Return None unless the text is an ID, whole."""
    found = _ID.fullmatch(text.strip())
    if found is None or crc32(found[1].encode()) != int(found[5], 16):
        return None
    try:
        version, placement, experiment = urlsafe_b64decode(found[2] + "==").decode().split("\t")
    except ValueError:
        return None
    day, cell = int(found[3], 16), int(found[4], 16)
    return Origin(version, placement, day, experiment, cell) if cell < 2 * BUCKETS else None


@lru_cache(1024)
def _start(version: str, placement: str, experiment: str, day: int) -> bytes:
    names = urlsafe_b64encode(f"{version}\t{placement}\t{experiment}".encode())
    return b"r1.%b.%x." % (names.rstrip(b"="), day)
