"""Works out what a store's records mean for one model version. This is the slow part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import orjson

from tigon_models.arrays import Floats, Ints, unit_rows
from tigon_models.attributes import Attributes, Field, field_numbers
from tigon_models.bundle.files import Bundle
from tigon_models.catalogue.index_entries import index_entries
from tigon_models.catalogue.items import ItemRecord
from tigon_models.catalogue.variants import NO_GROUP, group_key
from tigon_models.engines.base import Engine
from tigon_models.semantic_ids.quantizers import load_tokenizer
from tigon_models.text.embedder import ItemEmbedder

BLOCK = 1024


@dataclass(frozen=True, slots=True)
class ItemVectors:
    unit_vector: Floats
    norm: float
    codes: Ints  # [levels]
    text: Floats  # the scaled embedding, of length one


@dataclass(slots=True, kw_only=True)
class ItemUpdate:
    """An item's next state. Without `vectors`, it keeps the bundle's vector, if there is one."""

    item_id: str
    exists: bool
    attributes: bytes | None = None  # as JSON; None means the bundle's own
    index_entries: Sequence[tuple[int, float]] = ()
    group: int = NO_GROUP
    hidden: bool = False
    registered_at: int | None = None
    vectors: ItemVectors | None = None

    @classmethod
    def of(
        cls, record: ItemRecord, bundled: Attributes | None, group_column: str | None
    ) -> "ItemUpdate":
        # An amendment outlives its item when a newer catalogue drops that item.
        if record.deleted or (bundled is None and record.registered_at is None):
            return cls(item_id=record.item_id, exists=False)
        attributes = record.merged(bundled)
        return cls(
            item_id=record.item_id,
            exists=True,
            attributes=bytes(memoryview(orjson.dumps(attributes))),  # without its spare room
            index_entries=index_entries(attributes),
            group=group_key(group_column, record.item_id, attributes),
            hidden=record.hidden,
            registered_at=record.registered_at,
        )


class ColdItemEncoder:
    """Gives cold items their vectors and semantic IDs."""

    def __init__(self, bundle: Bundle, engine: Engine, embedder: ItemEmbedder) -> None:
        self._engine = engine
        self._embedder = embedder
        self._fields = [Field(**field) for field in bundle.document("fields")]
        self._tokenizer = load_tokenizer(bundle.manifest.coder, bundle.arrays("coder"))
        self._reserved_code = bundle.manifest.dimensions.code_sizes[-1] - 1

    def place(self, items: Sequence[tuple[ItemUpdate, ItemRecord, Attributes | None]]) -> None:
        """Set the vectors of each cold item that the bundle's vector, if any, doesn't suit."""
        embedder = self._embedder
        pending: list[tuple[ItemUpdate, Attributes, Floats | None]] = []
        for change, record, bundled in items:
            attributes = record.merged(bundled)
            if record.embedding is not None and record.encoder == embedder.fingerprint:
                pending.append((change, attributes, record.embedding))
            elif not embedder.takes_vectors and (
                bundled is None or embedder.text(bundled) != embedder.text(attributes)
            ):
                pending.append((change, attributes, None))
        for start in range(0, len(pending), BLOCK):
            self._place_block(pending[start : start + BLOCK])

    def _place_block(self, pending: Sequence[tuple[ItemUpdate, Attributes, Floats | None]]) -> None:
        attributes = [item for _, item, _ in pending]
        lacking = [item for _, item, known in pending if known is None]
        fresh = iter(self._embedder.embed(lacking))
        embeddings = np.stack([next(fresh) if known is None else known for *_, known in pending])
        fields = field_numbers(attributes, self._fields)
        vectors, scaled = self._engine.project(embeddings, fields)
        prefixes = self._tokenizer.prefixes(embeddings, fields)
        codes = np.pad(prefixes, [(0, 0), (0, 1)], constant_values=self._reserved_code)
        norms = np.linalg.norm(vectors, axis=1)
        placed = map(ItemVectors, unit_rows(vectors), norms, codes, unit_rows(scaled))
        for (change, *_), item_vectors in zip(pending, placed, strict=True):
            change.vectors = item_vectors
