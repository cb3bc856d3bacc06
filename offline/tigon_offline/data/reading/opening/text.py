"""A file's bytes as UTF-8."""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import chain

import chardet

from tigon_models.errors import InputError
from tigon_offline.data.reading.opening.contents import Content, head, stream
from tigon_offline.data.reading.opening.limits import BLOCK_BYTES
from tigon_offline.data.scratch import kept_bytes

UTF_8, WINDOWS_1252 = "UTF-8", "Windows-1252"
FORMATS = "CSV, JSON, JSON Lines, Parquet, Arrow or xlsx"
_DECLARED = ("utf-8", "utf-8-sig", "utf-16", "utf-32")  # by a byte-order mark, or by being valid
_UNDECLARED = ("utf-16-le", "utf-16-be", "cp1252")
_LINE_END = re.compile(rb"\r\r?\n|\r")
_UTF_8_LETTER = re.compile(rb"[\xc2\xc3][\xa0-\xbf]|\xe2[\x80-\x84][\x80-\xbf]|\xef\xbb\xbf")


@dataclass(frozen=True)
class Text:
    content: Content  # UTF-8, in which every line ends in LF or CRLF
    encoding: str  # what it was

    @property
    def first_lines(self) -> str:
        return head(self.content).decode("utf-8-sig", errors="replace")

    def cleaned(self, name: str) -> "Text":
        return Text(_converted(self.content, name, UTF_8), self.encoding)


def as_text(content: Content, name: str, encoding: str | None) -> Text:
    """Convert to UTF-8. A file that is plain UTF-8 already stays on disk.

    One `encoding` serves a log and its catalogue, so it holds for the files that aren't Unicode.
    """
    choices = [*_DECLARED, "ascii", *_UNDECLARED]
    guess = chardet.detect(_sample(content), max_bytes=2 * BLOCK_BYTES, include_encodings=choices)
    found = (guess["encoding"] or "").upper().removesuffix("-SIG")
    if found.lower() not in _DECLARED:
        found = encoding or found.replace("ASCII", UTF_8).replace("WINDOWS", "Windows")
        if encoding and (codec := codecs.lookup(encoding).name) in ("utf-16", "utf-32"):
            found = f"{codec}-le"  # the file has no byte-order mark, which their decoders need
    if not found:
        raise InputError(f"{name} is not {FORMATS}; export it as one, or if it is, give --encoding")
    start = head(content)
    if found == UTF_8 and not (b"\0" in start or b"\x1a" in start or re.search(rb"\r[^\n]", start)):
        return Text(content, UTF_8)
    return Text(_converted(content, name, found), found)


def _sample(content: Content) -> bytes:
    """Return the first block that isn't ASCII, so that a large file is never held whole."""
    with stream(content) as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), b"")
        block = next((each for each in blocks if not each.isascii()), None)
        return head(content) if block is None else block + file.read(4)  # a letter's last bytes


def _converted(content: Content, name: str, encoding: str) -> Content:
    return kept_bytes(_clean(_decode(content, name, encoding)))


def _decode(content: Content, name: str, encoding: str) -> Iterator[bytes]:
    """Yield UTF-8, in whole letters."""
    decoder, lines, last = codecs.getincrementaldecoder(encoding)(), 1, b""
    mixed = None
    with stream(content) as file:
        for data in chain(iter(partial(file.read, BLOCK_BYTES), b""), [b""]):
            try:
                yield decoder.decode(data, final=not data).encode()
            except UnicodeError as error:
                line = lines + data.count(b"\n", 0, getattr(error, "start", 0))
                raise InputError(
                    f"{name}, line {line}: the text is not {encoding}; name its encoding with "
                    "--encoding, or if it mixes encodings, save it in one"
                ) from None
            if encoding == WINDOWS_1252 and (match := _UTF_8_LETTER.search(last + data)):
                mixed = mixed or lines + data.count(b"\n", 0, max(match.start() - len(last), 0))
            lines, last = lines + data.count(b"\n"), data[-2:]
    if mixed:
        raise InputError(
            f"{name} mixes encodings: line {mixed} is UTF-8, and other lines are not; save it in "
            "one, or name its encoding with --encoding"
        )


def _clean(blocks: Iterable[bytes]) -> Iterator[bytes]:
    # Concatenated files carry byte-order marks inside, fixed-width exports pad with NULs, and
    # old Windows tools end with Ctrl-Z.
    pending = b""
    for block in blocks:
        data = pending + block.replace(codecs.BOM_UTF8, b"").replace(b"\0", b"")
        settled = data.rstrip(b"\r\x1a")  # what these are depends on what follows
        pending = data[len(settled) :]
        yield _LINE_END.sub(b"\n", settled)
    yield _LINE_END.sub(b"\n", pending.rstrip(b"\x1a"))
