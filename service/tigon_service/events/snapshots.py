"""What a follower leaves in the store, so that the next one needn't read the whole stream."""

import io
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import orjson

from tigon_models.arrays import Arrays
from tigon_models.bundle.files import CHECKSUMS_FILE, Bundle, file_checksum
from tigon_service.events.stores.base import START, StreamEntry, StreamPosition

# It is part of each name, so releases with different formats can share a store.
SNAPSHOT_FORMAT = 1
MARKS_NAME = f"stream-marks-{SNAPSHOT_FORMAT}"


class Mark(NamedTuple):
    """A bundle that has counted up to `newest` can skip the stream before `position`."""

    position: StreamPosition = START
    newest: int = -1  # the latest event time before the position

    @property
    def sequence(self) -> int:
        return sum(partition[1] for partition in self.position)


@dataclass(frozen=True, kw_only=True)
class CountsSnapshot:
    """How one bundle's counts differ from their start, as of a mark. It names no user."""

    mark: Mark
    counted: int
    added_items: list[str]  # `ItemIndexes.added`, which the arrays' indexes refer to
    waiting: list[StreamEntry]
    list_position: Sequence[int] = ()  # in the stream of shown lists
    arrays: dict[str, Arrays]

    def encode(self) -> bytes:
        header = _dump(
            [self.mark, self.counted, self.added_items, self.waiting, self.list_position]
        )
        arrays: dict[str, Any] = {
            f"{group}.{name}": values
            for group, members in self.arrays.items()
            for name, values in members.items()
        }
        np.savez(file := io.BytesIO(), header=np.frombuffer(header, np.uint8), **arrays)
        return zlib.compress(file.getbuffer(), 1)

    @classmethod
    def decode(cls, blob: bytes) -> Self:
        """Raises zlib.error if the bytes are not as they were written."""
        files = dict(np.load(io.BytesIO(zlib.decompress(blob))))
        mark, counted, added_items, waiting, *later = orjson.loads(files.pop("header").tobytes())
        arrays: dict[str, Any] = defaultdict(dict)
        for path, values in files.items():
            group, name = path.split(".")
            arrays[group][name] = values
        return cls(
            mark=Mark(*mark),
            counted=counted,
            added_items=added_items,
            waiting=[StreamEntry(*entry) for entry in waiting],
            list_position=later[0] if later else (),  # an earlier release had no lists
            arrays=arrays,
        )


def snapshot_name(bundle: Bundle) -> str:
    """Two model directories can share a store, and their versions a name."""
    checksum = file_checksum(bundle.root / CHECKSUMS_FILE)[:16]
    return f"counts-{SNAPSHOT_FORMAT}-{bundle.version}-{checksum}"


def encode_marks(marks: list[Mark]) -> bytes:
    return zlib.compress(_dump(marks))


def decode_marks(blob: bytes) -> list[Mark]:
    return [Mark(*mark) for mark in orjson.loads(zlib.decompress(blob))]


def _dump(value: object) -> bytes:
    return orjson.dumps(value, default=tuple)  # for named tuples
