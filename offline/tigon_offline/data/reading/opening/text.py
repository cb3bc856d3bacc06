"""A file's bytes as UTF-8.

The rules are fixed because statistical detectors garble files that mix two encodings, and take
Windows-1252 that is padded with NULs for UTF-16.
"""

import codecs
import re
from dataclasses import dataclass
from functools import partial

from tigon_models.errors import InputError
from tigon_offline.data.reading.opening.contents import Content, head, stream, whole
from tigon_offline.data.reading.opening.limits import BLOCK_BYTES

WINDOWS_1252 = "Windows-1252"
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "UTF-32",
    codecs.BOM_UTF32_BE: "UTF-32",
    codecs.BOM_UTF16_LE: "UTF-16",
    codecs.BOM_UTF16_BE: "UTF-16",
}


@dataclass(frozen=True)
class Text:
    content: Content  # UTF-8, in which every line ends in LF or CRLF
    encoding: str  # what it was

    @property
    def first_lines(self) -> str:
        return head(self.content).decode("utf-8-sig", errors="replace")

    def cleaned(self) -> "Text":
        return Text(_clean(whole(self.content)), self.encoding)


def as_text(content: Content, name: str, encoding: str | None, usual: str | None) -> Text:
    """Convert to UTF-8. A file that is plain UTF-8 already stays on disk; others may be `usual`."""
    start = head(content)
    # One --encoding serves the log and the catalogue, so UTF-16 overrules it.
    encoding = _wide_encoding(start) or encoding
    if encoding is None and len(re.findall(rb"[\x01-\x08]", start[:4096])) > 2:
        raise InputError(f"{name} is not CSV, JSON Lines, Parquet or xlsx; export it as one")
    if encoding is None and _is_utf8(content):
        text = Text(content, "UTF-8")
        irregular = b"\0" in start or b"\x1a" in start or re.search(rb"\r[^\n]", start)
        return text.cleaned() if irregular else text
    data, encoding = whole(content), encoding or usual
    try:
        decoded = data.decode(encoding) if encoding else _decode_by_line(data)
    except UnicodeDecodeError as error:
        # The error counts from the start of what was being decoded, which may be one line.
        line = data.count(b"\n", 0, data.find(error.object) + error.start) + 1
        raise InputError(
            f"{name}, line {line}: the text is not {encoding or 'UTF-8 or Windows-1252'}; "
            "name its encoding with --encoding"
        ) from None
    return Text(decoded.encode(), encoding or WINDOWS_1252).cleaned()


def _wide_encoding(start: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if start.startswith(mark):
            return encoding
    for encoding, high, low in (("UTF-16LE", 1, 0), ("UTF-16BE", 0, 1)):
        high_bytes, low_bytes = start[high:200:2], start[low:200:2]
        if high_bytes.count(0) > len(high_bytes) / 2 and 0 not in low_bytes:
            return encoding
    return None


def _is_utf8(content: Content) -> bool:
    with stream(content) as file:
        try:
            for _ in codecs.iterdecode(iter(partial(file.read, BLOCK_BYTES), b""), "utf-8"):
                pass
        except UnicodeDecodeError:
            return False
    return True


def _decode_by_line(data: bytes) -> str:
    """Rows that Excel appended to a UTF-8 export leave a file in two encodings."""
    lines = []
    for line in data.splitlines(keepends=True):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            lines.append(line.decode("cp1252"))
    return "".join(lines)


def _clean(data: bytes) -> bytes:
    # Concatenated files carry byte-order marks inside, fixed-width exports pad with NULs, and
    # old Windows tools end with Ctrl-Z.
    data = data.replace(codecs.BOM_UTF8, b"").replace(b"\0", b"").rstrip(b"\x1a")
    return re.sub(rb"\r\r?\n|\r", b"\n", data)
