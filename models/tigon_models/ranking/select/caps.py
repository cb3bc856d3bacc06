"""`max_per`: at most so many items with one value of an attribute."""

from collections import Counter
from collections.abc import Mapping

import orjson

from tigon_models.arrays import Mask
from tigon_models.attributes import Scalar, elements, value_at
from tigon_models.catalogue.filters import Condition, value_key
from tigon_models.catalogue.live import LiveCatalogue


class Caps:
    """A value is a list's member, or a whole category path. Once one is full, what a filter on it
    would match is left out."""

    def __init__(self, max_per: Mapping[str, int], catalogue: LiveCatalogue) -> None:
        self._max_per, self._catalogue = max_per, catalogue
        self._counts: Counter[int] = Counter()
        self._full: set[int] = set()

    def admit(self, row: int, *, pinned: bool = False) -> bool:
        """Count an item in, if there is room for it. A pinned one needs none."""
        catalogue = self._catalogue
        counted: dict[int, int] = {}
        attributes = orjson.loads(catalogue.attribute_json(catalogue.item_ids[row]) or b"{}")
        for name, most in self._max_per.items():
            value = value_at(attributes, name)
            members = value if isinstance(value, list) else [value]
            keys = {value_key(name, each) for each in members if isinstance(each, Scalar)}
            steps = {value_key(name, each) for each in elements(value)}
            if not pinned and not self._full.isdisjoint(keys | steps):
                return False
            counted |= dict.fromkeys(keys - {value_key(name, "")}, most)
        self._counts.update(counted.keys())
        self._full.update(key for key, most in counted.items() if self._counts[key] >= most)
        return True

    def rule_out(self, eligible: Mask) -> None:
        """Keep the next tier from retrieving items that there is no room for."""
        if self._full:
            eligible &= ~self._catalogue.matching((Condition(tuple(sorted(self._full))),))
