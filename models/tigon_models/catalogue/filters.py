"""The `filter` field of a query, as lookups in an attribute index."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from tigon_models.attributes import ARROW, PATH_SEPARATOR, Scalar, as_path
from tigon_models.catalogue.attribute_kinds import ADDED, AttributeKinds
from tigon_models.catalogue.dates import read_bound
from tigon_models.catalogue.index_entries import as_float, date_key, number_key, value_key
from tigon_models.errors import RequestError

OPERATORS = ("lt", "lte", "gt", "gte", "in", "not")
_BOUNDS = OPERATORS[:4]
ADDED_KEYS = (number_key(ADDED),)
_TIME_FORMS = 'a date or a time, such as "2026-03-01", "2026-03-01T09:30:00Z" or "now-30d"'


@dataclass(frozen=True, slots=True)
class Condition:
    """Holds for an item with an index entry under one of `keys` whose number is in the range."""

    keys: tuple[int, ...]
    low: float = -math.inf
    high: float = math.inf
    negated: bool = False


class Filters(dict[str, Mapping[str, object]]):
    """A filter made of several that must all hold, each under the name that errors give it."""


def parts_of(conditions: Mapping[str, object], field: str) -> Mapping[str, Mapping[str, object]]:
    return conditions if isinstance(conditions, Filters) else {field: conditions}


def parse_filter(
    conditions: Mapping[str, object], kinds: AttributeKinds, now: int, field: str = "filter"
) -> tuple[Condition, ...]:
    parsed: list[Condition] = []
    if isinstance(conditions, Filters):
        for origin, part in conditions.items():
            parsed += parse_filter(part, kinds, now, origin)
        return tuple(parsed)
    for name, wanted in conditions.items():
        place = f"{field}.{name[:80]}"
        if not isinstance(wanted, Mapping):
            parsed.append(Condition(value_keys(name, wanted, kinds, place)))
            continue
        if not wanted or not set(wanted) <= set(OPERATORS):
            raise RequestError(f"{place}: use one or more of {', '.join(OPERATORS)}")
        if "in" in wanted:
            parsed.append(Condition(value_keys(name, wanted["in"], kinds, f"{place}.in")))
        if "not" in wanted:
            keys = value_keys(name, wanted["not"], kinds, f"{place}.not")
            parsed.append(Condition(keys, negated=True))
        if bounds := {op: it for op, it in wanted.items() if op in _BOUNDS and it is not None}:
            parsed.append(_in_range(name, bounds, kinds, now, place))
    return tuple(parsed)


def value_keys(name: str, wanted: object, kinds: AttributeKinds, field: str) -> tuple[int, ...]:
    if name == ADDED:
        raise RequestError(f'{field}: takes a range, such as {{"gte": "now-30d"}}')
    keys = []
    for value in wanted if isinstance(wanted, list | tuple) else [wanted]:
        if not isinstance(value, Scalar) or (isinstance(value, float) and not math.isfinite(value)):
            raise RequestError(f"{field}: must be a string, a number, a boolean or a list of them")
        if not (converted := kinds.convert(name, value)):
            raise RequestError(f"{field}: {kinds.misfit(name, value)}")
        keys += [value_key(name, each) for each in converted]
        # A category path may be asked for as the shop spells it.
        if isinstance(value, str):
            path = as_path(value, slashes="/" in value and not ARROW.search(value))
            keys += [value_key(name, path)] if path != value and PATH_SEPARATOR in path else []
    return tuple(keys)


def _in_range(
    name: str, bounds: Mapping[str, object], kinds: AttributeKinds, now: int, field: str
) -> Condition:
    """A range is one of numbers if it can be, and otherwise one of times."""
    numbers = {operator: kinds.number(name, bound) for operator, bound in bounds.items()}
    spans: dict[str, tuple[float, float]] = {
        operator: (as_float(number), as_float(number))
        for operator, number in numbers.items()
        if number is not None and math.isfinite(as_float(number))
    }
    if len(spans) == len(bounds):
        return _between((number_key(name),), spans)
    takes_times = kinds.may_have(name, "date")
    for operator, bound in bounds.items():
        if takes_times and (span := read_bound(bound, now)):
            spans[operator] = span
        elif takes_times or operator not in spans:
            forms = ["a finite number"] * kinds.may_have(name, "number")
            if not (forms := forms + [_TIME_FORMS] * takes_times):
                raise RequestError(f"{field}: a range needs numbers or dates; {kinds.had(name)}")
            raise RequestError(f"{field}.{operator}: must be {', or '.join(forms)}")
    if name == ADDED:
        return _between(ADDED_KEYS, spans)
    return _between(tuple(date_key(name, each) for each in kinds.date_orders(name, field)), spans)


def _between(keys: tuple[int, ...], spans: Mapping[str, tuple[float, float]]) -> Condition:
    low, high = -math.inf, math.inf
    for operator, (first, last) in spans.items():
        if operator.startswith("g"):
            low = max(low, first if operator == "gte" else math.nextafter(last, math.inf))
        else:
            high = min(high, last if operator == "lte" else math.nextafter(first, -math.inf))
    return Condition(keys, low, high)
