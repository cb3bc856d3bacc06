"""A file's bytes, out of their compression."""

import io
import re
import zipfile
from itertools import takewhile
from pathlib import Path

from xopen import xopen

from tigon_models.errors import InputError

Content = Path | bytes  # a path lets Polars map the file instead of copying it

BLOCK_BYTES = 1 << 20
ZIP_MAGIC = b"PK\x03\x04"
# xopen goes by these three letters alone. In bzip2, a level and a block's or the end's mark follow.
_ONLY_LIKE_BZIP2 = re.compile(rb"BZh(?![1-9](?:1AY&SY|\x17rE8P\x90))")
_EVENT_LINE = b'{"_tigon":{"format":2,'
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml", "xl/workbook.xml"}


def stream(content: Content) -> io.BufferedIOBase:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def head(content: Content) -> bytes:
    with stream(content) as file:
        return file.read(BLOCK_BYTES)


def whole(content: Content) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()


def without_backed_up_events(content: Content) -> Content:
    """A backup is also a catalogue, up to the line where its events start."""
    if b'"_tigon":{' not in head(content).partition(b"\n")[0]:
        return content
    with stream(content) as file:
        lines = list(takewhile(lambda line: not line.startswith(_EVENT_LINE), file))
    return b"".join(lines)


def unpack(path: Path) -> Content:
    """Undo gzip, bzip2, xz or zip, going by the content and not the name."""
    try:
        return _unzip(_decompress(path), path)
    except (InputError, MemoryError):
        raise
    except PermissionError:
        raise InputError(f"{path}: permission denied") from None
    except Exception as error:  # each decompressor has its own, and they vary by platform
        raise InputError(f"{path} is damaged or cut short ({error}); export it again") from None


def _decompress(path: Path) -> Content:
    # Opened again by its descriptor, since xopen would trust a name's extension.
    with path.open("rb") as named, open(named.fileno(), "rb", closefd=False) as file:
        text = _ONLY_LIKE_BZIP2.match(file.peek())
        with file if text else xopen(file, "rb", threads=0) as unpacked:
            return path if unpacked is file and path.is_file() else unpacked.read()


def _unzip(content: Content, path: Path) -> Content:
    """Return a zip's only file. A workbook is a zip too, and stays one."""
    if not head(content).startswith(ZIP_MAGIC):
        return content
    with stream(content) as file, zipfile.ZipFile(file) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if _WORKBOOK_MEMBERS & set(names):
            return content
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(f"{path} is encrypted or holds several files; unpack it first")
        return archive.read(names[0])
