"""Room on disk for what a large log would otherwise take in memory."""

import io
import os
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import polars as pl

from tigon_models.errors import InputError

HELD_BYTES = 16 << 20  # so much stays in memory, and a small log never touches the disk
HELD_TEXT_BYTES = 64 << 10  # of each file, and a log may have thousands
_shared = threading.local()


class ScratchFile:
    """A file without a name, so that it goes with its process however that ends."""

    def __init__(self) -> None:
        self.size = 0
        self._file: io.BufferedRandom | None = None

    def append(self, data: bytes | memoryview) -> None:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed with this object
                weakref.finalize(self, self._file.raw.close)
            self._file.write(data)
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"can't write temporary files ({error.strerror}); a large log needs room for "
                "them, so point TMPDIR to a folder that has it"
            ) from None
        self.size += len(data)

    def read(self, start: int, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, start) if self._file else b""


class Span(NamedTuple):
    file: ScratchFile
    start: int
    length: int

    def open(self) -> io.BufferedReader:
        return io.BufferedReader(_Reader(self), 1 << 16)

    def load(self, names: list[str]) -> pl.DataFrame:
        return pl.read_ipc(self.file.read(self.start, self.length), columns=names)


class _Reader(io.RawIOBase):
    def __init__(self, span: Span) -> None:
        self._span, self._position = span, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._span.length)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        file, start, length = self._span
        data = file.read(start + self._position, min(len(buffer), max(length - self._position, 0)))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def kept_bytes(blocks: Iterable[bytes]) -> bytes | Span:
    """Join the blocks: in memory if they are few, or else on disk."""
    # Spans share a file for as long as one is in use, since a process may open only so many.
    file = getattr(_shared, "file", lambda: None)() or ScratchFile()
    _shared.file = weakref.ref(file)
    held, start = b"", file.size
    for block in blocks:
        held += block
        if file.size > start or len(held) > HELD_TEXT_BYTES:
            file.append(held)
            held = b""
    return Span(file, start, file.size - start) if file.size > start else held


class Scratch:
    """Keeps frames: the first ones in memory, and the rest in one file."""

    def __init__(self, held_bytes: float | None = None) -> None:
        self._room = HELD_BYTES if held_bytes is None else held_bytes
        self._file = ScratchFile()

    def keep(self, frame: pl.DataFrame) -> pl.DataFrame | Span:
        self._room -= frame.estimated_size()
        if self._room >= 0:
            return frame
        start = self._file.size
        self._file.append(frame.write_ipc(None, compression="lz4").getbuffer())
        return Span(self._file, start, self._file.size - start)
