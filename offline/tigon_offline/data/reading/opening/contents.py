"""A file's bytes, out of their compression."""

import io
import re
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

from xopen import xopen

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.opening.limits import (
    BLOCK_BYTES,
    check_size,
    check_unpacked,
    checked_blocks,
)
from tigon_offline.data.scratch import Span, kept_bytes

Content = Path | bytes | Span

PIECE_BYTES = 4 << 20  # of text, parsed at a time
ZIP_MAGIC = b"PK\x03\x04"
# xopen goes by these three letters alone. In bzip2, a level and a block's or the end's mark follow.
_ONLY_LIKE_BZIP2 = re.compile(rb"BZh(?![1-9](?:1AY&SY|\x17rE8P\x90))")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml", "xl/workbook.xml"}


def stream(content: Content) -> io.BufferedIOBase:
    if isinstance(content, Span):
        return content.open()
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def head(content: Content) -> bytes:
    with stream(content) as file:
        return file.read(BLOCK_BYTES)


def whole(content: Content) -> bytes:
    with stream(content) as file:
        return file.read()


def if_small(content: Content) -> Path | bytes | None:
    """Return content that Polars can take whole, and that holds no memory until then."""
    if isinstance(content, Span):
        return None
    size = len(content) if isinstance(content, bytes) else content.stat().st_size
    return content if size <= PIECE_BYTES else None


def pieces(content: Content) -> Iterator[bytes]:
    """Yield whole lines, a few megabytes at a time. Polars would map all of a file at once."""
    with stream(content) as file:
        while piece := file.read(PIECE_BYTES) + file.readline():
            yield piece


def text_lines(content: Content) -> Iterator[str]:
    with stream(content) as file:
        yield from io.TextIOWrapper(cast(BinaryIO, file), "utf-8-sig")


def find(content: Content, needle: bytes) -> int:
    """Return the line, from 0, in which the bytes first occur; -1 if none."""
    line = 0
    for piece in pieces(content):
        if (at := piece.find(needle)) >= 0:
            return line + piece.count(b"\n", 0, at)
        line += piece.count(b"\n")
    return -1


def unpack(path: Path, options: InputOptions) -> Content:
    """Undo gzip, bzip2, xz or zip, going by the content and not the name."""
    try:
        check_size(str(path), path.stat().st_size, options)
        return _unzip(_decompress(path, options), path, options)
    except (InputError, MemoryError):
        raise
    except PermissionError:
        raise InputError(f"{path}: permission denied") from None
    except Exception as error:  # each decompressor has its own, and they vary by platform
        raise InputError(f"{path} is damaged or cut short ({error}); export it again") from None


@contextmanager
def _decompressed(path: Path) -> Iterator[Any]:
    # Opened again by its descriptor, since xopen would trust a name's extension.
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        text = _ONLY_LIKE_BZIP2.match(file.peek())
        with file if text else xopen(file, "rb", threads=0) as unpacked:
            yield unpacked


def _decompress(path: Path, options: InputOptions) -> Content:
    if path.is_file():
        with _decompressed(path) as file:
            if isinstance(getattr(file, "raw", None), io.FileIO):  # it isn't compressed
                deque(checked_blocks(file, str(path), options), maxlen=0)
                return path
    return _load(partial(_decompressed, path), path, options)


def _load(
    opened: Callable[[], AbstractContextManager[Any]], path: Path, options: InputOptions
) -> Content:
    packed = path.stat().st_size if path.is_file() else None

    def blocks() -> Iterator[bytes]:
        size = 0
        with opened() as file:
            for block in checked_blocks(file, str(path), options):
                size += len(block)
                check_unpacked(str(path), size, packed, options)
                yield block

    return kept_bytes(blocks())


def _unzip(content: Content, path: Path, options: InputOptions) -> Content:
    """Return a zip's only file. A workbook is a zip too, and stays one."""
    if not head(content).startswith(ZIP_MAGIC):
        return content
    with stream(content) as file, zipfile.ZipFile(file) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_unpacked(str(path), size, file.seek(0, io.SEEK_END), options)
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if _WORKBOOK_MEMBERS & set(names):
            if damaged := archive.testzip():  # such as by a size that it understates
                raise zipfile.BadZipFile(damaged)
            return content
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(f"{path} is encrypted or holds several files; unpack it first")
        return _load(partial(archive.open, names[0]), path, options)
