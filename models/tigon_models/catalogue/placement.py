"""Works out what a store's records mean for one model version. This is the slow part."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tigon_models.arrays import Floats, Ints, unit_rows
from tigon_models.attributes import Attributes, Field, field_numbers
from tigon_models.bundle import Bundle
from tigon_models.catalogue.filters import index_entries
from tigon_models.catalogue.items import ItemRecord
from tigon_models.coders import load_coder
from tigon_models.engines.base import Engine
from tigon_models.text.embedder import ItemEmbedder

BLOCK = 1024


@dataclass(frozen=True, slots=True)
class Placement:
    direction: Floats  # [width], of length one
    length: float
    codes: Ints  # [levels]
    text: Floats  # the scaled embedding, of length one


@dataclass(slots=True, kw_only=True)
class Change:
    """An item's next state. Without a placement, it keeps the bundle's vector, if there is one."""

    item_id: str
    exists: bool
    attributes: Attributes | None = None  # None means the bundle's own
    index_entries: Sequence[tuple[int, float]] = ()
    hidden: bool = False
    registered_at: int | None = None
    placement: Placement | None = None

    @classmethod
    def of(cls, record: ItemRecord, bundled: Attributes | None) -> "Change":
        # An amendment outlives its item when a newer catalogue drops that item.
        if record.deleted or (bundled is None and record.registered_at is None):
            return cls(item_id=record.item_id, exists=False)
        attributes = record.merged(bundled)
        return cls(
            item_id=record.item_id,
            exists=True,
            attributes=attributes,
            index_entries=index_entries(attributes),
            hidden=record.hidden,
            registered_at=record.registered_at,
        )


class Placer:
    """Gives cold items their vectors and semantic IDs."""

    def __init__(self, bundle: Bundle, engine: Engine, embedder: ItemEmbedder) -> None:
        self._engine = engine
        self._embedder = embedder
        self._fields = [Field(**field) for field in bundle.document("fields")]
        self._coder = load_coder(bundle.manifest.coder, bundle.arrays("coder"))
        self._reserved_code = bundle.manifest.dimensions.code_sizes[-1] - 1

    def place(self, items: Sequence[tuple[Change, ItemRecord, Attributes | None]]) -> None:
        """Set the placement of each cold item that the bundle's vector, if any, doesn't suit."""
        embedder = self._embedder
        pending: list[tuple[Change, Floats | None]] = []
        for change, record, bundled in items:
            text = embedder.text(change.attributes or {})
            if record.embedding is not None and record.encoder == embedder.fingerprint:
                pending.append((change, record.embedding))
            elif not embedder.takes_vectors and (bundled is None or embedder.text(bundled) != text):
                pending.append((change, None))
        for start in range(0, len(pending), BLOCK):
            self._place_block(pending[start : start + BLOCK])

    def _place_block(self, pending: Sequence[tuple[Change, Floats | None]]) -> None:
        attributes = [change.attributes or {} for change, _ in pending]
        lacking = [
            item for item, (_, known) in zip(attributes, pending, strict=True) if known is None
        ]
        fresh = iter(self._embedder.embed(lacking))
        embeddings = np.stack([next(fresh) if known is None else known for _, known in pending])
        fields = field_numbers(attributes, self._fields)
        vectors, scaled = self._engine.project(embeddings, fields)
        prefixes = self._coder.prefixes(embeddings, fields)
        codes = np.pad(prefixes, [(0, 0), (0, 1)], constant_values=self._reserved_code)
        lengths = np.linalg.norm(vectors, axis=1)
        placements = map(Placement, unit_rows(vectors), lengths, codes, unit_rows(scaled))
        for (change, _), placement in zip(pending, placements, strict=True):
            change.placement = placement
