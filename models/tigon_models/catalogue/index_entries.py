"""The keys and numbers under which an attribute index holds an item."""

import math
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b
from itertools import chain
from typing import Any

from tigon_models.attributes import Attributes, Scalar, elements, inner_values, spell
from tigon_models.catalogue.dates import read_date

Entries = list[tuple[int, float]]


@lru_cache(maxsize=1 << 14)
def _key(*parts: str) -> int:
    text = "\0".join(parts).encode("utf-8", "surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), "little", signed=True)


def value_key(name: str, value: Scalar) -> int:
    kind = "text" if isinstance(value, str) else "flag" if isinstance(value, bool) else "number"
    return _key(name, kind, spell(value))


def number_key(name: str) -> int:
    return _key(name)


def date_key(name: str, order: str) -> int:
    return _key(name, "date", order)


def as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def named_values(attributes: Attributes) -> Iterator[tuple[str, Any]]:
    """Yield each attribute, and then what is nested in them, by dotted name."""
    nested = (inner_values(name, value) for name, value in attributes.items())
    return chain(attributes.items(), chain.from_iterable(nested))


def index_entries(attributes: Attributes) -> Entries:
    entries = []
    for name, value in named_values(attributes):
        members = value if isinstance(value, list) else [value]
        scalars = elements(value)
        entries += _date_entries(name, scalars)
        scalars += [text for text in members if isinstance(text, str) and text not in scalars]
        for scalar in scalars:
            entries.append((value_key(name, scalar), 0.0))
            if not isinstance(scalar, str | bool):
                entries.append((number_key(name), as_float(scalar)))
    return entries


def date_entries(attributes: Attributes) -> Entries:
    """Return those of `index_entries` that hold dates."""
    named = named_values(attributes)
    return [entry for name, value in named for entry in _date_entries(name, elements(value))]


def _date_entries(name: str, scalars: list[Scalar]) -> Entries:
    dates = filter(None, map(read_date, scalars))
    return [(date_key(name, order), time) for date in dates for order, time in date.seconds.items()]
