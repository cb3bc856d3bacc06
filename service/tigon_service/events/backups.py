"""The events of a backup: JSON lines of format 2, after the items' lines."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tigon_models.counts.visits import Ties
from tigon_models.errors import InputError
from tigon_models.timestamps import EARLIEST, LATEST
from tigon_service.events.event import Event
from tigon_service.events.stores.base import EventStore, user_digest
from tigon_service.items.backups import EVENT_LINE, invalid_line
from tigon_service.items.editing import STATE_FIELD

_EVENTS_A_LINE = 1_000
_Time = Annotated[int, Field(ge=EARLIEST, lt=LATEST)]
_Text = str | None
_Amount = int | float | None


class _Block(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    format: Literal[2]
    erasures: dict[str, _Time] = {}
    events: list[tuple[str, _Time, _Text, _Text, _Amount, _Amount, _Text, _Text, _Time]] = []
    total: int | None = None  # on the last line, so that a file cut short is noticed


class _Line(BaseModel):
    block: _Block = Field(alias="_tigon")


def append_events(store: EventStore, path: Path) -> int:
    """Add a store's events and erasures to the backup of its items. Return how many events."""
    total = 0
    with path.open("ab") as file:
        # Read first, so that an erasure during the scan is newer than the backup.
        if erasures := store.erasures():
            file.write(_line(erasures=erasures))
        for block in store.scan():
            for start in range(0, len(block), _EVENTS_A_LINE):
                file.write(_line(events=block[start : start + _EVENTS_A_LINE]))
            total += len(block)
        if total or erasures:
            file.write(_line(total=total))
    return total


def check_events(path: Path) -> None:
    """Read the whole file, so that a damaged one restores nothing."""
    found, total = 0, 0
    for block in _blocks(path):
        found, total = found + len(block.events), -1 if block.total is None else block.total
    if found != total:
        raise InputError(f"{path} is cut short, or lacks some of its events; use another backup")


def restore_events(path: Path, store: EventStore, ties: Ties) -> int:
    """Add a backup's events, but for users erased since. Return how many were new."""
    erased_since, restored = store.erasures(), 0
    for block in _blocks(path):
        store.add_erasures(block.erasures)
        for digest, at in block.erasures.items():
            if erased_since.get(digest) == at:
                del erased_since[digest]
        events = [Event(*row) for row in block.events if not _erased(row, erased_since)]
        restored += sum(store.append(events, ties))
    return restored


def _erased(row: tuple[Any, ...], erasures: dict[str, int]) -> bool:
    _, _, user_id, *_, received_at = row
    return bool(erasures and user_id and received_at <= erasures.get(user_digest(user_id), -1))


def _line(**fields: object) -> bytes:
    line = {STATE_FIELD: {"format": 2, **fields}}
    return orjson.dumps(line, default=tuple, option=orjson.OPT_APPEND_NEWLINE)


def _blocks(path: Path) -> Iterator[_Block]:
    with path.open("rb") as file:
        for number, text in enumerate(file, start=1):
            if text.startswith(EVENT_LINE):
                try:
                    yield _Line.model_validate_json(text).block
                except ValidationError as error:
                    raise invalid_line(path, number, error) from None
