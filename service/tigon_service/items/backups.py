"""An item's record as a line of a backup."""

from collections.abc import Sequence

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field

from tigon_models.catalogue.items import ItemRecord
from tigon_models.ranker import Ranker
from tigon_service.items.editing import STATE_FIELD, embed_again, has_given_vector
from tigon_service.items.replica import Replica

ITEM_FORMAT = 1  # of an item's line, in every format of backup


class _State(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    format: int = Field(ge=ITEM_FORMAT, le=ITEM_FORMAT)
    registered_at: int | None
    hidden: bool
    deleted: bool
    encoder: str | None  # of a given vector


class _Line(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    item_id: str = Field(min_length=1)
    embedding: list[float] | None = None
    state: _State = Field(alias="_tigon")


def item_line(record: ItemRecord) -> bytes:
    state = _State(
        format=ITEM_FORMAT,
        registered_at=record.registered_at,
        hidden=record.hidden,
        deleted=record.deleted,
        encoder=record.encoder if has_given_vector(record) else None,
    )
    row = {"item_id": record.item_id, **record.attributes}
    if record.embedding is not None and has_given_vector(record):  # text is embedded again
        row["embedding"] = record.embedding.tolist()
    return orjson.dumps(row | {STATE_FIELD: state.model_dump()})


def record_of(text: bytes) -> ItemRecord:
    """Raises ValueError if the line is not an item's."""
    line = _Line.model_validate(orjson.loads(text))
    return ItemRecord(
        item_id=line.item_id,
        attributes=line.model_extra or {},
        embedding=np.array(line.embedding, np.float32) if line.embedding else None,
        **line.state.model_dump(exclude={"format"}),
    )


def restore(records: Sequence[ItemRecord], replica: Replica, ranker: Ranker) -> list[ItemRecord]:
    """Write records over those of the same IDs, and return them as they were written."""
    # Embedding here spares every worker the work.
    ready = {record.item_id: record for record in records} | embed_again(ranker, records)
    replica.update_in_parts(list(ready), lambda stored: {key: ready[key] for key in stored})
    return list(ready.values())
