"""A store's records as JSON lines. The same file is a backup, and a catalogue to train on."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tigon_models.catalogue.items import ItemRecord
from tigon_models.errors import InputError
from tigon_models.ranker import Ranker
from tigon_service.items.editing import STATE_FIELD, embed_again, has_given_vector
from tigon_service.items.replica import Replica

BACKUP_FORMAT = 1  # of an item's line
EVENT_LINE = b'{"_tigon":{"format":2,'  # starts each line that `events/backups.py` adds


class _State(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    format: int = Field(ge=BACKUP_FORMAT, le=BACKUP_FORMAT)
    registered_at: int | None
    hidden: bool
    deleted: bool
    encoder: str | None  # of a given vector


class _Line(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    item_id: str = Field(min_length=1)
    embedding: list[float] | None = None
    state: _State = Field(alias="_tigon")


def write_backup(records: Iterable[ItemRecord], path: Path) -> None:
    with path.open("wb") as file:
        for record in records:
            state = _State(
                format=BACKUP_FORMAT,
                registered_at=record.registered_at,
                hidden=record.hidden,
                deleted=record.deleted,
                encoder=record.encoder if has_given_vector(record) else None,
            )
            row = {"item_id": record.item_id, **record.attributes}
            if record.embedding is not None and has_given_vector(record):  # text is embedded again
                row["embedding"] = record.embedding.tolist()
            row[STATE_FIELD] = state.model_dump()
            file.write(orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE))


def is_backup(path: Path) -> bool:
    """An empty file is the backup of an empty store."""
    with path.open("rb") as file:
        line = file.readline()
    return not line or (line.startswith(b"{") and orjson.dumps(STATE_FIELD) + b":" in line)


def read_backup(path: Path) -> list[ItemRecord]:
    """Read and check the whole file, so that a damaged one restores nothing."""
    records = []
    with path.open("rb") as file:
        for number, text in enumerate(file, start=1):
            if text.startswith(EVENT_LINE):
                continue
            try:
                line = _Line.model_validate(orjson.loads(text))
            except orjson.JSONDecodeError as error:
                raise InputError(f"{path}, line {number}: not JSON ({error.msg})") from None
            except ValidationError as error:
                raise invalid_line(path, number, error) from None
            records.append(
                ItemRecord(
                    item_id=line.item_id,
                    attributes=line.model_extra or {},
                    embedding=np.array(line.embedding, np.float32) if line.embedding else None,
                    **line.state.model_dump(exclude={"format"}),
                )
            )
    return records


def invalid_line(path: Path, number: int, error: ValidationError) -> InputError:
    problem = error.errors()[0]
    field = ".".join(map(str, problem["loc"])) or "the line"
    return InputError(f"{path}, line {number}: {field}: {problem['msg']}")


def restore(records: Sequence[ItemRecord], replica: Replica, ranker: Ranker) -> list[ItemRecord]:
    """Write records over those of the same IDs, and return them as they were written."""
    # Embedding here spares every worker the work.
    ready = {record.item_id: record for record in records} | embed_again(ranker, records)
    replica.update_in_parts(list(ready), lambda stored: {key: ready[key] for key in stored})
    return list(ready.values())
