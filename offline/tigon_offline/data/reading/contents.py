"""A file's bytes, out of their compression and into UTF-8."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from tigon_models.errors import InputError

Content = Path | bytes  # a path lets Polars map the file instead of copying it

_HEAD_BYTES = 1 << 20
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "content.xml", "xl/workbook.xml"}


def head(content: Content) -> bytes:
    if isinstance(content, bytes):
        return content[:_HEAD_BYTES]
    with content.open("rb") as file:
        return file.read(_HEAD_BYTES)


def whole(content: Content) -> bytes:
    return content if isinstance(content, bytes) else content.read_bytes()


def unpack(path: Path) -> Content:
    """Undo gzip, bzip2, xz or zip, going by the content and not the name."""
    try:
        content: Content = path if path.is_file() else path.read_bytes()  # a pipe reads only once
        start = head(content)
        if start.startswith(b"\x1f\x8b"):
            return gzip.decompress(whole(content))
        if re.match(rb"BZh\d1AY&SY", start):
            return bz2.decompress(whole(content))
        if start.startswith(b"\xfd7zXZ"):
            return lzma.decompress(whole(content))
        return _unzip(content, path) if start.startswith(b"PK\x03\x04") else content
    except PermissionError:
        raise InputError(f"{path}: permission denied") from None
    except (OSError, EOFError, ValueError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged or cut short ({error}); export it again") from None


def _unzip(content: Content, path: Path) -> Content:
    with zipfile.ZipFile(content if isinstance(content, Path) else io.BytesIO(content)) as archive:
        names = [name for name in archive.namelist() if not re.search(r"/$|^__MACOSX/", name)]
        if _WORKBOOK_MEMBERS & set(names):
            return content
        if len(names) != 1 or archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(f"{path} is encrypted or holds several files; unpack it first")
        return archive.read(names[0])


@dataclass(frozen=True)
class Text:
    content: Content  # UTF-8, in which every line ends in LF or CRLF
    encoding: str  # what it was

    @property
    def first_lines(self) -> str:
        return head(self.content).decode("utf-8-sig", errors="replace")


def as_text(content: Content, name: str, encoding: str | None, *, thorough: bool) -> Text:
    """Convert to UTF-8. Unless `thorough`, trust a file that starts as plain UTF-8 to stay so."""
    start = head(content)
    encoding = _wide_encoding(start) or encoding
    if encoding is None and len(re.findall(rb"[\x01-\x08]", start[:4096])) > 2:
        raise InputError(f"{name} is not CSV, JSON Lines, Parquet or xlsx; export it as one")
    if not thorough and encoding is None and _is_plain(start):
        return Text(content, "UTF-8")
    data = whole(content)
    try:
        text, encoding = (data.decode(encoding), encoding) if encoding else _decode(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: the text is not {encoding or 'UTF-8 or Windows-1252'}; "
            "name its encoding with --encoding"
        ) from None
    # Concatenated files carry byte-order marks inside, fixed-width exports pad with NULs, and
    # old Windows tools end with Ctrl-Z.
    text = text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a")
    return Text(re.sub(r"\r\r?\n|\r", "\n", text).encode(), encoding)


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    for encoding, high, low in (("UTF-16LE", 1, 0), ("UTF-16BE", 0, 1)):
        high_bytes, low_bytes = start[high:200:2], start[low:200:2]
        if high_bytes.count(0) > len(high_bytes) / 2 and 0 not in low_bytes:
            return encoding
    return None


def _is_plain(start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start, final=len(start) < _HEAD_BYTES)
    except UnicodeDecodeError:
        return False
    return not re.search(rb"\r[^\n]", start) and b"\0" not in start and b"\x1a" not in start


def _decode(data: bytes) -> tuple[str, str]:
    try:
        return data.decode(), "UTF-8"
    except UnicodeDecodeError:
        pass
    lines = []
    offset = 0
    # Line by line, since rows that Excel appended to a UTF-8 export leave a file in both.
    for line in data.splitlines(keepends=True):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            try:
                lines.append(line.decode("cp1252"))
            except UnicodeDecodeError as error:
                error.start += offset
                raise
        offset += len(line)
    return "".join(lines), "Windows-1252"
