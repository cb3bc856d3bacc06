"""What the publishers' files have in common."""

import ast
import csv
import gzip
import html
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

import orjson

from tigon_models.attributes import PATH_SEPARATOR
from tigon_models.errors import InputError

Record = dict[str, Any]
Event = tuple[str, str, int]  # user, item, Unix milliseconds


class Benchmark(Protocol):
    """One published data set. Each file of `files` is read from `folder`, under its last name."""

    base_url: str
    terms: str
    published_core: int  # the k-core that the publisher has already cut it to
    user_stride: int  # the papers keep every nth user

    @property
    def files(self) -> Sequence[str]:
        """Paths under `base_url`."""

    def events(self, folder: Path) -> Iterator[Event]: ...

    def items(self, folder: Path) -> Iterator[Record]:
        """Yield `item_id` and the attributes, with the same keys each time."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever goes wrong while parsing `path` into one line that names it."""
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile):
        raise InputError(f"{path} is cut off or damaged: delete it and fetch again.") from None
    except (LookupError, ValueError, TypeError, csv.Error) as error:
        cause = f"no {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        raise InputError(
            f"{path} is not in the publisher's format ({cause}): delete it and check the source."
        ) from None


def iter_records(path: Path) -> Iterator[Record]:
    """Yield the records of a gzipped file with one a line, in JSON or as a Python literal."""
    with gzip.open(path, "rb") as lines:
        for number, line in enumerate(lines, start=1):
            if line.strip():
                yield _parse(line, number)


def _parse(line: bytes, number: int) -> Record:
    try:
        record = orjson.loads(line)
    except orjson.JSONDecodeError:
        try:
            record = ast.literal_eval(line.decode())
        except (SyntaxError, ValueError):
            record = None
    if not isinstance(record, dict):
        raise ValueError(f"line {number:,} is not a record")
    return record


def text(value: object) -> str | None:
    """Return one line of valid Unicode without HTML entities, or None if nothing is left."""
    if value is None:
        return None
    # Python 2 wrote some characters as two surrogates, and a few are unpaired.
    valid = str(value).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return " ".join(html.unescape(valid).split()) or None


def path_text(steps: Iterable[object] | None) -> str | None:
    """Join a category path or a list of tags."""
    return PATH_SEPARATOR.join(filter(None, map(text, steps or ()))) or None


def price(value: object) -> float | None:
    """Read a price. "Free to Play" is zero, and other words are no price."""
    words = str(value).lower()
    try:
        number = float(words.removeprefix("$").replace(",", ""))
    except ValueError:
        return 0.0 if words.startswith("free") else None
    return number if math.isfinite(number) else None
