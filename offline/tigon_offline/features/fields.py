"""Each item's categorical fields."""

from collections import Counter
from itertools import compress

import numpy as np

from tigon_models.arrays import Ints, Mask
from tigon_models.attributes import Field, elements, field_numbers, spell
from tigon_offline.data.dataset import Catalogue

MAX_PATH_STEPS = 4
MAX_FIELD_VALUES = 20_000


def fit_fields(catalogue: Catalogue, warm: Mask) -> tuple[list[Field], Ints]:
    """Make a field of each step of each categorical column, and number all items in them.

    A value needs two warm items: with one it would only repeat the item's ID.
    """
    fields, numbers = [], [np.empty((len(catalogue), 0), dtype=np.int64)]
    for column in catalogue.field_columns:
        values = catalogue.values(column)
        counts: list[Counter[str]] = [Counter() for _ in range(MAX_PATH_STEPS)]
        for value in compress(values, warm):
            for counter, step in zip(counts, elements(value), strict=False):
                counter[spell(step)] += 1
        found = [
            Field(column, step, shared)
            for step, counter in enumerate(counts)
            if (shared := [v for v, n in counter.most_common(MAX_FIELD_VALUES) if n > 1])
            and len(counter) > 1
        ]
        fields += found
        numbers.append(field_numbers([{column: value} for value in values], found))
    return fields, np.concatenate(numbers, axis=1)
