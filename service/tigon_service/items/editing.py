"""What registering, changing and deleting an item do to its record."""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from time import perf_counter

import numpy as np
import orjson

from tigon_models.arrays import Floats
from tigon_models.attributes import Attributes
from tigon_models.catalogue.cold_items import BLOCK
from tigon_models.catalogue.items import Item, ItemRecord
from tigon_models.errors import RequestError
from tigon_models.ranker import Ranker
from tigon_service.items.stores.encoding import decode
from tigon_service.priority import at_low_priority

logger = logging.getLogger(__name__)

MIN_COVERAGE = 0.6  # of the letters in an item's text

Records = dict[str, ItemRecord | None]
STATE_FIELD = "_tigon"


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemEdit:
    """One item of a POST or a PATCH."""

    item_id: str
    attributes: Attributes
    hidden: bool | None = None
    embedding: Sequence[float] | None = None
    place: str = ""  # the start of its fields' names in messages, such as "items[3]."

    @classmethod
    def from_fields(cls, fields: Attributes, place: str = "") -> "ItemEdit":
        """Every field but `item_id`, `hidden` and `embedding` is an attribute."""
        attributes = dict(fields)
        if STATE_FIELD in attributes:
            raise RequestError(f"{place}{STATE_FIELD}: reserved for exports; use another name")
        return cls(
            item_id=attributes.pop("item_id"),
            hidden=attributes.pop("hidden", None),
            embedding=attributes.pop("embedding", None),
            attributes=attributes,
            place=place,
        )


class Editor:
    """Turns stored records into new ones, for `Replica.update`. One serves one request."""

    def __init__(self, ranker: Ranker, *, max_item_bytes: int) -> None:
        self._catalogue = ranker.catalogue
        self._embedder = ranker.embedder
        self._embed_for_storing = partial(_embed_for_storing, ranker)
        self._max_item_bytes = max_item_bytes
        self._embedded: dict[str, Floats] = {}  # by text, for when a commit is retried
        self.embedding_seconds = 0.0

    def register(self, edits: Sequence[ItemEdit], stored: Records) -> dict[str, ItemRecord]:
        """Replace each item wholly. It keeps its age, so that a retry changes nothing."""
        drafts = []
        for edit in edits:
            old = stored[edit.item_id] or ItemRecord(item_id=edit.item_id)
            self._require_vector(edit, old)
            attributes = self._catalogue.reading.read(edit.attributes)
            record = replace(
                old,
                attributes={k: v for k, v in attributes.items() if v is not None},
                registered_at=old.registered_at or int(time.time()),
                hidden=bool(edit.hidden),
                deleted=False,
            )
            drafts.append((edit, old, record))
        return self._finish(drafts)

    def patch(self, edits: Sequence[ItemEdit], stored: Records) -> dict[str, ItemRecord]:
        drafts = []
        for edit in edits:
            old = self._existing(edit.item_id, stored, edit.place)
            bundled = self._catalogue.bundled(edit.item_id) or {}
            changes = self._catalogue.reading.read(edit.attributes)
            # A null is kept only where it has a bundled value to mask.
            attributes = {
                name: value
                for name, value in (old.attributes | changes).items()
                if value is not None or (old.registered_at is None and name in bundled)
            }
            hidden = old.hidden if edit.hidden is None else edit.hidden
            drafts.append((edit, old, replace(old, attributes=attributes, hidden=hidden)))
        return self._finish(drafts)

    def delete(self, item_id: str, stored: Records) -> dict[str, ItemRecord]:
        """Leave a marker, even for a registered item: a later bundle may have trained on it."""
        self._existing(item_id, stored, "")
        return {item_id: ItemRecord(item_id=item_id, deleted=True)}

    def _existing(self, item_id: str, stored: Records, place: str) -> ItemRecord:
        record = stored[item_id] or ItemRecord(item_id=item_id)
        is_known = record.registered_at is not None or self._catalogue.bundled(item_id) is not None
        if record.deleted or not is_known:
            raise unknown_item(item_id, place)
        return record

    def _finish(
        self, drafts: list[tuple[ItemEdit, ItemRecord, ItemRecord]]
    ) -> dict[str, ItemRecord]:
        """Check every item, and only then embed those whose text changed."""
        records: dict[str, ItemRecord] = {}
        unembedded: dict[str, Attributes] = {}
        for edit, old, record in drafts:
            self._check_size(edit, record)
            bundled = self._catalogue.bundled(record.item_id)
            if edit.embedding is not None:
                record = self._with_embedding(record, self._given_vector(edit))
            elif not self._embedder.takes_vectors and not has_given_vector(record):
                attributes = record.merged(bundled)
                was_there = not old.deleted and (old.registered_at or bundled is not None)
                text = self._embedder.text(attributes)
                if not was_there or text != self._embedder.text(old.merged(bundled)):
                    record = replace(record, embedding=None, encoder=None)
                    if not self._catalogue.is_warm(record.item_id):
                        unembedded[record.item_id] = attributes
            records[record.item_id] = record
        for item_id, embedding in self._embed(unembedded).items():
            records[item_id] = self._with_embedding(records[item_id], embedding)
        return records

    def _require_vector(self, edit: ItemEdit, old: ItemRecord) -> None:
        embedder = self._embedder
        if (
            embedder.takes_vectors
            and edit.embedding is None
            and old.encoder != embedder.fingerprint
            and self._catalogue.bundled(edit.item_id) is None
        ):
            raise RequestError(
                f"{edit.place}embedding: required, because this model was trained on "
                f"given vectors; send {embedder.width} numbers"
            )

    def _check_size(self, edit: ItemEdit, record: ItemRecord) -> None:
        size = len(orjson.dumps(record.attributes))
        if size > self._max_item_bytes:
            raise RequestError(
                f"{edit.place}attributes: {size} bytes, and an item may have "
                f"{self._max_item_bytes}; shorten them, or raise TIGON_MAX_ITEM_BYTES"
            )

    def _given_vector(self, edit: ItemEdit) -> Floats:
        try:
            return self._embedder.check_vector(edit.embedding or ())
        except RequestError as error:
            raise RequestError(f"{edit.place}{error}", code=error.code) from None

    def _with_embedding(self, record: ItemRecord, embedding: Floats) -> ItemRecord:
        return replace(record, embedding=embedding, encoder=self._embedder.fingerprint)

    def _embed(self, items: dict[str, Attributes]) -> dict[str, Floats]:
        texts = {key: self._embedder.text(attributes) for key, attributes in items.items()}
        new = {text: items[key] for key, text in texts.items() if text not in self._embedded}
        if new:
            started = perf_counter()
            embeddings = at_low_priority(partial(self._embed_for_storing, list(new.values())))
            self._embedded.update(zip(new, embeddings, strict=True))
            self.embedding_seconds += perf_counter() - started
        return {key: self._embedded[text] for key, text in texts.items()}


