"""A file's bytes as UTF-8."""

import codecs
import re
from dataclasses import dataclass
from functools import partial

import chardet

from tigon_models.errors import InputError
from tigon_offline.data.reading.opening.contents import Content, head, stream, whole
from tigon_offline.data.reading.opening.limits import BLOCK_BYTES

UTF_8, WINDOWS_1252 = "UTF-8", "Windows-1252"
FORMATS = "CSV, JSON, JSON Lines, Parquet, Arrow or xlsx"
_DECLARED = ("utf-8", "utf-8-sig", "utf-16", "utf-32")  # by a byte-order mark, or by being valid
_UNDECLARED = ("utf-16-le", "utf-16-be", "cp1252")
_UTF_8_LETTER = re.compile(rb"[\xc2\xc3][\xa0-\xbf]|\xe2[\x80-\x84][\x80-\xbf]|\xef\xbb\xbf")


@dataclass(frozen=True)
class Text:
    content: Content  # UTF-8, in which every line ends in LF or CRLF
    encoding: str  # what it was

    @property
    def first_lines(self) -> str:
        return head(self.content).decode("utf-8-sig", errors="replace")

    def cleaned(self, name: str) -> "Text":
        return Text(_clean(_decode(self.content, name, UTF_8)), self.encoding)


def as_text(content: Content, name: str, encoding: str | None) -> Text:
    """Convert to UTF-8. A file that is plain UTF-8 already stays on disk.

    One `encoding` serves a log and its catalogue, so it holds for the files that aren't Unicode.
    """
    choices = [*_DECLARED, "ascii", *_UNDECLARED]
    guess = chardet.detect(_sample(content), max_bytes=2 * BLOCK_BYTES, include_encodings=choices)
    found = (guess["encoding"] or "").upper().removesuffix("-SIG")
    if found.lower() not in _DECLARED:
        found = encoding or found.replace("ASCII", UTF_8).replace("WINDOWS", "Windows")
    if not found:
        raise InputError(f"{name} is not {FORMATS}; export it as one, or if it is, give --encoding")
    start = head(content)
    if found == UTF_8 and not (b"\0" in start or b"\x1a" in start or re.search(rb"\r[^\n]", start)):
        return Text(content, UTF_8)
    return Text(_clean(_decode(content, name, found)), found)


def _sample(content: Content) -> bytes:
    """Return the first block that isn't ASCII, so that a large file is never held whole."""
    with stream(content) as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), b"")
        block = next((each for each in blocks if not each.isascii()), None)
        return head(content) if block is None else block + file.read(4)  # a letter's last bytes


def _decode(content: Content, name: str, encoding: str) -> bytes:
    data = whole(content)
    try:
        decoded = data.decode(encoding).encode()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: the text is not {encoding}; name its encoding with --encoding, "
            "or if it mixes encodings, save it in one"
        ) from None
    if encoding == WINDOWS_1252 and (match := _UTF_8_LETTER.search(data)):
        line = data.count(b"\n", 0, match.start()) + 1
        raise InputError(
            f"{name} mixes encodings: line {line} is UTF-8, and other lines are not; save it in "
            "one, or name its encoding with --encoding"
        )
    return decoded


def _clean(data: bytes) -> bytes:
    # Concatenated files carry byte-order marks inside, fixed-width exports pad with NULs, and
    # old Windows tools end with Ctrl-Z.
    data = data.replace(codecs.BOM_UTF8, b"").replace(b"\0", b"").rstrip(b"\x1a")
    return re.sub(rb"\r\r?\n|\r", b"\n", data)
