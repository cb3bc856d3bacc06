"""From what the user names (files, folders, globs, URLs, frames) to tables."""

import glob
import os
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeVar

import polars as pl

from tigon_models.buckets.files import RemoteFile, download, remote_files
from tigon_models.buckets.urls import is_url
from tigon_models.errors import InputError
from tigon_offline.data.reading.findings import Findings
from tigon_offline.data.reading.opening.formats import Part, open_frame, read_file
from tigon_offline.data.reading.opening.limits import check_schema, check_size
from tigon_offline.data.reading.opening.table import Expectation, Table
from tigon_offline.data.reading.roles.names import listing


class PandasFrame(Protocol):
    @property
    def iloc(self) -> Any: ...


_Single: TypeAlias = str | os.PathLike[str] | pl.DataFrame | pl.LazyFrame | PandasFrame | Table
TableSource: TypeAlias = _Single | Sequence[_Single]
_File = TypeVar("_File", Path, RemoteFile)

_HIDDEN = (".", "_", "~$")  # Spark's _SUCCESS, dot files and Excel's lock files are never data
_DATA_FILE = re.compile(
    r"(\.(csv|tsv|tab|psv|txt|dat|jsonl?|ndjson|parquet|pq|arrows?|feather|xls[xmb]?|ods|inter|item"
    r"|gz|bz2|xz|zip)|^[^.]*\d[^.]*)$",
    re.IGNORECASE,
)


def read_parts(
    source: TableSource,
    what: str,
    expectation: Expectation,
    findings: Findings,
    read: Callable[[Table], Part],
) -> list[Part]:
    """Apply `read` to each table of the source, in order."""

    def read_and_note(table: Table) -> Part:
        check_schema(table.frame.collect_schema(), table.name, expectation.options)
        part = read(table)
        for decision in table.decisions:
            findings.decide(table.name, *decision)
        findings.notes.append(f"{table.name}: {table.form}")
        findings.warnings.extend(table.warnings)
        return part

    parts = []
    members = list(_members(source, findings))
    copies = _local_copies(members, expectation, findings)
    for number, member in enumerate(members, start=1):
        frame_name = f"{what} frame" + (f" {number}" if len(members) > 1 else "")
        name = str(member) if isinstance(member, Path | RemoteFile) else frame_name
        try:
            if isinstance(member, Path):
                part = read_file(member, expectation, read_and_note)
            elif isinstance(member, RemoteFile):
                part = _read_copy(copies[member], name, expectation, read_and_note)
            elif isinstance(member, Table):
                part = read(member)
            else:
                part = read_and_note(open_frame(member, name))
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{name} can't be read: {str(error).splitlines()[0]}") from None
        if part is None:
            findings.warnings.append(f"{name} is empty")
        else:
            parts.append(part)
    if not parts:
        raise InputError(f"no {what} to read: {members[0] if members else 'the list'} is empty")
    return parts


def _local_copies(
    members: list[object], expectation: Expectation, findings: Findings
) -> dict[RemoteFile, Path]:
    if not (files := [member for member in members if isinstance(member, RemoteFile)]):
        return {}
    for file in files:
        check_size(str(file), file.size, expectation.options)
    downloads = download(list(dict.fromkeys(files)))
    # Tables are lazy, so their files must stay until the whole reading is over.
    weakref.finalize(findings, lambda _: None, downloads)
    return downloads.paths


def _read_copy(
    path: Path, url: str, expectation: Expectation, read: Callable[[Table], Part]
) -> Part | None:
    """Speak of a download by its URL."""

    def read_renamed(table: Table) -> Part:
        warnings = [warning.replace(str(path), url) for warning in table.warnings]
        return read(replace(table, name=url, warnings=warnings))

    try:
        return read_file(path, expectation, read_renamed)
    except InputError as error:
        raise InputError(str(error).replace(str(path), url)) from None


def _members(source: TableSource, findings: Findings) -> Iterator[object]:
    if isinstance(source, str | os.PathLike):
        yield from (_remote_files if is_url(source) else _files)(os.fspath(source), findings)
    elif isinstance(source, pl.DataFrame | pl.LazyFrame | Table) or hasattr(source, "iloc"):
        yield source
    elif isinstance(source, list | tuple):
        for member in source:
            yield from _members(member, findings)
    else:
        raise InputError(
            f"expected a path or a Polars or pandas frame, but got a {type(source).__name__}"
        )


def _files(pattern: str, findings: Findings) -> list[Path]:
    path = Path(os.path.expanduser(pattern))  # noqa: PTH111 - Path's raises for `~$book.xlsx`
    if path.is_dir():
        return _folder_files(path, findings)
    if path.exists():
        return [path]
    matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 - Path's takes no absolute glob
    if not matches:
        raise InputError(f"{pattern}: no such file or folder")
    found = [Path(match) for match in matches if not Path(match).name.startswith(("_", "~$"))]
    files = {file for match in found for file in _files(str(match), findings)}
    return sorted(files, key=_natural_order)


def _folder_files(folder: Path, findings: Findings) -> list[Path]:
    visible = [
        path
        for path in sorted(folder.rglob("*"), key=_natural_order)
        if path.is_file() and not _is_hidden(path.relative_to(folder).as_posix())
    ]
    return _data_files(str(folder), visible, findings)


def _remote_files(url: str, findings: Findings) -> list[RemoteFile]:
    found = remote_files(url)
    named = [file for file in found if not file.below]
    inside = [file for file in found if file.below and not _is_hidden(file.below)]
    if inside or not named:
        named += _data_files(url, inside, findings)
    return sorted(named, key=_natural_order)


def _is_hidden(path: str) -> bool:
    return any(step.startswith(_HIDDEN) for step in path.split("/"))


def _data_files(folder: str, visible: list[_File], findings: Findings) -> list[_File]:
    if others := [file.name for file in visible if not _DATA_FILE.search(file.name)]:
        findings.warnings.append(f"{folder}: not data files, so not read: {listing(others, 5)}")
    if len(others) == len(visible):
        raise InputError(f"{folder} holds no CSV, JSON Lines, Parquet or xlsx files")
    return [file for file in visible if _DATA_FILE.search(file.name)]


def _natural_order(file: Path | RemoteFile) -> str:
    """Put part-2 before part-10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(file))
