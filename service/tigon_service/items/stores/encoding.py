"""An item record as bytes: a header, JSON, then the embedding as little-endian float32.

A replica keeps records packed, which is never stored: where nothing is lost by it, the embedding
is float16, and one more byte, which makes its length odd, says so.
"""

import struct

import numpy as np
import orjson

from tigon_models.arrays import Floats
from tigon_models.catalogue.items import ItemRecord
from tigon_service.errors import StoreError

RECORD_FORMAT = 1
_HEADER = struct.Struct(">BQI")  # format, revision, length of the JSON
HEADER_BYTES = _HEADER.size


def encode(record: ItemRecord, revision: int) -> bytes:
    """`revision` is the time of the write in Unix nanoseconds, and rises with each write."""
    fields = orjson.dumps(
        {
            "attributes": record.attributes,
            "registered_at": record.registered_at,
            "hidden": record.hidden,
            "deleted": record.deleted,
            "encoder": record.encoder,
        }
    )
    embedding = b"" if record.embedding is None else record.embedding.astype("<f4").tobytes()
    return _HEADER.pack(RECORD_FORMAT, revision, len(fields)) + fields + embedding


def decode(item_id: str, encoded: bytes) -> ItemRecord:
    if encoded[0] != RECORD_FORMAT:
        raise StoreError(
            f"item {item_id!r} is stored in format {encoded[0]}, and this release reads "
            f"format {RECORD_FORMAT}; upgrade Tigon"
        )
    end = _json_end(encoded)
    embedding = _embedding(encoded, end) if end < len(encoded) else None
    return ItemRecord(
        item_id=item_id, embedding=embedding, **orjson.loads(encoded[HEADER_BYTES:end])
    )


def pack(encoded: bytes) -> bytes:
    if encoded[0] != RECORD_FORMAT or (end := _json_end(encoded)) == len(encoded):
        return encoded
    embedding = np.frombuffer(encoded, "<f4", offset=end)
    with np.errstate(over="ignore"):
        halved = embedding.astype("<f2")
    return encoded[:end] + halved.tobytes() + b"\0" if (halved == embedding).all() else encoded


def unpack(packed: bytes) -> bytes:
    if packed[0] != RECORD_FORMAT or (len(packed) - (end := _json_end(packed))) % 2 == 0:
        return packed
    return packed[:end] + _embedding(packed, end).tobytes()


def _embedding(encoded: bytes, start: int) -> Floats:
    halves, is_packed = divmod(len(encoded) - start, 2)
    if is_packed:
        return np.frombuffer(encoded, "<f2", halves, start).astype("<f4")
    return np.frombuffer(encoded, "<f4", offset=start)


def _json_end(encoded: bytes) -> int:
    return HEADER_BYTES + int(_HEADER.unpack_from(encoded)[2])


def is_withdrawn(encoded: bytes) -> bool:
    """Tell, without decoding it, whether a record is hidden or deleted."""
    start = encoded.rfind(b'"hidden":', 0, _json_end(encoded))
    return not encoded.startswith(b'"hidden":false,"deleted":false', start)


def revision(encoded: bytes | None) -> int:
    """Return a record's revision; 0 for no record."""
    return 0 if encoded is None else int(_HEADER.unpack_from(encoded)[1])


def header(encoded: bytes | None) -> bytes:
    """Return the few bytes that tell one write of an item from another."""
    return b"" if encoded is None else encoded[:HEADER_BYTES]
