"""An item as a store holds it, and as a model sees it."""

from dataclasses import dataclass, field

from tigon_models.arrays import Floats
from tigon_models.attributes import Attributes


@dataclass(frozen=True, slots=True, kw_only=True)
class ItemRecord:
    """All that a store says about one item. It holds for every model version."""

    item_id: str
    attributes: Attributes = field(default_factory=dict)  # a None value removes the attribute
    # Set by POST: the attributes stand alone. Otherwise they amend the bundle's, one by one.
    registered_at: int | None = None
    hidden: bool = False
    deleted: bool = False
    embedding: Floats | None = None
    encoder: str | None = None  # the `ItemEmbedder.fingerprint` that `embedding` belongs to

    def merged(self, bundled: Attributes | None) -> Attributes:
        """Return the item's attributes, given those of the bundle's row for it, if it has one."""
        base = bundled if bundled and self.registered_at is None else {}
        return {name: v for name, v in (base | self.attributes).items() if v is not None}


@dataclass(frozen=True, slots=True, kw_only=True)
class Item:
    """The bundle's row and the store's record, merged."""

    item_id: str
    attributes: Attributes
    hidden: bool
    cold: bool
    semantic_id: list[int] | None  # None if this model can't place the item
