"""The `filter` field of a query, as lookups in an attribute index."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b
from itertools import chain

from tigon_models.attributes import (
    ARROW,
    PATH_SEPARATOR,
    Attributes,
    Scalar,
    as_path,
    elements,
    inner_values,
    spell,
)
from tigon_models.errors import RequestError

OPERATORS = ("lt", "lte", "gt", "gte", "not")


@dataclass(frozen=True, slots=True)
class Condition:
    """Holds for an item with an index entry under one of `keys` whose number is in the range."""

    keys: tuple[int, ...]
    low: float = -math.inf
    high: float = math.inf
    negated: bool = False


@lru_cache(maxsize=1 << 14)
def _key(*parts: str) -> int:
    text = "\0".join(parts).encode("utf-8", "surrogatepass")
    return int.from_bytes(blake2b(text, digest_size=8).digest(), "little", signed=True)


def value_key(name: str, value: Scalar) -> int:
    kind = "text" if isinstance(value, str) else "flag" if isinstance(value, bool) else "number"
    return _key(name, kind, spell(value))


def _as_float(number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def index_entries(attributes: Attributes) -> list[tuple[int, float]]:
    """Return the (key, number) pairs under which conditions find an item."""
    entries = []
    nested = (each for name, value in attributes.items() for each in inner_values(name, value))
    for name, value in chain(attributes.items(), nested):
        members = value if isinstance(value, list) else [value]
        scalars = elements(value)
        scalars += [text for text in members if isinstance(text, str) and text not in scalars]
        for scalar in scalars:
            entries.append((value_key(name, scalar), 0.0))
            if not isinstance(scalar, str | bool):
                entries.append((_key(name), _as_float(scalar)))
    return entries


def parse_filter(conditions: Mapping[str, object], field: str = "filter") -> tuple[Condition, ...]:
    parsed: list[Condition] = []
    for name, wanted in conditions.items():
        place = f"{field}.{name[:80]}"
        if not isinstance(wanted, Mapping):
            parsed.append(Condition(_one_of(name, wanted, place)))
            continue
        if not wanted or not set(wanted) <= set(OPERATORS):
            raise RequestError(f"{place}: use one or more of {', '.join(OPERATORS)}")
        if "not" in wanted:
            parsed.append(Condition(_one_of(name, wanted["not"], f"{place}.not"), negated=True))
        if bounds := {operator: bound for operator, bound in wanted.items() if operator != "not"}:
            parsed.append(_in_range(name, bounds, place))
    return tuple(parsed)


def _one_of(name: str, wanted: object, field: str) -> tuple[int, ...]:
    values = wanted if isinstance(wanted, list | tuple) else [wanted]
    keys = []
    for value in values:
        if not isinstance(value, Scalar) or (isinstance(value, float) and not math.isfinite(value)):
            raise RequestError(f"{field}: must be a string, a number, a boolean or a list of them")
        keys.append(value_key(name, value))
        # A category path may be asked for as the shop spells it.
        if isinstance(value, str):
            path = as_path(value, slashes="/" in value and not ARROW.search(value))
            keys += [value_key(name, path)] if path != value and PATH_SEPARATOR in path else []
    return tuple(keys)


def _in_range(name: str, bounds: Mapping[str, object], field: str) -> Condition:
    low, high = -math.inf, math.inf
    for operator, bound in bounds.items():
        is_number = isinstance(bound, int | float) and not isinstance(bound, bool)
        number = _as_float(bound) if isinstance(bound, int | float) and is_number else math.nan
        if not math.isfinite(number):
            raise RequestError(f"{field}.{operator}: must be a finite number")
        if operator.startswith("g"):
            low = max(low, number if operator == "gte" else math.nextafter(number, math.inf))
        else:
            high = min(high, number if operator == "lte" else math.nextafter(number, -math.inf))
    return Condition((_key(name),), low, high)