def _embed_for_storing(ranker: Ranker, items: Sequence[Attributes]) -> Floats:
    """Rounded to 16 bits, so that a replica can pack them."""
    return ranker.embedder.embed(items).astype(np.float16).astype(np.float32)


def has_given_vector(record: ItemRecord) -> bool:
    """Such an embedding can't be computed again, so it is never replaced or left out."""
    return record.encoder is not None and record.encoder.startswith("given")


def embed_again(ranker: Ranker, records: Sequence[ItemRecord]) -> dict[str, ItemRecord]:
    """Return, newly embedded, the cold items that lack an embedding from this text encoder."""
    embedder, catalogue = ranker.embedder, ranker.catalogue
    stale = [
        record
        for record in records
        if (record.registered_at or record.encoder)
        and record.encoder != embedder.fingerprint
        and not has_given_vector(record)
        and not catalogue.is_warm(record.item_id)
    ]
    if embedder.takes_vectors or not stale:
        return {}
    logger.info("Embedding %d stored items with this model's text encoder", len(stale))
    embeddings = _embed_for_storing(
        ranker, [item.merged(catalogue.bundled(item.item_id)) for item in stale]
    )
    return {
        record.item_id: replace(record, embedding=embedding, encoder=embedder.fingerprint)
        for record, embedding in zip(stale, embeddings, strict=True)
    }


def load_records(ranker: Ranker, stored: Mapping[str, bytes]) -> dict[str, ItemRecord]:
    """Lay a store's records over a new ranker, and return those that were embedded again.

    In blocks: decoded all at once, they would take several times the memory that they keep.
    """
    renewed: dict[str, ItemRecord] = {}
    pairs = iter(stored.items())
    while block := {key: decode(key, encoded) for key, encoded in islice(pairs, BLOCK)}:
        renewed |= (embedded := embed_again(ranker, list(block.values())))
        ranker.catalogue.apply(ranker.catalogue.prepare(list((block | embedded).values())))
    return renewed


def cold_item_warning(ranker: Ranker, item: Item) -> str | None:
    """Say why the model can't tell what a cold item is, if it can't."""
    embedder, columns = ranker.embedder, ranker.bundle.manifest.embedding.text_columns
    if item.semantic_id is None:
        return f"never recommended: this model needs an `embedding` of {embedder.width} numbers"
    if not item.cold or embedder.takes_vectors:
        return None
    if embedder.text(item.attributes):
        if embedder.coverage(item.attributes) >= MIN_COVERAGE:
            return None
        return "placed poorly: this model's text encoder can't read much of its text (text.encoder)"
    if not columns:
        return "placed without text: this model was trained on none; retrain with a catalogue"
    return f"placed without text: give it one of {', '.join(columns)}"


def item_warning(ranker: Ranker, item: Item) -> str | None:
    found = cold_item_warning(ranker, item), ranker.catalogue.reading.misfit(item.attributes)
    return "; ".join(filter(None, found)) or None


def summarise_warnings(ranker: Ranker, item_ids: Iterable[str]) -> list[str]:
    """Return a line for each warning that some of these items have."""
    warned: dict[str, list[str]] = {}
    for item in map(ranker.catalogue.get, item_ids):
        if item is not None and (warning := item_warning(ranker, item)):
            warned.setdefault(warning, []).append(item.item_id)
    return [
        f"item {first!r}" + (f" and {len(others):,} more" if others else "") + f": {warning}"
        for warning, (first, *others) in warned.items()
    ]


def unknown_item(item_id: str, place: str = "") -> RequestError:
    return RequestError(
        f"{place}item_id: {item_id!r} is not in the catalogue; register it with POST /items",
        code="unknown_item",
    )
