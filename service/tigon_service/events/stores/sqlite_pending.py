"""The tokens of lists that a SQLite store's processes are still to write, in a small file.

A transaction for each would make every request wait for other writers. The file is a hash table
that nobody locks: if two processes take one cell at the same instant, a token is lost, and the
worst that follows is that someone doesn't wait for its list.
"""

import os
import random
import struct
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

_CELL = struct.Struct("<QId")  # a token, its user's checksum, and its deadline
_ROWS, _CELLS_A_ROW = 4096, 8
_ROW_BYTES = _CELLS_A_ROW * _CELL.size


class PendingTokens:
    """Where the file can't be written, the store takes no lists either, so none is pending."""

    def __init__(self, store: Path, patience: float) -> None:
        self._patience, self._choose = patience, random.Random().choice
        self._descriptor = -1
        with suppress(OSError):
            self._descriptor = os.open(f"{store}.pending", os.O_RDWR | os.O_CREAT, 0o600)

    def add(self, user_id: str, token: int) -> None:
        checksum, now = crc32(user_id.encode()), time.time()
        free = [n for n, (*_, deadline) in enumerate(self._row(checksum)) if deadline < now]
        cell = self._choose(free) if free else token % _CELLS_A_ROW
        self._write(checksum, cell, _CELL.pack(token, checksum, now + self._patience))

    @contextmanager
    def removing(self, tokens: Collection[tuple[str, int]]) -> Iterator[None]:
        """Remove users' tokens at the end of a block, which may add to them."""
        try:
            yield
        finally:
            for checksum, token in ((crc32(id_.encode()), it) for id_, it in tokens if it):
                for cell, (own, *_) in enumerate(self._row(checksum)):
                    if own == token:
                        self._write(checksum, cell, bytes(_CELL.size))

    def of(self, user_id: str) -> list[int]:
        checksum, now = crc32(user_id.encode()), time.time()
        return [token for token, own, end in self._row(checksum) if own == checksum and end >= now]

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        with suppress(OSError):
            os.close(descriptor)

    __del__ = close

    def _row(self, checksum: int) -> list[tuple[int, int, float]]:
        try:
            row = os.pread(self._descriptor, _ROW_BYTES, checksum % _ROWS * _ROW_BYTES)
        except OSError:
            return []
        return list(_CELL.iter_unpack(row.ljust(_ROW_BYTES, b"\0")))

    def _write(self, checksum: int, cell: int, text: bytes) -> None:
        with suppress(OSError):
            os.pwrite(self._descriptor, text, checksum % _ROWS * _ROW_BYTES + cell * _CELL.size)
