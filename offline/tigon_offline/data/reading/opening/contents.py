"""A file's bytes, out of their compression."""

import io
import mmap
import re
import zipfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from xopen import xopen

from tigon_models.errors import InputError
from tigon_offline.config.input import InputOptions
from tigon_offline.data.reading.opening.limits import (
    BLOCK_BYTES,
    check_size,
    check_unpacked,
    checked_blocks,
)

Content = Path | bytes  # a path lets Polars map the file instead of copying it

_HELD_BYTES = 128 << 20
ZIP_MAGIC = b"PK\x03\x04"
# xopen goes by these three letters alone. In bzip2, a level and a block's or the end's mark follow.
_ONLY_LIKE_BZIP2 = re.compile(rb"BZh(?![1-9](?:1AY&SY|\x17rE8P\x90))")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml", "xl/workbook.xml"}


def stream(content: Content) -> io.BufferedIOBase:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def head(content: Content) -> bytes:
    with stream(content) as file:
        return file.read(BLOCK_BYTES)


def whole(content: Content) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()


def find(content: Content, needle: bytes) -> int:
    """Return where the bytes first occur in a file that isn't empty; -1 if nowhere."""
    if isinstance(content, bytes):
        return content.find(needle)
    with content.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return data.find(needle)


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
) -> bytes:
    """A large file is unpacked twice: first only to be measured, so that a refusal is cheap."""
    packed = path.stat().st_size if path.is_file() else None
    held, size = io.BytesIO(), 0
    with opened() as file:
        for block in checked_blocks(file, str(path), options):
            size += len(block)
            check_unpacked(str(path), size, packed, options)
            if size <= _HELD_BYTES or packed is None:
                held.write(block)
    if held.tell() == size:
        return held.getvalue()
    with opened() as file:
        return bytes(file.read())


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
