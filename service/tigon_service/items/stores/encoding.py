"""An item record as bytes: a header, JSON, then the embedding as little-endian float32."""

import struct

import numpy as np
import orjson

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
    end = HEADER_BYTES + _HEADER.unpack_from(encoded)[2]
    embedding = np.frombuffer(encoded, "<f4", offset=end) if end < len(encoded) else None
    return ItemRecord(
        item_id=item_id, embedding=embedding, **orjson.loads(encoded[HEADER_BYTES:end])
    )


def is_withdrawn(encoded: bytes) -> bool:
    """Tell, without decoding it, whether a record is hidden or deleted."""
    start = encoded.rfind(b'"hidden":', 0, HEADER_BYTES + _HEADER.unpack_from(encoded)[2])
    return not encoded.startswith(b'"hidden":false,"deleted":false', start)


def revision(encoded: bytes | None) -> int:
    """Return a record's revision; 0 for no record."""
    return 0 if encoded is None else int(_HEADER.unpack_from(encoded)[1])


def header(encoded: bytes | None) -> bytes:
    """Return the few bytes that tell one write of an item from another."""
    return b"" if encoded is None else encoded[:HEADER_BYTES]
