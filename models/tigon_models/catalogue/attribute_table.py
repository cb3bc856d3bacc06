"""A bundle's item attributes: JSON objects end to end, parsed one at a time on demand."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from tigon_models.attributes import Attributes
from tigon_models.bundle.files import Bundle
from tigon_models.cells import CatalogueReading, types_of


def build_attribute_table(items: Iterable[Attributes]) -> dict[str, NDArray[Any]]:
    text, offsets = bytearray(), [0]
    for attributes in items:
        text += orjson.dumps(attributes)
        offsets.append(len(text))
    return {"text": np.frombuffer(text, dtype=np.uint8), "offsets": np.array(offsets)}


class AttributeTable:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._text, self._offsets = arrays["text"].data, arrays["offsets"]

    def __getitem__(self, row: int) -> Attributes:
        attributes: Attributes = orjson.loads(self.json(row))
        return attributes

    def sample(self) -> Iterator[Attributes]:
        """Yield up to 1,000 items, from all over the table."""
        count = len(self._offsets) - 1
        return (self[row] for row in range(0, count, count // 1_000 + 1))

    def json(self, row: int) -> memoryview:
        return self._text[slice(*self._offsets[row : row + 2])]

    def rows_containing(self, word: str) -> Iterator[int]:
        """Yield the rows whose JSON holds a word, in any case."""
        spellings = {word, word.lower(), word.upper(), word.title()}
        choices = b"|".join(re.escape(orjson.dumps(spelling)[1:-1]) for spelling in spellings)
        return self.rows_matching(re.compile(choices, re.IGNORECASE))

    def rows_matching(self, pattern: re.Pattern[bytes]) -> Iterator[int]:
        position = 0
        while position < len(self._text) and (match := pattern.search(self._text, position)):
            row = int(self._offsets.searchsorted(match.start(), "right")) - 1
            yield row
            position = self._offsets[row + 1]


def remembers_reading(bundle: Bundle) -> bool:
    return (bundle.path / "reading.json").exists()


def catalogue_reading(bundle: Bundle) -> CatalogueReading:
    """An earlier release's bundle only shows its attributes' types."""
    if remembers_reading(bundle):
        return CatalogueReading.from_json(bundle.document("reading"))
    return CatalogueReading(types_of(AttributeTable(bundle.arrays("attributes")).sample()))
