"""Variant groups: the sizes and colours of one product, which take one place in a list."""

from collections.abc import Iterable

import numpy as np

from tigon_models.arrays import Ints
from tigon_models.attributes import Attributes, Scalar, spell, value_at
from tigon_models.catalogue.index_entries import value_key

NO_GROUP = 0
USUAL_COLUMN = "item_group_id"  # for items that come later, where the catalogue named no group


def group_key(column: str | None, item_id: str, attributes: Attributes) -> int:
    """Return a number that an item shares with its variants, and with their parent."""
    if column is None:
        return NO_GROUP
    value = value_at(attributes, column)
    name = spell(value).strip() if isinstance(value, Scalar) else ""
    if name in ("", "0"):
        # Elsewhere groups are numbered apart from items, and an equal ID means nothing.
        name = item_id if "parent" in column.casefold() else ""
    return value_key("", name) if name else NO_GROUP


def group_keys(column: str | None, item_ids: Iterable[str], items: Iterable[Attributes]) -> Ints:
    keys = (group_key(column, *item) for item in zip(item_ids, items, strict=True))
    return np.fromiter(keys, np.int64)
